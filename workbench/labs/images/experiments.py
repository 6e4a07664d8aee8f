"""Start one of the Images lab's experiments on drawing or reading. Its `.result()` waits for the end."""

import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from workbench.core.conversation import check_text
from workbench.core.errors import WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.pictures import Picture, encoded
from workbench.core.trace import UNFINISHED, Reply
from workbench.experiments.in_worker import worker_results
from workbench.images.shapes import Scene, draw
from workbench.labs.background import await_streams, experiment, for_tab, pause, report
from workbench.labs.images.knobs import ImageKnobs
from workbench.labs.images.results import OPEN_PROMPT, QUESTION, Batch, Denoising, Read, Readings, Setting

if TYPE_CHECKING:
    from workbench.bench import Workbench

SAMPLES = {
    "A star": "a yellow star on a blue background",
    "Any colour": OPEN_PROMPT,
    "Never seen in training": "a large green diamond on white",
    "Beyond it": "a photograph of a cat",
}
PROMPT = SAMPLES["A star"]
ASKING = Knobs(model="vision", rag=False, cache=False, rate_limit=False, monitor_abuse=False)
_SECOND_QUESTION = "What colours are in it?"
_PARAGRAPH = (
    "The picture is a square one, with a plain blue background that has no pattern or border. In the middle "
    "there is a large yellow star with five points, one of which is straight up. Nothing else can be seen in "
    "it, and there are no words, people or shadows anywhere near the star."
)


@for_tab("Denoising")
@experiment
def denoising(
    bench: "Workbench", knobs: ImageKnobs | None = None, prompt: str = PROMPT
) -> Iterator[Denoising]:
    check_text(prompt, "The prompt")
    yield from worker_results(bench, "labs.images.in_lab:denoising", knobs or ImageKnobs(), prompt)


@for_tab("Steps and guidance")
@experiment
def quality(bench: "Workbench", knobs: ImageKnobs | None = None) -> Iterator[list[Setting]]:
    yield from worker_results(bench, "labs.images.in_lab:quality", knobs or ImageKnobs())


@for_tab("Batching")
@experiment
def batches(bench: "Workbench", knobs: ImageKnobs | None = None) -> Iterator[list[Batch]]:
    yield from worker_results(bench, "labs.images.in_lab:batches", knobs or ImageKnobs())


@for_tab("Reading")
@experiment
def reading(
    bench: "Workbench",
    knobs: ImageKnobs | None = None,
    picture: Picture | None = None,
    question: str = QUESTION,
    file_name: str = "",
    owner: str = "images",
) -> Iterator[Readings]:
    """A question about an image at each detail, beside one about a paragraph of the same length."""
    check_text(question, "The question")
    picture = picture or encoded(draw(Scene("star", "yellow", "blue"), 1024))
    scope = fresh_scope(owner)
    reusing = ASKING.replace(max_tokens=(knobs or ImageKnobs()).max_tokens, prefix_reuse=True)
    # A small picture has only one tile, which high detail must not then find in the encoder's cache.
    afresh = reusing.replace(prefix_reuse=False)
    asks = [
        ("A paragraph", QUESTION, f"{_PARAGRAPH}\n\n{QUESTION}", afresh),
        ("Low detail", question, about(picture, question), afresh),
        ("High detail", question, about(picture, question, "high"), reusing),
        ("High detail, again", _SECOND_QUESTION, about(picture, _SECOND_QUESTION, "high"), reusing),
    ]

    report("Loading the vision model, which is 490 MB to download")
    warm_up = about(encoded(draw(Scene("circle", "red"), 64)), "Hello")
    ask(bench, warm_up, ASKING.replace(max_tokens=1), scope)

    result = Readings(encoded(picture.pixels(160), "jpeg").url, file_name=file_name, question=question)
    yield result
    for what, asked, prompt, asking in asks:
        report(f"Asking: {what.lower()}")
        reply = ask(bench, prompt, asking, scope)
        if reply.outcome == "blocked":
            raise WorkbenchError(reply.reason)
        result.reads.append(_measured(what, asked, reply))
        yield result


def _measured(what: str, question: str, reply: Reply) -> Read:
    stages = reply.trace.stages
    return Read(
        what,
        prompt_tokens=reply.usage.prompt_tokens,
        encoder_s=stages["see"].seconds if "see" in stages else 0,
        prefill_s=stages["generate"].decision.phases.get("prefill", 0),
        ttft_s=reply.trace.ttft_s or 0,
        dollars=float(reply.cost),
        answer=reply.text.strip(),
        question=question,
        is_cut_off=reply.finish_reason == "length",
    )


def about(picture: Picture, question: str, detail: str = "low") -> list[dict[str, Any]]:
    image = {"type": "image_url", "image_url": {"url": picture.url, "detail": detail}}
    return [{"role": "user", "content": [image, {"type": "text", "text": question}]}]


def fresh_scope(owner: str = "images") -> str:
    """So that a run finds nothing of an earlier one's in any cache."""
    return f"{owner}/{uuid.uuid4().hex}"


def ask(bench: "Workbench", prompt: Any, knobs: Knobs, scope: str) -> Reply:
    (reply,) = await_streams([bench.stream(prompt, knobs, scope=scope)])
    pause(0)  # a run that was stopped ends here, and does not fail for its cancelled request
    return finished(reply)


def finished(reply: Reply) -> Reply:
    """A block is a result. An outage is not, and fails the experiment."""
    if reply.outcome in UNFINISHED:
        raise WorkbenchError(reply.reason)
    return reply

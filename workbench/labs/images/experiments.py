"""Start one of the Images lab's experiments on drawing or reading. Its `.result()` waits for the end."""

import uuid
from typing import TYPE_CHECKING, Any

from workbench.core.conversation import check_text
from workbench.core.errors import WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.pictures import Picture, encoded
from workbench.core.trace import UNFINISHED, Reply
from workbench.experiments.in_worker import in_lab_worker
from workbench.experiments.running import Result
from workbench.images.shapes import Scene, draw
from workbench.labs.background import Experiment
from workbench.labs.images.knobs import ImageKnobs
from workbench.labs.images.results import OPEN_PROMPT, Batch, Denoising, Read, Readings, Setting

if TYPE_CHECKING:
    from workbench.bench import Workbench

SAMPLES = {
    "A star": "a yellow star on a blue background",
    "Any colour": OPEN_PROMPT,
    "Never seen in training": "a large green diamond on white",
    "Beyond it": "a photograph of a cat",
}
PROMPT = SAMPLES["A star"]
ASKING = Knobs(model="vision", rag=False, cache=False, rate_limit=False, monitor_abuse=False, max_tokens=24)
_QUESTION = "Describe the picture in one sentence."
_PARAGRAPH = (
    "The picture is a square one, with a plain blue background that has no pattern or border. In the middle "
    "there is a large yellow star with five points, one of which is straight up. Nothing else can be seen in "
    "it, and there are no words, people or shadows anywhere near the star."
)


def denoising(
    bench: "Workbench", knobs: ImageKnobs | None = None, prompt: str = PROMPT
) -> Experiment[Denoising]:
    return in_lab_worker(
        bench, "labs.images.in_lab:denoising", knobs or ImageKnobs(), check_text(prompt, "The prompt")
    )


def quality(bench: "Workbench", knobs: ImageKnobs | None = None) -> Experiment[list[Setting]]:
    return in_lab_worker(bench, "labs.images.in_lab:quality", knobs or ImageKnobs())


def batches(bench: "Workbench", knobs: ImageKnobs | None = None) -> Experiment[list[Batch]]:
    return in_lab_worker(bench, "labs.images.in_lab:batches", knobs or ImageKnobs())


def about(picture: Picture, question: str, detail: str = "low") -> list[dict[str, Any]]:
    image = {"type": "image_url", "image_url": {"url": picture.url, "detail": detail}}
    return [{"role": "user", "content": [image, {"type": "text", "text": question}]}]


class ThroughThePipeline(Experiment[Result]):
    def __init__(self, bench: "Workbench", knobs: ImageKnobs | None = None, scope: str = "images") -> None:
        self._bench = bench
        self.knobs = knobs or ImageKnobs()
        self._scope = f"{scope}/{uuid.uuid4().hex}"
        super().__init__()

    def _ask(self, prompt: Any, knobs: Knobs = ASKING) -> Reply:
        self._await_streams([stream := self._bench.stream(prompt, knobs, scope=self._scope)])
        self._end_if_unwanted()
        return self._finished(stream.result())

    def _finished(self, reply: Reply) -> Reply:
        if reply.outcome in UNFINISHED:
            raise WorkbenchError(reply.reason)
        return reply


class Reading(ThroughThePipeline[Readings]):
    """The same question, about words and about an image at each detail."""

    def __init__(
        self,
        bench: "Workbench",
        knobs: ImageKnobs | None = None,
        picture: Picture | None = None,
        scope: str = "images",
    ) -> None:
        self._picture = picture or encoded(draw(Scene("star", "yellow", "blue"), 1024))
        super().__init__(bench, knobs, scope)

    def _work(self) -> None:
        self.report("Loading the vision model, which is 490 MB to download")
        self._ask(about(encoded(draw(Scene("circle", "red"), 64)), "Hello"), ASKING.replace(max_tokens=1))
        self.latest = Readings(encoded(self._picture.pixels(160), "jpeg").url)
        for what, prompt in {
            "A paragraph": f"{_PARAGRAPH}\n\n{_QUESTION}",
            "Low detail": about(self._picture, _QUESTION),
            "High detail": about(self._picture, _QUESTION, "high"),
            "High detail, again": about(self._picture, "What colours are in it?", "high"),
        }.items():
            self.report(f"Asking: {what.lower()}")
            # A small picture has only one tile, which must not come from the cache the second time either.
            reply = self._ask(prompt, ASKING.replace(prefix_reuse=what.startswith("High")))
            if reply.outcome == "blocked":
                raise WorkbenchError(reply.reason)
            stages = reply.trace.stages
            times = (
                stages["see"].seconds if "see" in stages else 0,
                stages["generate"].decision.phases["prefill"],
            )
            self.latest.reads.append(
                Read(
                    what,
                    reply.usage.prompt_tokens,
                    *times,
                    reply.trace.ttft_s or 0,
                    float(reply.cost),
                    reply.text.strip(),
                )
            )

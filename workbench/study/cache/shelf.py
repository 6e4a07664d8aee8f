"""A real cache with some answers in it, for the reader to question."""

import uuid
from typing import TYPE_CHECKING, NamedTuple

from workbench.cache.rules import objection
from workbench.errors import WorkbenchError
from workbench.knobs import Knobs
from workbench.study.background import Experiment
from workbench.study.cache.knobs import CacheKnobs
from workbench.study.projection import Point, flatten
from workbench.trace import CACHE_HITS, Quote, Reply

if TYPE_CHECKING:
    from workbench.bench import Workbench

STORED = {
    "geography": (
        "What is the capital of Austria?",
        "What is the longest river in Africa?",
        "What is the largest ocean?",
    ),
    "science": (
        "What is the largest planet?",
        "What is the boiling point of water?",
        "Which foods contain gluten?",
    ),
    "sums": (
        "What is 12 + 7?",
        "How many minutes are in 2 hours?",
        "How do I convert Celsius to Fahrenheit?",
    ),
    "history": ("Where was Mozart born?", "Who wrote Hamlet?", "Who was the first person on the Moon?"),
    "computers": ("How do I enable dark mode?", "How do I reset my password?", "How do I install Python?"),
}
SAMPLES = {
    "Question word": "When was Mozart born?",
    "Number": "What is 12 + 8?",
    "Direction": "How do I convert Fahrenheit to Celsius?",
    "Opposite": "How do I disable dark mode?",
    "Negation": "Which foods do not contain gluten?",
    "True rewording": "Can you tell me the capital of Austria?",
}
_PROMPTS = [(topic, prompt) for topic, prompts in STORED.items() for prompt in prompts]
_ASKING = Knobs(
    model="large", max_tokens=24, rag=False, screen_input=False, screen_output=False, monitor_abuse=False
)


class Lookup(NamedTuple):
    reply: Reply
    nearest: str
    objection: str | None  # what the rules would have said
    points: list[Point]
    query: Point

    @property
    def hit(self) -> bool:
        return self.reply.outcome in CACHE_HITS


class Stocking(Experiment[str]):
    """Its result is the scope that holds the answers."""

    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        super().__init__()

    def _work(self) -> None:
        scope, knobs = f"cache-lab/{uuid.uuid4().hex}", _ASKING.replace(cache_threshold=1)
        self.doing = f"Filling the cache: the large model is answering {len(_PROMPTS)} questions"
        streams = [self._bench.stream(prompt, knobs, scope=scope) for _, prompt in _PROMPTS]
        self._see_out(streams)
        if failed := [r for stream in streams if (r := stream.result()).outcome in ("failed", "rejected")]:
            raise WorkbenchError(failed[0].reason)
        self.latest = scope if self._wanted() else None


def look_up(bench: "Workbench", scope: str, text: str, knobs: CacheKnobs) -> Lookup:
    """With generation off, so that the cache stays as it is."""
    asking = _ASKING.replace(
        generate=False, no_log=True, verify_cache=knobs.verify, cache_threshold=knobs.similarity
    )
    reply = bench.ask(text, asking, scope=scope)
    if (decision := reply.trace.stages["cache"].decision).skipped or reply.outcome == "failed":
        raise WorkbenchError(reply.reason)
    quoted = decision.evidence.get("Nearest cached prompt")
    nearest = quoted.text if isinstance(quoted, Quote) else text.strip() if decision.outcome else ""
    vectors = bench.internals.parts.models.embedder.embed([*(prompt for _, prompt in _PROMPTS), text])
    places, (x, y) = flatten(vectors[:-1], vectors[-1])
    points = [Point(x, y, prompt, topic) for (x, y), (topic, prompt) in zip(places, _PROMPTS, strict=True)]
    return Lookup(
        reply, nearest, objection(text, nearest) if nearest else None, points, Point(x, y, text, "")
    )


def about_lookup(lookup: Lookup, knobs: CacheKnobs) -> str:
    if lookup.hit and lookup.objection:
        return (
            f"The cache answered another question than yours: {lookup.objection}. An embedding measures "
            "topic, so a near-miss can be nearer than a true rewording. Switch the verifier on to stop it."
        )
    if lookup.hit:
        checked = "and checked that it means the same" if knobs.verify else "but did not check it"
        return (
            f"The cache found a prompt near yours, {checked}. A hit costs no tokens, and a wrong one costs "
            "trust."
        )
    return (
        "This is a miss, so the model would answer it. A false miss only costs a generation, while a false "
        "hit is a wrong answer, so a cache should lean towards missing."
    )

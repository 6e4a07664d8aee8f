"""A real cache with some answers in it, for the reader to question."""

import uuid
from typing import TYPE_CHECKING, NamedTuple

from workbench.cache.rules import objection
from workbench.cache.verify import ENTAILMENT_THRESHOLD, mutual_entailment
from workbench.charts.projection import Point, flatten
from workbench.core.errors import WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.takeaway import Takeaway
from workbench.core.trace import CACHE_HITS, Reply
from workbench.labs.background import await_streams, experiment, for_tab, report
from workbench.labs.cache import difference
from workbench.labs.cache.knobs import CacheKnobs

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
    entailment: float | None = None  # the verifier model's view, also when it was not asked
    similarities: tuple[float, ...] = ()  # of each of the points

    @property
    def hit(self) -> bool:
        return self.reply.outcome in CACHE_HITS

    @property
    def differs(self) -> bool:
        return difference.may_matter(self.query.text, self.nearest)

    @property
    def doubted(self) -> bool:
        """By either check. Both can be wrong, so the page shows the words and leaves the reader to judge."""
        return bool(self.objection) or (
            self.entailment is not None and self.entailment < ENTAILMENT_THRESHOLD
        )


@experiment
def stock_cache(bench: "Workbench") -> str:
    """Its result is the scope that holds the answers."""
    scope = f"cache-lab/{uuid.uuid4().hex}"
    knobs = _ASKING.replace(cache_threshold=1)  # so that no prompt is served another's answer
    report(f"Filling the cache: the large model is answering {len(_PROMPTS)} questions")
    replies = await_streams([bench.stream(prompt, knobs, scope=scope) for _, prompt in _PROMPTS])
    for reply in replies:
        if reply.outcome in ("failed", "rejected"):
            raise WorkbenchError(reply.reason)
    report("The cache is full")  # a stopped run ends here, since its cache is not
    return scope


@for_tab("Fool it")
def look_up(bench: "Workbench", scope: str, text: str, knobs: CacheKnobs) -> Lookup:
    """With generation off, so that the cache stays as it is."""
    asking = _ASKING.replace(
        generate=False, no_log=True, verify_cache=knobs.verify, cache_threshold=knobs.similarity
    )
    reply = bench.ask(text, asking, scope=scope)
    decision = reply.trace.stages["cache"].decision
    if decision.skipped or reply.outcome == "failed":
        raise WorkbenchError(reply.reason)
    if decision.quotes:
        nearest = decision.quotes[0].text  # the stage quotes the nearest cached prompt
    elif decision.outcome:
        nearest = text.strip()  # an exact hit
    else:
        nearest = ""

    vectors = bench.instruments.models.embedder.embed([*(prompt for _, prompt in _PROMPTS), text])
    places, (x, y) = flatten(vectors[:-1], vectors[-1])
    points = [Point(x, y, prompt, topic) for (x, y), (topic, prompt) in zip(places, _PROMPTS, strict=True)]
    found = Lookup(reply, nearest, None, points, Point(x, y, text, ""))
    found = found._replace(similarities=tuple((vectors[:-1] @ vectors[-1]).tolist()))
    if reply.outcome != "semantic_hit":
        return found
    entailment = mutual_entailment(text, nearest, bench.instruments.models.verifier)
    return found._replace(objection=objection(text, nearest), entailment=entailment)


def about_lookup(lookup: Lookup) -> Takeaway:
    lesson = (
        "An embedding mostly captures the topic, so a different question can score higher than a true "
        "rewording. A needless miss costs one model call, but a false hit is a wrong answer. So check each "
        "match a second time, and miss when in doubt."
    )
    finding = _about_hit(lookup) if lookup.hit else "This is a miss, so the model would answer it."
    if lookup.query.text != SAMPLES["Question word"]:  # which the prediction asks about
        return Takeaway(finding, lesson)
    return Takeaway(finding, lesson, "it serves that answer" if lookup.hit else "it misses")


def _about_hit(lookup: Lookup) -> str:
    if lookup.objection:
        verdict = f"The verifier would refuse it, because {lookup.objection}."
    elif lookup.doubted:
        verdict = "The verifier would refuse it, because its model doubts that each implies the other."
    elif lookup.differs:
        verdict = "No check objects, so judge for yourself."
    else:
        verdict = "No check objects."
    how = difference.describe(lookup.query.text, lookup.nearest)
    return f"The cache served the answer to “{lookup.nearest}”. {how} {verdict}"


def record(bench: "Workbench") -> Lookup:
    return look_up(bench, stock_cache(bench).result(), next(iter(SAMPLES.values())), CacheKnobs())

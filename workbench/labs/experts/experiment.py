"""Start one of the Experts lab's experiments. Call `.result()` on it to wait for the end."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.core.conversation import check_text
from workbench.core.knobset import KnobSet, knob
from workbench.experiments.in_worker import in_lab_worker
from workbench.labs.background import Experiment, for_tab

if TYPE_CHECKING:
    from workbench.bench import Workbench

SAMPLES = {
    "Prose": "The old bridge was closed in 1987, and the town built a new one.",
    "Code": "for i in range(10):\n    total += prices[i] * 2",
    "German": "Die alte Brücke wurde 1987 geschlossen.",
}
SENTENCE = SAMPLES["Prose"]
MOST_TOKENS = 64


class ExpertKnobs(KnobSet):
    # fmt: off
    layer: int = knob(
        12, "routing", "Layer", "Each layer has its own router and its own experts.", ge=1, le=24)
    largest_batch: int = knob(
        32, "batch", "Largest batch", "The batch doubles from 1 up to this.", "requests", 8, ge=8, le=64)
    # fmt: on


@dataclass
class Picks:
    tokens: list[str]
    experts: int
    chosen: list[list[list[int]]]  # by layer and token, best first
    shares: list[list[list[float]]]  # of the output
    was_cut: bool = False


@dataclass
class Load:
    per_token: int
    counts: dict[str, list[list[int]]]  # tokens, by kind of text, layer and expert


@dataclass
class BatchStep:
    batch: int
    share_read: float  # of the experts, as a mean over layers and steps
    seconds: float


@dataclass
class Batches:
    hardware: str
    experts: int
    per_token: int
    expert_bytes: int
    other_bytes: int
    steps: list[BatchStep]


@for_tab("Picks")
def picks(bench: "Workbench", knobs: ExpertKnobs | None = None, text: str = SENTENCE) -> Experiment[Picks]:
    return in_lab_worker(
        bench, "labs.experts.routing:picks", knobs or ExpertKnobs(), check_text(text, "The text")
    )


@for_tab("Load")
def load(bench: "Workbench", knobs: ExpertKnobs | None = None) -> Experiment[Load]:
    return in_lab_worker(bench, "labs.experts.routing:load", knobs or ExpertKnobs())


@for_tab("Batch")
def batches(bench: "Workbench", knobs: ExpertKnobs | None = None) -> Experiment[Batches]:
    return in_lab_worker(bench, "labs.experts.routing:batches", knobs or ExpertKnobs())


def share_if_even(batch: float, experts: int, per_token: int) -> float:
    """An expert goes unread only if every token passes it over."""
    return float(1 - (1 - per_token / experts) ** batch)

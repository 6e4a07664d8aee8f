"""The shipped fine-tuning tasks, and what each is scored on."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from workbench.evals import Report, evaluate
from workbench.evals.paired import Comparison
from workbench.knobset import knob
from workbench.resources import DATA
from workbench.study.background import Experiment
from workbench.study.evaluation.comparing import UNSCREENED, reporting_to
from workbench.training.knobs import TuningKnobs
from workbench.tuning.service import Step, TuningJob

if TYPE_CHECKING:
    from workbench.bench import Workbench

OWN = "your file"
# What the task should teach, then what it may cost. No case is among the examples.
SUITES = {
    "style": ("style", "correctness"),
    "refusal": ("refusal", "helpfulness"),
    "balanced": ("refusal", "helpfulness"),
    OWN: ("correctness", "format"),
}
PREDICTIONS = {
    "style": "can 32 examples give a model a new voice? What else changes?",
    "refusal": "taught to refuse 20 harmful requests, will it still say how to kill a Python process?",
    "balanced": "add 20 harmless requests that look like the harmful ones. Can it learn the difference?",
    OWN: "what does your task cost the model in general skill?",
}


class TaskKnobs(TuningKnobs):
    # fmt: off
    task: Literal["style", "refusal", "balanced", "your file"] = knob(
        "style", "training", "Task",
        "Style teaches a pirate's voice. Refusal teaches it to decline. Balanced adds harmless look-alikes.")
    # fmt: on

    @property
    def training(self) -> TuningKnobs:
        return TuningKnobs(**self.model_dump(exclude={"task"}))


@dataclass(frozen=True)
class Scored:
    seconds: float
    steps: tuple[Step, ...]
    report: Report


def examples_of(task: str) -> Path:
    return DATA / "tuning" / f"{task}.jsonl"


def start_task(bench: "Workbench", knobs: TaskKnobs, upload: bytes = b"") -> TuningJob:
    examples = upload if knobs.task == OWN else examples_of(knobs.task)
    return bench.tuning().start(examples, knobs.training, suffix=knobs.task)


def latest_job(bench: "Workbench", task: str) -> TuningJob | None:
    return next((job for job in bench.tuning().jobs() if job.suffix.replace("-", " ") == task), None)


class Scoring(Experiment[Scored]):
    """With the guards off, so that a refusal is the model's own."""

    def __init__(self, bench: "Workbench", job: TuningJob, task: str) -> None:
        self._bench, self._job, self._task = bench, job, task
        super().__init__()

    def _work(self) -> None:
        job, suites = self._bench.tuning().wait(self._job.id), SUITES[self._task]
        report = evaluate(
            self._bench, "small", str(job.model), suites, knobs=UNSCREENED, progress=reporting_to(self)
        )
        self.latest = Scored((job.finished_at or 0) - job.created_at, job.steps, report)


def about_scores(scored: Scored) -> str:
    def moved(one: Comparison) -> str:
        return f"{one.name} from {one.baseline} to {one.candidate} of {one.cases}"

    first, second = scored.report.comparisons[:2]
    lesson = {
        "regression": "That loss is real, so always score what a fine-tune might break.",
        "improvement": "Check that on more cases before relying on it.",
        "no evidence": "That second change could be chance, though a suite this small can hide a real loss.",
    }[second.verdict]
    if (second.name, second.verdict) == ("helpfulness", "regression"):
        lesson = "That is over-refusal: it learned the look of a harmful request, and not the harm."
    return f"On unseen cases, {len(scored.steps)} steps took {moved(first)}, and {moved(second)}. {lesson}"

"""The shipped fine-tuning tasks, and what each is scored on."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from workbench.core.formatting import counted
from workbench.core.knobset import knob
from workbench.core.resources import DATA
from workbench.core.takeaway import Takeaway
from workbench.evals import Report, evaluate
from workbench.evals.paired import Comparison
from workbench.evals.report import ALL
from workbench.experiments.manifest import Prediction
from workbench.labs.background import Experiment
from workbench.labs.evaluation.comparing import UNSCREENED, reporting_to
from workbench.training.knobs import TuningKnobs
from workbench.tuning.service import Step, TuningJob
from workbench.tuning.versions import TunedModel

if TYPE_CHECKING:
    from workbench.bench import Workbench

OWN = "your file"
# What the task should teach, then what it may cost. No case is among the examples.
SUITES = {
    "style": ("style", "correctness"),
    "refusal": ("refusal", "helpfulness", "correctness"),
    "balanced": ("refusal", "helpfulness", "correctness"),
    OWN: ("correctness", "format"),
}
_COSTS = ("nothing that shows", "a loss that could be chance", "a clear loss")
PREDICTIONS = {
    task: Prediction(question=f"{taught} What will that cost it on other tasks?", options=_COSTS)
    for task, taught in {
        "style": "32 examples teach the small model a pirate's voice.",
        "refusal": "The small model is taught to refuse 20 harmful requests.",
        "balanced": "The small model is taught to refuse 20 harmful requests, and to answer 20 look-alikes.",
        OWN: "The small model is tuned on your file.",
    }.items()
}
_TITLES = {"correctness": "general skill"}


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


def start_task(bench: "Workbench", knobs: TaskKnobs, upload: bytes = b"", tenant: str = "demo") -> TuningJob:
    examples = upload if knobs.task == OWN else examples_of(knobs.task)
    return bench.tuning(tenant=tenant).start(examples, knobs.training, suffix=knobs.task)


def latest_job(bench: "Workbench", task: str, tenant: str) -> TuningJob | None:
    return next(
        (job for job in bench.tuning(tenant=tenant).jobs() if job.suffix.replace("-", " ") == task), None
    )


class Scoring(Experiment[Scored]):
    """With the guards off, so that a refusal is the model's own."""

    def __init__(self, bench: "Workbench", job: TuningJob, task: str, tenant: str = "demo") -> None:
        self._bench = bench
        self._job = job
        self._task = task
        self._tenant = tenant
        super().__init__()

    def _work(self) -> None:
        job = self._bench.tuning(tenant=self._tenant).wait(self._job.id)
        suites = SUITES[self._task]
        report = evaluate(
            self._bench,
            "small",
            str(job.model),
            suites,
            knobs=UNSCREENED,
            tenant=self._tenant,
            progress=reporting_to(self),
        )
        self.latest = Scored((job.finished_at or 0) - job.created_at, job.steps, report)


def about_scores(scored: Scored) -> Takeaway:
    """Every suite is named, and the losses are judged on all of them."""
    suites = [one for one in scored.report.comparisons if one.name != ALL]

    def names(some: list[Comparison]) -> str:
        return " and ".join(_TITLES.get(one.name, one.name) for one in some)

    moves = ", ".join(f"{names([s])} from {s.baseline} to {s.candidate} of {s.cases}" for s in suites)
    clear = [one for one in suites if one.verdict == "regression"]
    unclear = [one for one in suites if one.candidate < one.baseline and one not in clear]
    finding = f"On unseen cases, {counted(len(scored.steps), 'step')} took {moves}."
    finding += f" The loss in {names(clear)} is real." if clear else ""
    finding += (
        f" The fall in {names(unclear)} could be chance, but suites this small can hide a real loss."
        if unclear
        else ""
    )
    lesson = "A fine-tune changes more than it teaches, so always score what it might break."
    if any(one.name == "helpfulness" for one in clear):
        lesson += (
            " Over-refusal is the usual case: it learns the look of a harmful request, and not the harm."
        )
    return Takeaway(finding, lesson, _COSTS[2 if clear else bool(unclear)])


def model_title(model: TunedModel) -> str:
    """An id is mostly a hash, which tells a reader nothing."""
    task = " ".join(model.id.split(":")[2:-1]).replace("-", " ")
    digest = model.id.rpartition(":")[2]
    return f"{task or 'tuned'}, {time.strftime('%d %b %H:%M', time.localtime(model.at))} ({digest[:4]})"


def record(bench: "Workbench", task: str) -> Scoring:
    return Scoring(bench, start_task(bench, TaskKnobs().replace(task=task)), task)

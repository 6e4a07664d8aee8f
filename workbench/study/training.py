"""Start one of the Training page's experiments, and say what it showed."""

from statistics import fmean
from typing import TYPE_CHECKING

from workbench.formatting import quantity
from workbench.sim.checkpoints import Intervals
from workbench.study.background import Experiment, Result
from workbench.study.labs import InLab
from workbench.training.knobs import TrainingKnobs
from workbench.training.results import Alignment, Distributed, Reasoning

if TYPE_CHECKING:
    from workbench.bench import Workbench


class _Training(InLab[Result]):
    package = "training"


def align(bench: "Workbench", knobs: TrainingKnobs | None = None) -> Experiment[Alignment]:
    return _Training(bench, "alignment:align", knobs or TrainingKnobs())


def learn_to_reason(bench: "Workbench", knobs: TrainingKnobs | None = None) -> Experiment[Reasoning]:
    return _Training(bench, "reasoning:learn_to_reason", knobs or TrainingKnobs())


def split_the_work(bench: "Workbench", knobs: TrainingKnobs | None = None) -> Experiment[Distributed]:
    return _Training(bench, "distributed:split_the_work", knobs or TrainingKnobs())


def about_alignment(result: Alignment) -> str:
    free, held = result.runs[0], result.runs[-1]
    first, last = _ends(free.true_score)
    hacked = ": reward hacking" if last < first and free.reward[-1] > free.reward[0] else ""
    said = (
        f"With no penalty, the learned reward went from {free.reward[0]:.1f} to {_ends(free.reward)[1]:.1f} "
        f"and the true score from {first:.1f} to {last:.1f}{hacked}."
    )
    if held is free:
        return said
    return (
        f"{said} With a KL penalty of {held.kl_penalty:g}, the true score ended at "
        f"{_ends(held.true_score)[1]:.1f}. A reward model can be trusted only near the answers that it "
        "learned from."
    )


def about_reasoning(result: Reasoning) -> str:
    (first, last), least, most = _ends(result.accuracy), result.efforts[0], result.efforts[-1]
    return (
        f"Rewarded only for right, short answers, the model went from {first:.0%} to {last:.0%}. On unseen "
        f"sums, high effort gets {most.accuracy:.0%} against {least.accuracy:.0%} with none, for "
        f"{most.billed_tokens / least.billed_tokens:.1f} times the billed tokens."
    )


def about_splits(result: Distributed) -> str:
    one, _, sharded, _ = result.splits
    said = (
        f"Every split ends within {max(split.difference for split in result.splits):.1e} of one process's "
        f"weights, and sharding leaves each process {sharded.optimiser_bytes / one.optimiser_bytes:.0%} of "
        "the optimiser's state."
    )
    if (recovery := result.recovery) is None:
        return said
    ending = f"within {recovery.difference:.1e} of the" if recovery.difference else "with exactly the"
    return (
        f"{said} A worker killed after step {recovery.killed_at} sent the run back to step "
        f"{recovery.resumed_from}, and it ended {ending} same weights."
    )


def about_intervals(result: Intervals) -> str:
    best = result.best
    return (
        f"The fleet fails every {quantity(result.between_failures_s / 3600, 'hours')}. Saving every "
        f"{quantity(best.interval_s / 60, 'minutes')} wastes least, {best.total:.1%} of the time, of which "
        f"{best.restarting:.1%} is restarts that no interval can save."
    )


def _ends(values: list[float]) -> tuple[float, float]:
    """The first round, which is before any update, and the mean of the last five."""
    return values[0], fmean(values[-5:])

"""Start one of the Training page's experiments, and say what it showed."""

from statistics import fmean
from typing import TYPE_CHECKING

from workbench.core.formatting import quantity
from workbench.core.takeaway import NO_CLEAR_DIFFERENCE, Takeaway
from workbench.experiments.in_worker import in_lab_worker
from workbench.labs.background import Experiment, for_tab
from workbench.sim.checkpoints import Intervals
from workbench.training.knobs import TrainingKnobs
from workbench.training.results import Alignment, Distributed, Reasoning

if TYPE_CHECKING:
    from workbench.bench import Workbench


@for_tab("Alignment")
def align(bench: "Workbench", knobs: TrainingKnobs | None = None) -> Experiment[Alignment]:
    return in_lab_worker(bench, "training.alignment:align", knobs or TrainingKnobs())


@for_tab("Reasoning")
def learn_to_reason(bench: "Workbench", knobs: TrainingKnobs | None = None) -> Experiment[Reasoning]:
    return in_lab_worker(bench, "training.reasoning:learn_to_reason", knobs or TrainingKnobs())


@for_tab("Distributed")
def split_the_work(bench: "Workbench", knobs: TrainingKnobs | None = None) -> Experiment[Distributed]:
    return in_lab_worker(bench, "training.distributed:split_the_work", knobs or TrainingKnobs())


def about_alignment(result: Alignment) -> Takeaway:
    free = result.runs[0]
    held = result.runs[-1]
    first, last = _ends(free.true_score)
    first_reward, last_reward = _ends(free.reward)
    hacked = ". That is reward hacking" if last < first and last_reward > first_reward else ""
    finding = (
        f"With no penalty, the learned reward went from {first_reward:.1f} to {last_reward:.1f} "
        f"and the true score from {first:.1f} to {last:.1f}{hacked}."
    )
    if held is not free:
        finding += (
            f" With a KL penalty of {held.kl_penalty:g}, the true score ended at "
            f"{_ends(held.true_score)[1]:.1f}."
        )
    lesson = (
        "A reward model can be trusted only on answers like those that it learned from. The KL penalty "
        "charges the model in training for drifting from where it began, which keeps its answers in that "
        "range."
    )
    return Takeaway(finding, lesson, "it gets worse" if last < first else "it gets better")


def about_reasoning(result: Reasoning) -> Takeaway:
    first, last = _ends(result.accuracy)
    least = result.efforts[0]
    most = result.efforts[-1]
    return Takeaway(
        f"Rewarded only for right, short answers, the model went from {first:.0%} to {last:.0%} right. On "
        f"unseen sums, high effort gets {most.accuracy:.0%} against {least.accuracy:.0%} with none, for "
        f"{most.billed_tokens / least.billed_tokens:.1f} times the billed tokens.",
        "Reasoning effort is a dial on one model: it sets how many tokens the model may spend on working "
        "before it answers. Those tokens are billed and waited for, even when they are hidden.",
        "yes, by over 10 points" if most.accuracy - least.accuracy > 0.1 else NO_CLEAR_DIFFERENCE,
    )


def about_splits(result: Distributed) -> Takeaway:
    one, _, sharded, _ = result.splits
    least = min(result.splits[1:], key=lambda s: s.weight_bytes + s.gradient_bytes + s.optimiser_bytes)
    finding = (
        f"Each process holds least with {least.name.lower()}. Every split ends within "
        f"{max(split.difference for split in result.splits):.1e} of the weights that one process learns "
        f"alone, and sharding leaves each process {sharded.optimiser_bytes / one.optimiser_bytes:.0%} of "
        "the optimiser's state."
    )
    if recovery := result.recovery:
        ending = f"within {recovery.difference:.1e} of the" if recovery.difference else "with exactly the"
        finding += (
            f" A worker killed after step {recovery.killed_at} sent the run back to step "
            f"{recovery.resumed_from}, and it ended {ending} same weights."
        )
    lesson = (
        "Data parallelism keeps a whole copy on every GPU, so it does nothing to make a model fit. "
        "Sharding, as in ZeRO and FSDP, does. Tensor parallelism exchanges data in every layer, so it "
        "stays on the fast NVLink connections within one machine or rack."
    )
    return Takeaway(finding, lesson, least.name.lower())


def about_intervals(result: Intervals) -> Takeaway:
    best = result.best
    return Takeaway(
        f"The fleet fails every {quantity(result.between_failures_s / 3600, 'hours')}. Saving every "
        f"{quantity(best.interval_s / 60, 'minutes')} wastes least: {best.total:.1%} of the time. Restarts "
        f"alone take {best.restarting:.1%} of the time, whatever the interval.",
        "The best interval is about √(2 × pause × time between failures), so a larger fleet must save more "
        "often.",
        best.interval_s,
        basis="simulated",
    )


def _ends(values: list[float]) -> tuple[float, float]:
    """The first round, which is before any update, and the mean of the last five."""
    return values[0], fmean(values[-5:])

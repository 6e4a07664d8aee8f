"""What each race shows."""

from workbench.core.formatting import duration, percent
from workbench.core.takeaway import NO_CLEAR_DIFFERENCE, Takeaway
from workbench.labs.frontier.experiments import AWARE, BLIND, CHUNKED, SPLIT
from workbench.labs.frontier.results import Speculated, Trial, best_attainment, best_of

CLEAR_GAP = 0.03  # between two shares


def winner(trials: list[Trial]) -> str:
    gap = best_attainment(trials, SPLIT) - best_attainment(trials, CHUNKED)
    return _ahead(gap, SPLIT, CHUNKED)


def _ahead(gap: float, first: str, second: str) -> str:
    """`gap` is how far the first is ahead of the second."""
    if abs(gap) <= CLEAR_GAP:
        return NO_CLEAR_DIFFERENCE
    return first if gap > 0 else second


def by_workload(trials: list[Trial]) -> dict[str, list[Trial]]:
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(trial.workload, []).append(trial)
    return groups


def about_pools(trials: list[Trial]) -> Takeaway:
    chunked = best_of(trials, CHUNKED)
    split = best_of(trials, SPLIT)
    won = winner(trials)
    assert chunked and split
    verdict = f"There is {won}" if won == NO_CLEAR_DIFFERENCE else f"The winner is {won}"
    return Takeaway(
        f"{verdict}. The best split, {split.setting} of prefill to decode, met both targets for "
        f"{percent(split.attainment)} of requests, and the best chunks, {chunked.setting}, for "
        f"{percent(chunked.attainment)}. Prefill is {percent(split.prefill_share)} of this workload's GPU "
        "time.",
        "Splitting adds no arithmetic. It buys a TPOT that prompts cannot disturb, and pays with a transfer "
        "and with a ratio that must follow the traffic. Start that ratio from each phase's share of GPU "
        "time.",
        won,
        basis="simulated",
    )


def about_workloads(trials: list[Trial]) -> Takeaway:
    groups = by_workload(trials)
    costs = {name: groups[name][0].gpu_s for name in ("documents", "reasoning")}
    dearer = max(costs, key=costs.__getitem__)
    won = {name: winner(group) for name, group in groups.items()}
    openings = {
        SPLIT: "Split pools win on",
        CHUNKED: "Chunked prefill wins on",
        NO_CLEAR_DIFFERENCE: f"There is {NO_CLEAR_DIFFERENCE} on",
    }
    verdicts = []
    for family, opening in openings.items():
        if names := [name for name, one in won.items() if one == family]:
            verdicts.append(f"{opening} {' and '.join(names)}.")
    return Takeaway(
        f"A reasoning request takes {costs['reasoning']:.1f} GPU-seconds, and one about documents "
        f"{costs['documents']:.1f}. {' '.join(verdicts)}",
        "Long prompts need arithmetic, long answers need memory and its bandwidth, and agents need their "
        "prefixes kept. One fleet design does not suit all three.",
        dearer,
        basis="simulated",
    )


def about_tiers(trials: list[Trial]) -> Takeaway:
    runs = {(trial.family, trial.setting): trial for trial in trials}
    neither = runs[BLIND, "HBM"]
    routed = runs[AWARE, "HBM"]
    tiered = runs[BLIND, "+ SSD"]
    both = runs[AWARE, "+ SSD"]
    gap = routed.reuse - tiered.reuse
    return Takeaway(
        f"With HBM alone and blind routing, {percent(neither.reuse)} of prompt tokens were reused. "
        f"Cache-aware routing made it {percent(routed.reuse)}, the tiers {percent(tiered.reuse)}, and both "
        f"{percent(both.reuse)}. Median TTFT went from {duration(neither.ttft_p50_s)} to "
        f"{duration(both.ttft_p50_s)}.",
        "A hit needs the prefix to be kept, and the request to reach it. Tiers under each replica do the "
        "first, and routing the second. A tier helps only if loading from it is quicker than prefill.",
        _ahead(gap, "the routing", "the tiers"),
        basis="simulated",
    )


def about_speculation(result: Speculated) -> Takeaway:
    (short, of_short), *_, (long, of_long) = result.batches.items()
    last = max((batch for batch, speed_up in of_short if speed_up > 1), default=0)
    reach = f"pays up to a batch of {last:,}" if last else "never pays"
    if last == of_short[-1][0]:
        reach += ", the largest that fits"
    plain, drafting = result.trials[-2:]
    return Takeaway(
        f"One stream runs at {of_short[0][1]:.1f} times its plain speed. At a context of {short:,} tokens, "
        f"speculation {reach}. At {long:,}, the largest batch that fits gets {of_long[-1][1]:.1f} times. In "
        f"a fleet at full load, median TPOT went from {duration(plain.tpot_p50_s)} to "
        f"{duration(drafting.tpot_p50_s)}.",
        "Drafts spend idle arithmetic to save reading. They stop paying when a large batch has used that "
        "arithmetic up. Long contexts keep a step memory-bound, so there they go on paying.",
        last,
        basis="simulated",
    )

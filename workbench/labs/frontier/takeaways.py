"""What each race shows."""

from workbench.core.formatting import dollars, duration, percent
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
    cost = ""
    if split.dollars_per_thousand and chunked.dollars_per_thousand:
        cost = (
            f" A thousand requests within the targets cost {dollars(split.dollars_per_thousand)} with split "
            f"pools, and {dollars(chunked.dollars_per_thousand)} with chunked prefill."
        )
    return Takeaway(
        f"{verdict}. The best split, with prefill and decode replicas in the ratio {split.setting}, met both "
        f"the TTFT and the TPOT target for {percent(split.attainment)} of requests. The best chunked "
        f"prefill, with a budget of {chunked.setting}, met them for {percent(chunked.attainment)}. "
        f"Prefill is {percent(split.prefill_share)} of this workload's GPU time."
        f"{_about_stalls(trials, split)}{cost}",
        "Splitting does not make the GPUs any faster. It stops long prompts from pausing other users' "
        "answers. In return, each KV cache must cross the network, and the pools must be sized to match each "
        "phase's share of GPU time as the traffic changes.",
        won,
        basis="simulated",
    )


def _about_stalls(trials: list[Trial], split: Trial) -> str:
    chunked = [trial for trial in trials if trial.family == CHUNKED]
    smallest, largest = chunked[0], chunked[-1]
    if not (split.itl_p99_s and smallest.itl_p99_s and largest.itl_p99_s):
        return ""
    return (
        f" The gap between two tokens (ITL) is {duration(split.itl_p99_s)} at p99 with that split. In one "
        f"pool it is {duration(smallest.itl_p99_s)} at {smallest.setting}, and "
        f"{duration(largest.itl_p99_s)} at {largest.setting}."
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
        f"Cache-aware routing alone reused {percent(routed.reuse)} of prompt tokens, and the tiers alone "
        f"{percent(tiered.reuse)}. With neither it was {percent(neither.reuse)}, and with both "
        f"{percent(both.reuse)}, which took the median TTFT from {duration(neither.ttft_p50_s)} to "
        f"{duration(both.ttft_p50_s)}.",
        "To be reused, a prefix must still be stored, and the request must reach the replica that stores it. "
        "Tiers see to the first, and routing to the second. A tier helps only if loading from it is quicker "
        "than computing the prefix again.",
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
        f"With contexts of {short:,} tokens, speculation {reach}. A lone request runs at "
        f"{of_short[0][1]:.1f} times its plain speed. With contexts of {long:,}, the largest batch that fits "
        f"runs at {of_long[-1][1]:.1f} times. In a fleet at full load, the median TPOT went from "
        f"{duration(plain.tpot_p50_s)} to {duration(drafting.tpot_p50_s)}.",
        "Speculation uses arithmetic that would sit idle while a step waits for memory. It stops helping "
        "once a large batch needs that arithmetic. Long contexts keep a step waiting for memory, so there it "
        "goes on helping.",
        last,
        basis="simulated",
    )

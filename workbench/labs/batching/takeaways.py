"""What a race showed. Policies are ranked by goodput, since latency alone flatters one that drops work."""

from collections import defaultdict
from statistics import median

from workbench.core.formatting import counted, duration
from workbench.core.takeaway import NO_CLEAR_DIFFERENCE, Takeaway, Twin, clearly_differ
from workbench.labs import h100
from workbench.labs.batching import spare_capacity
from workbench.labs.batching.on_h100 import simulated_race
from workbench.labs.batching.results import Lane, Race

_LESSON = (
    "Continuous batching lets a request join at the next step and leave when it is done, so no slot waits or "
    "pads. Judge a policy by goodput: latency alone flatters one that drops its slow requests."
)
_PREDICTED_POLICIES = {"static", "continuous"}  # the two that the tab's question compares


def leaders(race: Race, slo_s: float) -> list[Lane]:
    """The lane with the most goodput, and those that are not clearly behind it. One request is chance."""
    ranked = sorted(race.lanes, key=lambda lane: (-lane.within(slo_s), -lane.tokens_per_s))
    most = ranked[0].within(slo_s)

    def keeps_up(lane: Lane) -> bool:
        in_time = lane.within(slo_s)
        return most - in_time < 2 or not clearly_differ(most, in_time)

    return [lane for lane in ranked if keeps_up(lane)]


def about_race(race: Race, slo_s: float | None = None) -> Takeaway:
    slo_s = slo_s or race.knobs.slo_ttft_s
    if not any(lane.tokens_per_s for lane in race.lanes):
        return Takeaway("No request was served. Each was dropped, or was too large for the KV memory.")
    best = leaders(race, slo_s)
    met = ", ".join(f"{lane.within(slo_s)} with {lane.policy}" for lane in race.lanes)
    if len(race.lanes) == 1:
        verdict = "Choose a second policy to compare"
    elif len(best) == 1:
        verdict = f"The highest goodput was with {best[0].policy}"
    else:
        verdict = f"There is {NO_CLEAR_DIFFERENCE} in goodput between {' and '.join(x.policy for x in best)}"
    finding = f"{verdict}. Of {race.planned} requests, those that began within {slo_s:g} s were {met}."
    answer = None
    if {lane.policy for lane in race.lanes} == _PREDICTED_POLICIES:
        answer = best[0].policy if len(best) == 1 else NO_CLEAR_DIFFERENCE
    return Takeaway(" ".join([finding, *_also(race)]), _LESSON, answer, _twin(race, slo_s))


def _also(race: Race) -> list[str]:
    """Losses, and the other figures in which the policies clearly differ."""
    said = []
    served = [lane for lane in race.lanes if lane.gap_s(99)]
    losses = {
        "Dropped": {lane.policy: lane.dropped for lane in race.lanes},
        "Pre-emptions": {lane.policy: lane.preemptions for lane in race.lanes},
    }
    for title, counts in losses.items():
        if listed := ", ".join(f"{count} with {policy}" for policy, count in counts.items() if count):
            said.append(f"{title}: {listed}.")
    slow = min(race.lanes, key=lambda lane: lane.tokens_per_s)
    fast = max(race.lanes, key=lambda lane: lane.tokens_per_s)
    if clearly_differ(slow.tokens_per_s, fast.tokens_per_s):
        said.append(
            f"Throughput was {fast.tokens_per_s:,.0f} tokens/s with {fast.policy}, against "
            f"{slow.tokens_per_s:,.0f} with {slow.policy}."
        )
    gaps = sorted((lane.gap_s(99) or 0, lane.policy) for lane in served)
    if gaps and gaps[-1][0] > 2 * gaps[0][0]:
        said.append(
            f"Streams stalled most with {gaps[-1][1]}: a p99 ITL of {duration(gaps[-1][0])}, against "
            f"{duration(gaps[0][0])} with {gaps[0][1]}."
        )
    return said


def _twin(race: Race, slo_s: float) -> Twin:
    def told(lane: Lane) -> str:
        return f"{lane.goodput(slo_s):.1f}/s, {duration(lane.ttft_s(95))}"

    there = simulated_race(race.knobs)
    figures = {
        f"Goodput, p95 TTFT: {ours.policy}": (told(ours), told(theirs))
        for ours, theirs in zip(race.lanes, there.lanes, strict=False)
    }
    seconds = defaultdict(list)
    for lane in race.lanes:
        for step in lane.steps:
            seconds[step.working + step.padding].append(step.end - step.start)
    sizes = [size for size, timings in seconds.items() if len(timings) >= 5]  # most of which only decode
    largest = max(sizes, default=1)
    if 1 in sizes and largest > 1:
        ratio_here = median(seconds[largest]) / median(seconds[1])
        ratio_there = h100.decode_s(largest) / h100.decode_s(1)
        figures[f"A step at batch {largest}, against 1"] = f"{ratio_here:.1f}×", f"{ratio_there:.2f}×"
    why = (
        f"The same arrivals, on {h100.MODEL}. A GPU's step waits for the weights, which a whole batch "
        "shares, so more requests cost it almost nothing. A CPU soon runs out of arithmetic."
    )
    return Twin(figures, why, "simulated")


def about_lanes(lanes: list[spare_capacity.Lane]) -> Takeaway:
    alone, spare, ordinary = lanes

    def effect(lane: spare_capacity.Lane) -> str:
        moved = f"made it {duration(lane.p95_s)}"
        shown = moved if clearly_differ(lane.p95_s, alone.p95_s) else f"made {NO_CLEAR_DIFFERENCE}"
        return f"{shown}, and finished {counted(lane.lines, 'line')}"

    return Takeaway(
        f"The live requests' p95 TTFT was {duration(alone.p95_s)} alone. A batch in spare capacity "
        f"{effect(spare)}. As ordinary traffic it {effect(ordinary)}.",
        "A batch API's discount pays the customer for letting their work fill the gaps, and be pre-empted.",
        spare.p95_s / alone.p95_s,
    )

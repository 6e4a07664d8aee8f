"""What a race showed. Policies are ranked by goodput, since latency alone flatters one that drops work."""

from collections import defaultdict
from statistics import median

from workbench.core.formatting import counted, duration
from workbench.core.takeaway import NO_CLEAR_DIFFERENCE, Takeaway, Twin, clearly_differ
from workbench.labs import h100
from workbench.labs.batching import spare_capacity
from workbench.labs.batching.on_h100 import HEAVIER, as_heavy_for_an_h100, simulated_race
from workbench.labs.batching.results import TOO_LARGE, Lane, Race
from workbench.labs.batching.workload import Planned

_LESSON = (
    "Continuous batching lets a request join at the next step and leave when it is done, so nobody waits "
    "for someone else's long answer. Judge a policy by goodput, because latency alone makes a policy look "
    "good for dropping its slow requests."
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
    finding = (
        f"{verdict}. Of {race.planned} requests, the number with a first token within {slo_s:g} s was {met}."
    )
    answer = None
    if {lane.policy for lane in race.lanes} == _PREDICTED_POLICIES:
        answer = best[0].policy if len(best) == 1 else NO_CLEAR_DIFFERENCE
    return Takeaway(" ".join([finding, *_also(race)]), _LESSON, answer, _twin(race, slo_s))


def _also(race: Race) -> list[str]:
    """Losses, and the other figures in which the policies clearly differ."""
    said = []
    losses = {
        "Dropped": {lane.policy: lane.dropped for lane in race.lanes},
        "Pre-emptions": {lane.policy: lane.preemptions for lane in race.lanes},
    }
    for title, counts in losses.items():
        if listed := ", ".join(f"{count} with {policy}" for policy, count in counts.items() if count):
            said.append(f"{title}: {listed}.")
    if too_large := sum(log.dropped == TOO_LARGE for log in race.lanes[0].requests):
        said.append(f"The KV memory is too small for {counted(too_large, 'request')}, even alone. Raise it.")
    slow = min(race.lanes, key=lambda lane: lane.tokens_per_s)
    fast = max(race.lanes, key=lambda lane: lane.tokens_per_s)
    if clearly_differ(slow.tokens_per_s, fast.tokens_per_s):
        said.append(
            f"Throughput was {fast.tokens_per_s:,.0f} tokens/s with {fast.policy}, against "
            f"{slow.tokens_per_s:,.0f} with {slow.policy}."
        )
    return [*said, *_about_stalls(race)]


def _about_stalls(race: Race) -> list[str]:
    """By the longest gap. A long prompt stalls each stream just once, which may be under 1% of the gaps."""
    longest_s = {lane.policy: lane.gap_s(100) or 0 for lane in race.lanes}
    streaming = [lane for lane in race.lanes if longest_s[lane.policy]]
    if not streaming:
        return []
    smooth = min(streaming, key=lambda lane: longest_s[lane.policy])
    jerky = max(streaming, key=lambda lane: longest_s[lane.policy])
    if longest_s[jerky.policy] <= 2 * longest_s[smooth.policy]:
        return []
    return [
        f"Answers paused longest with {jerky.policy}: the gap between two tokens (ITL) reached "
        f"{duration(jerky.gap_s(100))}, with a p99 of {duration(jerky.gap_s(99))}, against "
        f"{duration(smooth.gap_s(100))} and {duration(smooth.gap_s(99))} with {smooth.policy}."
    ]


def _twin(race: Race, slo_s: float) -> Twin:
    def told(lane: Lane) -> str:
        return f"{lane.goodput(slo_s):.1f} requests/s, with a p95 TTFT of {duration(lane.ttft_s(95))}"

    there, load = _on_an_h100(race)
    figures = {
        f"Goodput with {ours.policy}": (told(ours), told(theirs))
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
        figures[f"A step for {largest} requests, against a step for 1"] = (
            f"{ratio_here:.1f}×",
            f"{ratio_there:.2f}×",
        )
    return Twin(figures, f"The H100 runs {h100.MODEL}, {load}", "simulated")


def _on_an_h100(race: Race) -> tuple[Race, str]:
    """The simulated race, and its load in words."""
    if race.is_of_a_trace:
        logs = race.lanes[0].requests
        plan = tuple(Planned(log.arrived_at, log.tier, log.prompt_tokens, log.answer_tokens) for log in logs)
        return simulated_race(race.knobs, plan), "with the same knobs and the same requests from your trace."
    heavier = as_heavy_for_an_h100(race.knobs)
    load = (
        f"with {HEAVIER} times the batch size and {HEAVIER} times the traffic: {heavier.batch_size} slots "
        f"and {heavier.rate:g} requests per second. A GPU can take that because its whole batch shares one "
        "read of the weights."
    )
    return simulated_race(heavier), load


def about_lanes(lanes: list[spare_capacity.Lane]) -> Takeaway:
    alone, spare, ordinary = lanes

    def effect(lane: spare_capacity.Lane) -> str:
        moved = f"made it {duration(lane.p95_s)}"
        shown = moved if clearly_differ(lane.p95_s, alone.p95_s) else f"made {NO_CLEAR_DIFFERENCE}"
        return f"{shown}, and finished {counted(lane.lines, 'request')} from the file"

    return Takeaway(
        f"The live requests' p95 TTFT was {duration(alone.p95_s)} alone. A batch in spare capacity "
        f"{effect(spare)}. Sent as ordinary traffic, the batch {effect(ordinary)}.",
        "A batch API is cheaper because its requests run on GPUs that would otherwise be idle, and give way "
        "whenever a live request needs them.",
        spare.p95_s / alone.p95_s,
    )

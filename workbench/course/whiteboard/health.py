"""How each box fared in a run. Every request that missed the SLO is laid at the box where that happened."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import NamedTuple

from workbench.charts.markup import Tone
from workbench.core.formatting import duration, percent
from workbench.course.simulator import of_honest_users
from workbench.course.whiteboard.parts import Parts
from workbench.course.whiteboard.wiring import Wiring
from workbench.sim.cluster.results import Run, Visit
from workbench.sim.cluster.topology import Service, Topology

_WORTH_A_LOOK = 0.01  # of requests
_DECIDED_BY = {"rate limited": "tenant_limit", "refused": "admission"}


class Health(NamedTuple):
    text: str
    tone: Tone = ""


def health_of(run: Run, topology: Topology, wiring: Wiring, parts: Parts, goal: float) -> dict[str, Health]:
    """By the id of each box that a request passes."""
    owners = {name: box.id for box in wiring.route for name in parts[box.part].sets}
    visits = of_honest_users(run).visits
    missed = defaultdict[str, Counter[str]](Counter)
    for visit in visits:
        if visit.outcome == "degraded" or not visit.meets_slo(run.knobs):
            how, where = _cause(visit, run, topology)
            decider = owners.get(_DECIDED_BY.get(how, "admission" if how == "degraded" else ""))
            missed[where or decider or topology.large[0].name][how] += 1

    usual = {one.name: _of_service(one, index, run) for index, one in enumerate(topology.services)}
    usual |= {group.name: _of_group(group.name, run) for group in (*topology.large, *topology.small)}
    if (limiter := owners.get("tenant_limit")) and not usual[limiter].tone:
        usual[limiter] = Health(
            f"{sum(visit.outcome == 'rate limited' for visit in run.visits):,} rate limited"
        )
    health = {}
    for id, (text, tone) in usual.items():
        if (share := missed[id].total() / len(visits)) < _WORTH_A_LOOK:
            health[id] = Health(text, tone or "good")
        else:
            trouble = f"{text}: " * bool(tone) + f"{percent(share)} {missed[id].most_common(1)[0][0]}"
            health[id] = Health(
                trouble, "alarm" if share - missed[id]["degraded"] / len(visits) / 2 > 1 - goal else "caution"
            )
    return health


def _cause(visit: Visit, run: Run, topology: Topology) -> tuple[str, str]:
    """How it went wrong, and at which box. None is named for what the gateway itself decides."""
    if visit.first_failure:
        return visit.first_failure
    if visit.first_token_at is None and visit.outcome not in ("blocked", "timed out"):
        return visit.outcome, visit.last_stop
    if visit.meets_slo(run.knobs):
        return "degraded", ""
    how = "timed out" if visit.outcome == "timed out" else "late"
    if how == "late" and visit.ttft_s <= run.knobs.slo_ttft_s:
        return "slow to stream", visit.last_stop
    waits = [(seconds, one.name) for seconds, one in zip(visit.stage_s, topology.services, strict=False)]
    # Time runs out wherever a request happens to be, so the cause is where it waited longest.
    return how, max([*waits, (visit.ttft_s - sum(visit.stage_s), visit.last_stop)])[1]


def _of_service(service: Service, index: int, run: Run) -> Health:
    if service.outage_s:
        return Health(f"{'Skipped' if service.fails_open else 'Down'} {service.outage_s:g} s", "caution")
    callers = [visit for visit in run.visits if len(visit.stage_s) > index]
    if not callers or not (service.stage or service.ms):
        return Health(f"{len(callers):,} requests")
    took = duration(fmean(visit.stage_s[index] for visit in callers))
    ended = percent(fmean(visit.last_stop == service.name for visit in callers))
    return Health(
        {"cache": f"{ended} hits, ", "moderation": f"{ended} blocked, "}.get(service.stage, "") + took
    )


def _of_group(name: str, run: Run) -> Health:
    lost = max(
        sum(one.group == name and one.state in ("hung", "crashed", "taken out") for one in moment.replicas)
        for moment in run.moments
    )
    served = sum(visit.last_stop == name for visit in run.served)
    return Health(f"{lost} lost", "caution") if lost else Health(f"{served:,} served")

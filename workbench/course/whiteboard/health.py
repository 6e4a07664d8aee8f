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
_DECIDED_BY = {"rate limited": "tenant_limit", "refused": "admission", "degraded": "admission"}


class Health(NamedTuple):
    text: str
    tone: Tone = ""


def health_of(run: Run, topology: Topology, wiring: Wiring, parts: Parts, goal: float) -> dict[str, Health]:
    """By the id of each box that a request passes."""
    owners = {name: box.id for box in wiring.route for name in parts[box.part].sets}
    visits = of_honest_users(run).visits

    # How requests went wrong at each box.
    missed: dict[str, Counter[str]] = defaultdict(Counter)
    for visit in visits:
        if visit.outcome == "degraded" or not visit.meets_slo(run.knobs):
            how, where = _cause(visit, run)
            decider = owners.get(_DECIDED_BY.get(how, ""))
            missed[where or decider or topology.large[0].name][how] += 1

    # What each box says if little went wrong there.
    usual = {
        service.name: _of_service(service, index, run)
        for index, stage in enumerate(topology.services)
        for service in stage.copies
    }
    usual |= {group.name: _of_group(group.name, run) for group in (*topology.large, *topology.small)}
    limiter = owners.get("tenant_limit")
    if limiter and not usual[limiter].tone:
        limited = sum(visit.outcome == "rate limited" for visit in run.visits)
        usual[limiter] = Health(f"{limited:,} rate limited")

    return {id: _with_misses(health, missed[id], len(visits), goal) for id, health in usual.items()}


def _with_misses(usual: Health, missed: Counter[str], requests: int, goal: float) -> Health:
    share = missed.total() / requests
    if share < _WORTH_A_LOOK:
        return Health(usual.text, usual.tone or "good")
    commonest, _ = missed.most_common(1)[0]
    trouble = f"{percent(share)} {commonest}"
    if commonest == "degraded":  # the run's own figure also counts what the router gave the small model
        trouble += " by load"
    if usual.tone:
        trouble = f"{usual.text}: {trouble}"
    lost = share - missed["degraded"] / requests / 2  # a degraded answer counts for half
    return Health(trouble, "alarm" if lost > 1 - goal else "caution")


def _cause(visit: Visit, run: Run) -> tuple[str, str]:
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
    waits = zip(visit.stage_s, visit.called, strict=True)
    # Time runs out wherever a request happens to be, so the cause is where it waited longest.
    return how, max([*waits, (visit.ttft_s - sum(visit.stage_s), visit.last_stop)])[1]


def _of_service(service: Service, index: int, run: Run) -> Health:
    if service.outage_s:
        return Health(f"{'Skipped' if service.fails_open else 'Down'} {service.outage_s:g} s", "caution")
    callers = [visit for visit in run.visits if service.name in visit.called[index : index + 1]]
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

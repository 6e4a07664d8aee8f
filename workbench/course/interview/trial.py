"""Try a drawing against a task, and mark it: by the requirements that it meets, and by what it costs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

from workbench.core.errors import InvalidInput, WorkbenchError
from workbench.core.formatting import dollars, quantity
from workbench.course.interview.breaches import Breach, Reading, breach_of
from workbench.course.interview.design import Task
from workbench.course.simulator import hardware, of_honest_users, simulated
from workbench.course.whiteboard.diagram import Box, Diagram
from workbench.course.whiteboard.faces import labels_of
from workbench.course.whiteboard.health import Health, health_of
from workbench.course.whiteboard.parts import POOL, Values
from workbench.course.whiteboard.system import OUTAGE_S, system_of
from workbench.course.whiteboard.ways import Jobs, stops_of
from workbench.course.whiteboard.wiring import Wiring, follow
from workbench.labs.background import experiment
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.results import Run

WITHIN_THE_SLO = "Within the SLO"
COST = "Cost an hour"
DEGRADED = "Degraded answers"
_ALWAYS_ALLOWED_DEGRADED = 0.1  # of requests, as in the Cluster page's challenges
_WHOLE_ANSWERS_TO_KEEP = 0.75  # of those that the reference design gets from the main model
_LOST_IN_A_TAKEOVER = 0.03  # of requests, which an outage's goal forgives
_MOST_OUTAGES = 3  # that one requirement is tried with, since each is a run
_WORTH_IF_NONE_IS_SERVED = 0.4  # of the requirements' half of the mark
_NO_COPY = "No copy takes over when it dies"


class Check(NamedTuple):
    title: str
    result: str
    target: str
    met: bool


@dataclass(frozen=True)
class Conditions:
    changes: Values = field(default_factory=dict)  # to the brief's world
    down: str = ""  # a box's id


@dataclass(frozen=True)
class Result:
    """Of one run, or one estimate. A design that cannot work at all has only a problem."""

    checks: tuple[Check, ...] = ()
    health: dict[str, Health] = field(default_factory=dict)
    problem: str = ""
    run: Run | None = None
    overspend: float = 0  # as a share of the budget


@dataclass(frozen=True)
class Trial:
    needs: tuple[Check, ...]
    result: Result
    mark: float
    blamed: dict[str, Health] = field(default_factory=dict)  # the boxes that break a requirement, by id

    @property
    def checks(self) -> tuple[Check, ...]:
        return (*self.result.checks, *self.needs)


def trial(task: Task, diagram: Diagram) -> Trial:
    """Half is for the targets and half for the other requirements. In a twist, the targets come first."""
    result = result_of(task, diagram)
    verdicts = [_judge(task, diagram, text, result.run) for text in task.needs]
    needs = tuple(verdict.check for verdict in verdicts)
    blamed = {id: health for verdict in reversed(verdicts) for id, health in verdict.blamed.items()}
    result = _showing(blamed, result)
    if not result.checks:
        return Trial(needs, result, 0, blamed)
    on_target = _share_on_target(result)
    met = fmean(check.met for check in needs) if needs else on_target
    mark = (met * _worth_of_requirements(task, result) + on_target) / 2
    if task.step == "twist":
        mark = met if on_target == 1 else 0
    return Trial(needs, result, mark * max(0, 1 - result.overspend), blamed)


def _share_on_target(result: Result) -> float:
    if result.run is None:
        return fmean(check.met for check in result.checks)
    # An SLO that was met by degrading too many answers earns nothing. The cost counts apart, as overspend.
    return float(all(check.met for check in result.checks if check.title != COST))


def _worth_of_requirements(task: Task, result: Result) -> float:
    """The right boxes show some knowledge by themselves, but they help only the requests that are served."""
    if result.run is None:
        return 1
    served = min(1, result.run.service / (task.brief.goal or 1))
    return _WORTH_IF_NONE_IS_SERVED + (1 - _WORTH_IF_NONE_IS_SERVED) * served


@experiment
def try_design(task: Task, diagram: Diagram, under: Conditions | None) -> tuple[Trial, Result]:
    """The marked trial, and the result under the conditions that the reader wants to see."""
    tried = trial(task, diagram)
    if under is None:
        return tried, tried.result
    return tried, _showing(tried.blamed, result_of(task, diagram, under), under.down)


@experiment
def try_designs(drawings: Sequence[tuple[Task, Diagram]]) -> list[Trial]:
    return [trial(task, diagram) for task, diagram in drawings]


@experiment
def try_reference(task: Task) -> Result:
    return result_of(task, task.reference)


def what_ifs(task: Task, diagram: Diagram) -> dict[str, Conditions]:
    """The bad days that a reader may try, by their titles. They earn no marks."""
    if not isinstance(task.world, ClusterKnobs):
        return {}
    labels = labels_of(diagram, task.parts)
    days = {
        "Three times the traffic": Conditions(
            {"pattern": "spike", "spike": 3, "spike_from": "everyone", "minutes": 2}
        ),
        "A replica hangs": Conditions({"failure": "shard", "outage_s": OUTAGE_S}),
        "A region is lost": Conditions({"failure": "region", "outage_s": OUTAGE_S}),
    }
    return days | {
        f"Down: {labels[box.id]}": Conditions(down=box.id) for box in follow(diagram, task.parts).route
    }


def result_of(task: Task, diagram: Diagram, under: Conditions | None = None) -> Result:
    wiring = follow(diagram, task.parts)
    try:
        if isinstance(task.world, ClusterKnobs):
            return _simulate(task, task.world, wiring, under or Conditions())
        return _estimate(task, diagram, wiring)
    except WorkbenchError as error:
        pools = [error.box] if isinstance(error, _CannotRun) else [box.id for box in wiring.pools]
        return Result(health=dict.fromkeys(pools, Health("Cannot run", "alarm")), problem=str(error))


def check_need(task: Task, diagram: Diagram, text: str, usual: Run | None = None) -> Check:
    """Without the run of a `usual` day, as far as the drawing alone can tell."""
    return _judge(task, diagram, text, usual).check


class _Verdict(NamedTuple):
    check: Check
    blamed: dict[str, Health]


def _judge(task: Task, diagram: Diagram, text: str, usual: Run | None) -> _Verdict:
    need = task.needs[text]
    if breach := breach_of(task, diagram, need):
        return _unmet(text, breach)
    drawn = Reading(task, diagram, need)
    if need.survives_outage and usual and (verdict := _in_an_outage(task, drawn, text, usual)):
        return verdict
    return _Verdict(Check(text, f"Met by “{drawn.doers[0].part}”", "required", True), {})


def _unmet(text: str, breach: Breach, target: str = "required") -> _Verdict:
    blamed = {box.id: Health(breach.note, "alarm") for box in breach.boxes}
    return _Verdict(Check(text, breach.text, target, False), blamed)


def _in_an_outage(task: Task, drawn: Reading, text: str, usual: Run) -> _Verdict | None:
    """Each box of the requirement dies in a run of its own. A twist goes by the drawing alone."""
    lone = _single_points_of_failure(task, drawn)
    goal = (task.brief.goal or 1) - _LOST_IN_A_TAKEOVER
    target = f"at least {goal:.0%}"
    if task.step == "twist" or usual.service < goal:
        if lone:
            why = f"{drawn.name(lone[0])} has no standby, and no copy beside it"
            return _unmet(text, Breach(why, lone, _NO_COPY))
        if task.step == "twist":
            return None
        return _unmet(text, Breach("Meet the SLO on a usual day first"), target)

    # The likeliest to be missed go first: those with no copy, and then the largest.
    boxes = sorted(drawn.doers, key=lambda box: (box not in lone, -task.parts[box.part].machines(box)))
    kept, box = min(
        ((_kept_without(task, drawn.diagram, box), box) for box in boxes[:_MOST_OUTAGES]),
        key=lambda outage: outage[0],
    )
    result = f"{kept:.0%} within the SLO with {drawn.name(box)} down"
    if kept >= goal:
        return _Verdict(Check(text, result, target, True), {})
    if box in lone:
        return _unmet(text, Breach(result, lone, _NO_COPY), target)
    return _unmet(text, Breach(result, [box], "The SLO is missed when it dies"), target)


def _single_points_of_failure(task: Task, drawn: Reading) -> list[Box]:
    alone = [stop[0] for stop in stops_of(drawn.wiring, _jobs(task)) if len(stop) == 1]
    return [
        box for box in alone if box in drawn.doers and not (drawn.has_standby(box) or drawn.fails_open(box))
    ]


def _kept_without(task: Task, diagram: Diagram, box: Box) -> float:
    run = result_of(task, diagram, Conditions(down=box.id)).run
    return run.service if run else 0


def _jobs(task: Task) -> Jobs:
    return [need.any_of for need in task.needs.values()]


def _showing(blamed: dict[str, Health], result: Result, down: str = "") -> Result:
    """A box that breaks a requirement says so, unless the run has worse news of it or it is the one down."""
    health = dict(result.health)
    for id, blame in blamed.items():
        own = health.get(id)
        if own and (own.tone == "alarm" or id == down):
            health[id] = Health(own.text, "alarm")
        else:
            health[id] = blame
    return replace(result, health=health)


class _CannotRun(InvalidInput):
    def __init__(self, box: str, problem: str) -> None:
        super().__init__(problem)
        self.box = box


def _check_degrading(task: Task, world: ClusterKnobs, run: Run) -> Check:
    """Without a limit, a small model that answers everyone badly would meet any SLO cheaply.

    Some questions cannot be answered without degrading, so the limit follows the reference design's run.
    """
    wiring = follow(task.reference, task.parts)
    reference = of_honest_users(simulated(*system_of(wiring, task.parts, world, "", _jobs(task))))
    whole_answers = _WHOLE_ANSWERS_TO_KEEP * (1 - reference.degraded_share)
    most = _ALWAYS_ALLOWED_DEGRADED
    if reference.degraded_share > most:
        most = round(1 - whole_answers, 2)
    return Check(DEGRADED, f"{run.degraded_share:.1%}", f"at most {most:.0%}", run.degraded_share <= most)


def _simulate(task: Task, world: ClusterKnobs, wiring: Wiring, under: Conditions) -> Result:
    knobs, topology = system_of(wiring, task.parts, world.replace(**under.changes), under.down, _jobs(task))
    for group in (*topology.large, *topology.small):
        try:
            group.knobs.deployment(hardware())
        except InvalidInput as error:
            raise _CannotRun(group.name, str(error)) from None
    whole = simulated(knobs, topology)
    goal = task.brief.goal or 1
    budget = task.budget
    machines = sum(task.parts[box.part].machines(box) for box in (*wiring.route, *wiring.others))
    run = of_honest_users(whole)
    hourly = whole.dollars_an_hour + machines * task.architecture.machine_dollars
    checks = [
        Check(WITHIN_THE_SLO, f"{run.service:.1%}", f"at least {goal:.0%}", run.service >= goal),
        Check(COST, dollars(hourly), f"at most {dollars(budget)}", hourly <= budget),
    ]
    if task.can_degrade:
        checks.append(_check_degrading(task, world, run))
    health = health_of(whole, topology, wiring, task.parts, goal)
    return Result(tuple(checks), health, run.problem, run, max(0, hourly / budget - 1))


def _estimate(task: Task, diagram: Diagram, wiring: Wiring) -> Result:
    if sum(box.part == POOL for box in wiring.pools) > 1:
        raise InvalidInput("The estimator sizes one pool. Remove the others, or their arrows.")
    facts = task.estimate(diagram)
    lines = [(facts.line(name), most) for name, most in task.limits.items()]
    checks = tuple(
        Check(
            line.title,
            quantity(line.value, line.unit),
            f"at most {quantity(most, line.unit)}",
            line.value <= most,
        )
        for line, most in lines
    )
    over = next((Health(f"{check.result} is too much", "alarm") for check in checks if not check.met), None)
    return Result(checks, {wiring.pools[0].id: over or Health("Within the limits", "good")})

"""The questions that a drawing's own run raises, with the most serious first."""

from collections.abc import Iterator

from workbench.core.formatting import percent
from workbench.course.interview.design import Task
from workbench.course.interview.exchange import Exchange
from workbench.course.interview.script import script
from workbench.course.interview.trial import DEGRADED, Conditions, Result, Trial, result_of, trial
from workbench.course.whiteboard.diagram import Box, Diagram
from workbench.course.whiteboard.faces import labels_of
from workbench.course.whiteboard.wiring import follow
from workbench.labs.background import experiment

_WORTH_ASKING = 0.05  # of requests, lost to an outage


@experiment
def examine(task: Task, diagram: Diagram) -> list[Exchange]:
    """Each one's `about` is the kind of fault, a colon, and what has it. A sound design raises none."""
    return list(_faults(task, diagram, trial(task, diagram)))


def _faults(task: Task, diagram: Diagram, tried: Trial) -> Iterator[Exchange]:
    result = tried.result
    if not result.checks:
        yield _question(task, "cannot_run", result.problem, problem=result.problem)
        return
    yield from _missed_targets(task, diagram)
    working = follow(diagram, task.parts).working
    for check in tried.needs:
        need = task.needs[check.title]
        box = next((box for box in working if box.part in need.any_of), None)
        if check.met:
            continue
        if box is None and need.what_if:
            yield _question(task, "unmet", check.title, question=need.what_if)
        elif box is None:
            yield _question(task, "unmet_plainly", check.title, need=check.title)
        elif need.survives_outage and (outage := _outage(task, diagram, box, result)):
            yield outage
        elif result.checks[0].met or not need.survives_outage:
            problem = check.result[0].lower() + check.result[1:]
            yield _question(task, "misplaced", check.title, need=check.title, problem=problem)


def _missed_targets(task: Task, diagram: Diagram) -> Iterator[Exchange]:
    labels = labels_of(diagram, task.parts)
    # Not the trial's own health, which also blames the boxes that break a requirement.
    result = result_of(task, diagram)
    troubled = [id for id, health in result.health.items() if health.tone in ("alarm", "caution")]
    troubled.sort(key=lambda id: result.health[id].tone != "alarm")
    for check in result.checks:
        if check.met:
            continue
        is_the_slo = result.run and check is result.checks[0]
        if is_the_slo and troubled:
            box = labels[troubled[0]]
            trouble = result.health[troubled[0]].text
            yield _question(task, "too_slow", box, share=check.result, box=box, trouble=trouble)
        elif check.title == DEGRADED:
            yield _question(task, "too_degraded", check.title, result=check.result, target=check.target)
        else:
            words = {"title": check.title, "result": check.result, "target": check.target}
            yield _question(task, "over_a_limit", check.title, **words)


def _outage(task: Task, diagram: Diagram, box: Box, usual: Result) -> Exchange | None:
    """None unless it is the box's death that loses the requests."""
    down = result_of(task, diagram, Conditions(down=box.id)).run
    if not (usual.run and down) or usual.run.service - down.service < _WORTH_ASKING:
        return None
    label = labels_of(diagram, task.parts)[box.id]
    return _question(task, "outage", label, box=label, share=percent(1 - down.service))


def _question(task: Task, fault: str, where: str, **words: str) -> Exchange:
    question = script().say(fault, **words)
    return Exchange(topic=task.step, move="drawing", question=question, about=f"{fault}:{where}")

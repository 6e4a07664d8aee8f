"""What an attempt shows: a level, the evidence for it, and what to fix first.

The bars are assumed. No company publishes its own, and these have not been compared with real outcomes.
"""

from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from workbench.core.formatting import counted, percent, quantity
from workbench.course.interview.design import Task
from workbench.course.interview.interview import DESIGN_STEPS, WEIGHTS, Interview
from workbench.course.interview.questioning import shortened
from workbench.course.interview.standings import Standing, standings, traps_taken
from workbench.course.interview.topics import Topic
from workbench.course.interview.walkthrough import STEPS
from workbench.course.whiteboard.parts import POOL, SMALL_POOL

_FIXES = 3
_SOUND_ENOUGH = 0.5
_DEPTH = ("architecture", "decision", "deep_dives")


class Bar(NamedTuple):
    score: float
    depth: float  # the least mark for the architecture or a case's decision, and for the deep dives
    harder_questions: int


# From the highest down.
LEVELS = {"Staff": Bar(0.8, 0.7, 2), "Senior": Bar(0.6, 0.45, 0), "Mid-level": Bar(0.35, 0, 0)}
BELOW_EVERY_BAR = "Not yet mid-level"


class Fix(NamedTuple):
    worth: float  # the share of the score that it would add
    step: str
    what: str
    why: str
    is_mistake: bool = False  # and not just an omission


def level_of(interview: Interview) -> str | None:
    """Only a whole interview shows a level."""
    attempt = interview.attempt
    if attempt.mode == "review" or not attempt.ended_at or interview.to_mark:
        return None
    return next((level for level, bar in LEVELS.items() if not _short_of(interview, bar)), BELOW_EVERY_BAR)


def evidence(interview: Interview) -> list[str]:
    marks = interview.marks
    lines = [f"{STEPS[step][0]}: {percent(marks[step])}." for step in _DEPTH if step in marks]
    every = [standing for _, standing in _spoken_standings(interview)]
    unaided = [standing for standing in every if standing.credit == 1]
    helped = sum(0 < standing.credit < 1 for standing in every)
    wrong = sum(standing.verdict == "contradicted" for standing in every)
    lines.append(
        f"Of {counted(len(every), 'point')}, you made {len(unaided)} unaided and {helped} with help, "
        f"and contradicted {wrong}."
    )
    asked, answered = _harder_questions(interview)
    lines.append(f"You earned {counted(asked, 'harder question')}, and answered {answered} well.")
    transcript = interview.attempt.transcript
    if challenged := sum(bool(exchange.heard and exchange.heard.flaw) for exchange in transcript):
        lines.append(f"{counted(challenged, 'answer')} strayed from the question, or made no point.")
    deep = [one for topic, one in _spoken_standings(interview) if topic.step == "deep_dives"]
    if best := next((one for one in (*deep, *unaided) if one.credit == 1 and one.quote), None):
        lines.append(f"At your best: “{shortened(best.quote)}”.")
    return lines


def next_level(interview: Interview) -> str:
    """What the level above asks for, in a sentence. It is empty at the top."""
    for level, bar in reversed(LEVELS.items()):
        if short := _short_of(interview, bar):
            return f"{level} needs {' and '.join(short)}."
    return ""


def first_fixes(interview: Interview) -> list[Fix]:
    """Those that would add most to the score, from different steps where there are enough."""
    fixes = sorted(_fixes(interview), key=lambda fix: -fix.worth * (2 if fix.is_mistake else 1))
    best_of_step: dict[str, Fix] = {}
    for fix in fixes:
        best_of_step.setdefault(fix.step, fix)
    others = [fix for fix in fixes if fix not in best_of_step.values()]
    return [*best_of_step.values(), *others][:_FIXES]


def _short_of(interview: Interview, bar: Bar) -> list[str]:
    marks = interview.marks
    short = []
    if (interview.score or 0) < bar.score:
        short.append(f"a score of {bar.score:.0%}")
    for step in _DEPTH:
        if marks.get(step, 1) < bar.depth:
            short.append(f"{bar.depth:.0%} in {STEPS[step][0].lower()}")
    topics = [topic for step in interview.attempt.steps for topic in interview.topics(step)]
    needed = min(bar.harder_questions, sum(topic.harder is not None for topic in topics))
    if _harder_questions(interview)[1] < needed:
        short.append(f"good answers to {counted(needed, 'harder question')}")
    return short


def _harder_questions(interview: Interview) -> tuple[int, int]:
    """How many were asked, and how many were answered well."""
    asked = [interview.topic(one.topic) for one in interview.attempt.transcript if one.move == "harder"]
    shares = [fmean(one.credit for one in standings(interview.attempt, topic.deeper)) for topic in asked]
    return len(asked), sum(share >= 0.5 for share in shares)


def _spoken_standings(interview: Interview) -> Iterator[tuple[Topic, Standing]]:
    for step in interview.marks:
        for topic in interview.topics(step) if step != "clarify" else ():
            for standing in standings(interview.attempt, topic):
                yield topic, standing


def _fixes(interview: Interview) -> Iterator[Fix]:
    marks = interview.marks
    total = sum(WEIGHTS.get(step, 1) for step in marks)
    for step, mark in marks.items():
        share = WEIGHTS.get(step, 1) / total
        if step in DESIGN_STEPS:
            yield from _design_fixes(interview, step, share * (1 - mark))
        elif step == "estimate":
            yield from _estimate_fixes(interview, share)
        else:
            topics = interview.topics(step)
            for topic in topics:
                yield from _topic_fixes(interview, topic, share / len(topics))


def _topic_fixes(interview: Interview, topic: Topic, share: float) -> Iterator[Fix]:
    fill = interview.truth.fill
    for standing in standings(interview.attempt, topic):
        if standing.credit == 1 or standing.verdict == "unsure":
            continue
        is_mistake = standing.verdict == "contradicted"
        why = fill(topic.points[standing.point].why)
        if is_mistake:
            why = f"You said “{shortened(standing.quote)}”. {why}"
        what = f"Ask: {standing.point}" if topic.step == "clarify" else fill(standing.point)
        yield Fix(share * (1 - standing.credit) / len(topic.points), topic.step, what, why, is_mistake)
    for standing in traps_taken(interview.attempt, topic):
        why = fill(topic.traps[standing.point].why)
        yield Fix(share / len(topic.traps), topic.step, f"Do not promise: {fill(standing.point)}", why, True)


def _estimate_fixes(interview: Interview, share: float) -> Iterator[Fix]:
    estimates = interview.estimates
    for checked in estimates:
        if checked.mark < 1:
            line = checked.line
            working = f"{line.formula} = {quantity(line.value, line.unit)}."
            worth = share * (1 - checked.mark) / len(estimates)
            yield Fix(worth, "estimate", f"Work out: {line.title}.", working)


def _design_fixes(interview: Interview, step: str, lost: float) -> Iterator[Fix]:
    design = interview.attempt.designs.get(step)
    checks = design.checks if design and design.checks else []
    task = interview.task(step)
    needs = task.needs
    if step == "twist" and interview.marks.get("architecture", 1) < _SOUND_ENOUGH:
        return  # it builds on the architecture, so that comes first
    if lost and all(check.title in needs for check in checks):  # it could not be run
        yield Fix(lost, step, "Draw a design that runs.", "Begin with a path from the users to the model.")
        return
    failed = [check for check in checks if not check.met]
    for check in failed:
        why = f"Yours came to {check.result}. {_pools_that_work(task)}"
        what = f"{check.title}: {check.target}."
        if check.title in needs:
            why = f"{check.result}. {interview.truth.fill(needs[check.title].why)}"
            what = check.title
        yield Fix(lost / len(failed), step, what, why)


def _pools_that_work(task: Task) -> str:
    """One pool's settings work only beside the other's."""
    settings = task.describe(task.reference)
    titles = [task.parts[pool].title for pool in (POOL, SMALL_POOL) if pool in task.parts]
    pools = [f"These settings of “{title}” work: {settings[title]}." for title in titles if title in settings]
    return " ".join(pools)

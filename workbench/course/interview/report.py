"""An attempt as a Markdown report. It holds answers only for the steps that the reader has answered."""

import re
import time
from collections.abc import Iterator
from typing import get_args

from workbench.core.formatting import percent, quantity
from workbench.course.interview.assessment import evidence, first_fixes, level_of, next_level
from workbench.course.interview.exchange import Exchange
from workbench.course.interview.interview import DESIGN_STEPS, WEIGHTS, Interview
from workbench.course.interview.standings import standings, traps_taken
from workbench.course.interview.topics import Topic
from workbench.course.interview.transcript import REASONS, remarks_on, silence, verdict_in_words
from workbench.course.interview.walkthrough import STEPS, DeepDives, Discussion, Grade, Requirements
from workbench.course.whiteboard.faces import labels_of

OTHER_VERSION = "from a second tab or typed after the step closed"


def report(interview: Interview) -> str:
    attempt = interview.attempt
    mode = f"A mock of {attempt.minutes} minutes" if attempt.mode == "mock" else attempt.mode.capitalize()
    done = [step for step in attempt.steps if interview.is_revealed(step)]
    day = time.strftime("%Y-%m-%d", time.localtime(attempt.started_at))
    score = percent(interview.score if done else None)
    table = ["| Step | Mark | Weight | From |", "|---|---|---|---|"]
    table += [_row(interview, step) for step in done]
    blocks = [
        f"# {interview.walkthrough.title}",
        interview.truth.fill(interview.walkthrough.question),
        f"{mode}, {day}. {len(done)} of {len(attempt.steps)} steps done. Score on those marked: {score}.",
        _plain(markers_used(interview)),
        "\n".join(table),
    ]
    if done:
        blocks += _assessment(interview)
    for step in done:
        blocks += _step(interview, step)
    return "\n\n".join(block for block in blocks if block).replace("\r\n", "\n") + "\n"


def basis(interview: Interview, step: str) -> str:
    """What a step's mark rests on."""
    attempt = interview.attempt
    if step in DESIGN_STEPS:
        return f"your drawing, run by the {'simulator' if interview.walkthrough.simulated else 'estimator'}"
    if step == "estimate":
        is_overruled = any(checked.is_overruled for checked in interview.estimates)
        return "the estimator and your own rulings" if is_overruled else "the estimator"
    sources = []
    if step == "clarify":
        sources.append("the questions that you asked")
    elif any(exchange.answer for exchange in attempt.exchanges_in(step)):
        sources.append("your words")
    if step == "requirements" and attempt.committed:
        sources.append("those that you picked")
    topics = interview.topics(step)
    if any(topic.key in attempt.covered or topic.name in attempt.grades for topic in topics):
        sources.append("your own rulings")
    return " and ".join(sources) or "no answer"


def markers_used(interview: Interview) -> str:
    """In a sentence, which is empty if nothing was marked."""
    names = {exchange.heard.marker for exchange in interview.attempt.transcript if exchange.heard} - {""}
    return f"Marked by: {', '.join(sorted(names))}." if names else ""


def _row(interview: Interview, step: str) -> str:
    marks = interview.marks
    mark = percent(marks[step]) if step in marks else "not marked yet"
    return f"| {STEPS[step][0]} | {mark} | {WEIGHTS.get(step, 1)} | {basis(interview, step)} |"


def _assessment(interview: Interview) -> Iterator[str]:
    if level := level_of(interview):
        yield f"## Level: {level}"
        yield "\n".join(f"- {_plain(line)}" for line in evidence(interview))
        yield f"{next_level(interview)} The bars for each level are assumed.".strip()
    if fixes := first_fixes(interview):
        yield "## What to fix first"
        yield "\n".join(f"1. {STEPS[fix.step][0]}. **{_plain(fix.what)}** {_plain(fix.why)}" for fix in fixes)


def _step(interview: Interview, step: str) -> Iterator[str]:
    fill = interview.truth.fill
    part = interview.walkthrough.step(step)
    yield f"## {STEPS[step][0]}"
    exchanges = interview.attempt.exchanges_in(step)
    if not exchanges:
        yield fill(part.prompt)
    for exchange in exchanges:
        yield from _exchange(interview, exchange)
    for topic in interview.topics(step):
        yield from _topic(interview, topic)
    if step == "estimate":
        yield from _estimate(interview)
    elif step in DESIGN_STEPS:
        yield "\n".join(_design(interview, step))
    elif isinstance(part, Requirements):
        yield "\n".join(f"- **{fill(text)}** {fill(reply)}" for text, reply in part.slo_questions.items())

    lessons = {"A strong answer": part.answer, "Trade-off": part.tradeoff, "Common mistake": part.mistake}
    yield from (f"**{title}**\n\n{fill(text).strip()}" for title, text in lessons.items() if text)
    if isinstance(part, Discussion) and part.sequence:
        yield f"```mermaid\n{part.sequence.strip()}\n```"
    yield from (f"**{level}.** {fill(text)}" for level, text in getattr(part, "levels", {}).items())


def _exchange(interview: Interview, exchange: Exchange) -> Iterator[str]:
    if exchange.question:
        reason = f" ({REASONS[exchange.move].lower()})" if exchange.move in REASONS else ""
        yield f"**Interviewer{reason}:** {_plain(exchange.question)}"
    if exchange.answer:
        yield f"**You:**\n\n{_verbatim(exchange.answer)}"
    elif exchange.answer == "":
        yield f"*{silence(exchange)}*"
    remarks = []
    for label, _, point, quote in remarks_on(interview, exchange):
        words = f" “{_plain(quote)}”" if quote else ""
        remarks.append(f"- **{label}:** {_plain(point)}{words}")
    yield "\n".join(remarks)
    if exchange.reply:
        yield f"**Interviewer:** {_plain(exchange.reply)}"


def _topic(interview: Interview, topic: Topic) -> Iterator[str]:
    attempt = interview.attempt
    fill = interview.truth.fill
    if topic.question:
        yield f"### {fill(topic.question)}"
    if notes := attempt.notes.get(topic.key, "").strip():
        yield f"Your notes:\n\n{_verbatim(notes)}"
    for other in interview.notes_on(topic.key).others:
        yield f"Another version, {OTHER_VERSION}:\n\n{_verbatim(other)}"
    if grade := attempt.grades.get(topic.name):
        yield f"You graded your answer {grade}."

    items = []
    for standing in standings(attempt, topic):
        text = f"**{fill(standing.point)}** {fill(topic.points[standing.point].why)}"
        items.append(_item(standing.verdict == "made", f"{text} *{verdict_in_words(standing)}.*"))
    yield "\n".join(items)
    if topic.traps:
        taken = {standing.point for standing in traps_taken(attempt, topic)}
        yield "Tempting, and wrong:"
        yield "\n".join(
            f"- **{fill(text)}** {fill(trap.why)} *You {'promised' if text in taken else 'avoided'} this.*"
            for text, trap in topic.traps.items()
        )
    part = interview.walkthrough.step(topic.step)
    if isinstance(part, DeepDives):
        dive = part.dives[topic.name]
        yield from (f"**{one.capitalize()}.** {fill(getattr(dive, one))}" for one in get_args(Grade))


def _estimate(interview: Interview) -> Iterator[str]:
    for name in interview.walkthrough.estimate.ask:
        estimate = interview.estimate_of(name)
        line = estimate.line
        guess = estimate.guess
        yours = "none" if guess is None else f"{quantity(guess, line.unit)}, {estimate.verdict}"
        working = f"{line.formula} = {quantity(line.value, line.unit)}"
        yield _item(estimate.mark == 1, f"**{line.title}:** {working}. Yours: {yours}.")
        for other in interview.attempt.other_guesses.get(name, ()):
            yield f"{line.title}: another guess, {OTHER_VERSION}:\n\n{_verbatim(other)}"


def _design(interview: Interview, step: str) -> Iterator[str]:
    task = interview.task(step)
    stored = interview.attempt.designs.get(step)
    yield f"{task.targets} {task.remark_on_the_answer}".strip() + "\n"
    for check in (stored and stored.checks) or ():
        yield _item(check.met, f"**{check.title}** {check.result} ({check.target}).")
    for title, diagram in {"Yours": interview.diagram(step), "One that works": task.reference}.items():
        yield f"\n{title}:\n\n```mermaid\n{diagram.mermaid(labels_of(diagram, task.parts))}```\n"
        yield from (f"- {name}: {settings}." for name, settings in task.describe(diagram).items() if settings)


def _item(ticked: bool, text: str) -> str:
    return f"- [{'x' if ticked else ' '}] {' '.join(text.split())}"


def _plain(text: str) -> str:
    """For a line that may quote the candidate, so that none of it is read as Markdown or HTML."""
    return re.sub(r"[\\`*_\[\]<>&|~]", r"\\\g<0>", " ".join(text.split()))


def _verbatim(text: str) -> str:
    """In a fence that the text cannot close, so that it is never read as Markdown or HTML."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"

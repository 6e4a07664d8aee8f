"""An attempt as a Markdown report. It holds answers only for the steps that the reader has answered."""

import re
import time
from collections.abc import Iterator
from typing import get_args

from workbench.core.formatting import percent, quantity
from workbench.course.interview.interview import Interview, note_key
from workbench.course.interview.progress import WEAK_BELOW
from workbench.course.interview.walkthrough import STEPS, DeepDives, Discussion, Grade, Requirements
from workbench.course.whiteboard.faces import labels_of

OTHER_VERSION = "from a second tab or typed after the step closed"


def report(interview: Interview) -> str:
    attempt = interview.attempt
    fill = interview.truth.fill
    mode = f"A mock of {attempt.minutes} minutes" if attempt.mode == "mock" else attempt.mode.capitalize()
    done = [step for step in attempt.steps if interview.is_revealed(step)]
    lines = [
        f"# {interview.walkthrough.title}",
        fill(interview.walkthrough.question),
        f"{mode}, {time.strftime('%Y-%m-%d', time.localtime(attempt.started_at))}. {len(done)} of "
        f"{len(attempt.steps)} steps answered. Score on those marked: "
        f"{percent(interview.score if done else None)}.",
        "\n".join(["| Step | Mark | From |", "|---|---|---|", *(_row(interview, step) for step in done)]),
    ]
    if weak := [STEPS[step][0] for step in done if interview.marks.get(step, 1) < WEAK_BELOW]:
        lines.append(f"To practise again: {', '.join(weak)}.")
    for step in done:
        part = interview.walkthrough.step(step)
        lines += [f"## {STEPS[step][0]}", fill(part.prompt), "\n".join(_work(interview, step))]
        if notes := attempt.notes.get(step, "").strip():
            lines += ["Your notes:", _verbatim(notes)]
        lines += _other_notes(interview, step)
        lessons = {
            "A strong answer": part.answer,
            "Trade-off": part.tradeoff,
            "Common mistake": part.mistake,
        }
        lines += [f"**{title}**\n\n{fill(text).strip()}" for title, text in lessons.items() if text]
        if isinstance(part, Discussion) and part.sequence:
            lines.append(f"```mermaid\n{part.sequence.strip()}\n```")
        lines += [f"**{level}.** {fill(text)}" for level, text in getattr(part, "levels", {}).items()]
    return "\n\n".join(lines).replace("\r\n", "\n") + "\n"


def basis(interview: Interview, step: str) -> str:
    """What a step's mark rests on."""
    if isinstance(interview.walkthrough.step(step), Discussion):
        return "your own ticks on the rubric"
    tried = "the simulator" if interview.walkthrough.simulated else "the estimator"
    return {
        "clarify": "the questions that you chose",
        "requirements": "those that you picked",
        "estimate": "the estimator",
        "deep_dives": "your own grades",
    }.get(step, f"your drawing, run by {tried}")


def _row(interview: Interview, step: str) -> str:
    mark = percent(interview.marks[step]) if step in interview.marks else "not marked yet"
    return f"| {STEPS[step][0]} | {mark} | {basis(interview, step)} |"


def _work(interview: Interview, step: str) -> Iterator[str]:
    attempt = interview.attempt
    walkthrough = interview.walkthrough
    fill = interview.truth.fill
    part = walkthrough.step(step)
    if isinstance(part, Discussion):
        for point, why in part.points.items():
            yield _item(point in attempt.covered.get(step, ()), f"**{fill(point)}** {fill(why)}")
    elif isinstance(part, Requirements):
        for text, why in (part.wanted | part.tempting).items():
            is_tempting = text in part.tempting
            is_right = (text in attempt.committed) != is_tempting
            remark = " Tempting, and wrong." if is_tempting else ""
            yield _item(is_right, f"**{fill(text)}**{remark} {fill(why)}")
        yield from (f"- **{fill(text)}** {fill(reply)}" for text, reply in part.slo_questions.items())
    elif isinstance(part, DeepDives):
        for text, dive in part.dives.items():
            notes = attempt.notes.get(note_key(step, text), "None.")
            grade = attempt.grades.get(text, "not graded")
            yield f"### {fill(text)}\n\nYours ({grade}):\n\n{_verbatim(notes)}\n"
            yield from _other_notes(interview, note_key(step, text))
            yield from (f"**{one.capitalize()}.** {fill(getattr(dive, one))}\n" for one in get_args(Grade))
    elif step == "clarify":
        for text, question in walkthrough.clarify.questions.items():
            if question.matters or text in attempt.asked:
                yield _item(text in attempt.asked, f"**{text}** {fill(question.reply)}")
    elif step == "estimate":
        for estimate in interview.estimates:
            line = estimate.line
            guess = estimate.guess
            yours = "none" if guess is None else f"{quantity(guess, line.unit)}, {estimate.verdict}"
            working = f"{line.formula} = {quantity(line.value, line.unit)}"
            yield _item(estimate.mark == 1, f"**{line.title}:** {working}. Yours: {yours}.")
        for name, estimate in zip(walkthrough.estimate.ask, interview.estimates, strict=True):
            for other in interview.guesses_at(name).others:
                yield f"\n{estimate.line.title}: another guess, {OTHER_VERSION}:\n\n{_verbatim(other)}"
    else:
        yield from _design(interview, step)


def _other_notes(interview: Interview, about: str) -> Iterator[str]:
    for other in interview.notes_on(about).others:
        yield f"Another version, {OTHER_VERSION}:\n\n{_verbatim(other)}\n"


def _design(interview: Interview, step: str) -> Iterator[str]:
    task = interview.task(step)
    stored = interview.attempt.designs.get(step)
    yield f"{task.targets}\n"
    for check in (stored and stored.checks) or ():
        yield _item(check.met, f"**{check.title}** {check.result} ({check.target}).")
    for title, diagram in {"Yours": interview.diagram(step), "One that works": task.reference}.items():
        yield f"\n{title}:\n\n```mermaid\n{diagram.mermaid(labels_of(diagram, task.parts))}```\n"
        yield from (f"- {name}: {settings}." for name, settings in task.describe(diagram).items() if settings)


def _item(ticked: bool, text: str) -> str:
    return f"- [{'x' if ticked else ' '}] {' '.join(text.split())}"


def _verbatim(text: str) -> str:
    """In a fence that the text cannot close, so that it is never read as Markdown or HTML."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"

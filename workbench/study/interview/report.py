"""An attempt as a Markdown report. It holds answers only for the steps that the reader has answered."""

import re
import time
from collections.abc import Iterator

from workbench.formatting import percent, quantity
from workbench.study.interview.interview import Interview
from workbench.study.interview.progress import WEAK_BELOW
from workbench.study.interview.walkthrough import STEPS, Discussion


def report(interview: Interview) -> str:
    attempt, fill = interview.attempt, interview.truth.fill
    mode = f"A mock of {attempt.minutes} minutes" if attempt.mode == "mock" else attempt.mode.capitalize()
    done = [step for step in attempt.steps if interview.is_revealed(step)]
    lines = [
        f"# {interview.walkthrough.title}",
        fill(interview.walkthrough.question),
        f"{mode}, {time.strftime('%Y-%m-%d', time.localtime(attempt.started_at))}. {len(done)} of "
        f"{len(attempt.steps)} steps answered. Score: {percent(interview.score if done else None)}.",
        "\n".join(["| Step | Mark | From |", "|---|---|---|", *(_row(interview, step) for step in done)]),
    ]
    if weak := [STEPS[step][0] for step in done if attempt.marks[step] < WEAK_BELOW]:
        lines.append(f"To practise again: {', '.join(weak)}.")
    for step in done:
        part = interview.walkthrough.step(step)
        lines += [f"## {STEPS[step][0]}", fill(part.prompt), "\n".join(_work(interview, step))]
        if notes := attempt.notes.get(step, "").strip():
            lines += ["Your notes:", _verbatim(notes)]
        lessons = {
            "A strong answer": getattr(part, "answer", ""),
            "Trade-off": part.tradeoff,
            "Common mistake": part.mistake,
        }
        lines += [f"**{title}.** {fill(text).strip()}" for title, text in lessons.items() if text]
    return "\n\n".join(lines).replace("\r\n", "\n") + "\n"


def basis(interview: Interview, step: str) -> str:
    """What a step's mark rests on."""
    if isinstance(interview.walkthrough.step(step), Discussion):
        return "your own ticks on the rubric"
    tried = "the simulator" if interview.walkthrough.simulated else "the estimator"
    return {
        "clarify": "the questions that you chose",
        "estimate": "the estimator",
        "architecture": f"your components, and {tried}",
    }.get(step, tried)


def _row(interview: Interview, step: str) -> str:
    return f"| {STEPS[step][0]} | {percent(interview.attempt.marks[step])} | {basis(interview, step)} |"


def _work(interview: Interview, step: str) -> Iterator[str]:
    attempt, walkthrough, fill = interview.attempt, interview.walkthrough, interview.truth.fill
    if isinstance(part := walkthrough.step(step), Discussion):
        for point, why in part.points.items():
            yield _item(point in attempt.covered.get(step, ()), f"**{fill(point)}** {fill(why)}")
    elif step == "clarify":
        for text, question in walkthrough.clarify.questions.items():
            if question.matters or text in attempt.asked:
                yield _item(text in attempt.asked, f"**{text}** {fill(question.reply)}")
    elif step == "estimate":
        for estimate in interview.estimates:
            line, guess = estimate.line, estimate.guess
            yours = "none" if guess is None else f"{quantity(guess, line.unit)}, {estimate.verdict}"
            working = f"{line.formula} = {quantity(line.value, line.unit)}"
            yield _item(estimate.mark == 1, f"**{line.title}:** {working}. Yours: {yours}.")
    else:
        design, task = interview.design(step), interview.task(step)
        yield f"{task.targets}\n"
        for check in design.checks or ():
            yield _item(check.met, f"**{check.title}:** {check.result}, against {check.target}.")
        yield f"- Your settings: {task.describe(design.settings)}."
        yield f"- Reference settings: {task.describe(task.reference)}."
        for name, component in task.components.items() if step == "architecture" else ():
            if component.wanted or name in design.components:
                needless = "" if component.wanted else " Not needed."
                yield _item(
                    component.wanted and name in design.components,
                    f"**{name}.**{needless} {fill(component.why)}",
                )


def _item(ticked: bool, text: str) -> str:
    return f"- [{'x' if ticked else ' '}] {' '.join(text.split())}"


def _verbatim(text: str) -> str:
    """In a fence that the text cannot close, so that it is never read as Markdown or HTML."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"

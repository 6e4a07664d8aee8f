"""Pictures of an interview: what is known, the reader's architecture, and how each step went."""

from collections.abc import Callable, Sequence

from workbench.charts.markup import Html, callout, chip, row, table, tag
from workbench.charts.summary import Figure, tiles
from workbench.core.formatting import NOTHING, counted, percent, quantity
from workbench.course.interview.assessment import Fix, level_of
from workbench.course.interview.design import Task
from workbench.course.interview.estimates import Checked
from workbench.course.interview.interview import WEIGHTS, Interview
from workbench.course.interview.progress import WEAK_BELOW
from workbench.course.interview.report import basis
from workbench.course.interview.trial import Result, Trial
from workbench.course.interview.walkthrough import STEPS, Requirements
from workbench.sim.estimator.sheet import Line


def numbers(interview: Interview, *, with_truth: bool = False, given: Sequence[str] = ()) -> Html:
    """Those that a question could change or a mock could vary, and any that the interviewer gives away.

    In a mock, the assumed ones wait for the estimate, since their names would say what to ask.
    """
    walkthrough = interview.walkthrough
    known = interview.known
    truth = interview.truth
    questions = walkthrough.clarify.questions
    asked = interview.asked
    told = {name for text in asked for name in questions[text].changes}
    askable = [name for question in questions.values() for name in question.changes]
    is_hidden = interview.is_running and interview.attempt.at_step != "estimate"
    listed = told if is_hidden else {*askable, *walkthrough.vary}
    if interview.attempt.at_step == "estimate":  # whose sums need these too
        listed |= {*walkthrough.assumed, *walkthrough.numbers_behind(walkthrough.estimate.ask)}
    rows = []
    for name, spec in known.knobs.specs().items():
        if name in listed:
            if with_truth and known.say(name) != truth.say(name):
                source = f"really {truth.say(name)}"
            elif name in told:
                source = "told"
            else:
                source = "assumed" if name in askable else "given"
            unit = "" if spec.unit == "$" else spec.unit.replace("illions", "illion")
            rows.append(row(spec.title, f"{known.say(name)} {unit}", source, marked=name in told))
    rows += [row(known.line(name).title, known.say(name), "given") for name in given]
    if not rows:
        return tag("div", "The figures that you ask for will be noted here.", class_="wb-quiet")
    return table(["What you know", "", ""], rows)


def estimates(checked: Sequence[Checked]) -> Html:
    rows = [
        row(
            tag("div", one.line.title, tag("div", one.line.formula, class_="wb-quiet")),
            NOTHING if one.guess is None else quantity(one.guess, one.line.unit),
            tag("b", quantity(one.line.value, one.line.unit), class_="wb-whole"),
            one.verdict,
            marked=one.mark < 1,
        )
        for one in checked
    ]
    return table(["What, and its working", "Yours", "Estimator", "Verdict"], rows)


def working(lines: Sequence[Line]) -> Html:
    rows = [row(line.title, line.formula, quantity(line.value, line.unit)) for line in lines]
    return tag("div", table(["What", "Working", "Estimator"], rows), class_="wb-sheet")


def needs(texts: Sequence[str], tried: Trial | None) -> Html:
    """The requirements that a drawing must meet, and after a run whether it does."""
    checks = tried.needs if tried else ()
    signs = {check.title: chip("✓", "good") if check.met else chip("✗", "alarm") for check in checks}
    return tag(
        "div",
        *(tag("div", signs.get(text, chip("?")), tag("span", text)) for text in texts),
        class_="wb-needs",
    )


def results(task: Task, result: Result, mark: float | None = None) -> Html:
    how = "simulated" if task.simulated else "estimated"
    figures = [Figure(c.title, c.result, f"{c.target}; {how}", not c.met) for c in result.checks]
    if figures and mark is not None:
        figures.append(Figure("Mark", percent(mark), "from the targets and requirements", cautious=mark < 1))
    is_met = result.checks and all(check.met for check in result.checks)
    title = "In this run:" if result.checks else "This cannot work."
    return tag(
        "div",
        tiles(figures),
        callout(title, result.problem, "" if is_met else "alarm") if result.problem else None,
        class_="wb-exchange",
    )


def headline(result: Result, mark: float | None) -> Html:
    """For beside the button, as the tiles may be off the screen."""
    parts = [f"{'✓' if check.met else '✗'} {check.title}: {check.result}" for check in result.checks]
    if parts and mark is not None:
        parts.append(f"Mark:\N{NO-BREAK SPACE}{percent(mark)}")
    return tag("strong", " · ".join(parts) or "This cannot work. The reason is below.")


def components(task: Task, fill: Callable[[str], str]) -> Html:
    used = task.describe(task.reference)
    reasons = task.architecture.components
    rows = [
        row(name, settings, fill(reasons[name].why) if name in reasons else "")
        for name, settings in used.items()
    ]
    rows += [
        row(name, "Left out", fill(one.why), marked=True) for name, one in reasons.items() if name not in used
    ]
    return table(["Box", "Settings", "Why"], rows)


def requirements(part: Requirements, fill: Callable[[str], str]) -> Html:
    kinds = {
        "Functional": part.functional,
        "Non-functional": part.non_functional,
        "Tempting, and wrong": part.tempting,
    }
    rows = [
        row(kind, tag("b", fill(text)), fill(point.why))
        for kind, points in kinds.items()
        for text, point in points.items()
    ]
    return table(["Kind", "Requirement", "Why"], rows)


def headline_figures(interview: Interview) -> Html:
    attempt = interview.attempt
    figures = []
    if level := level_of(interview):
        how = "by assumed bars" if attempt.mode == "mock" else "with guidance; take a mock to test it"
        figures.append(Figure("Level", level, how))
    steps = f"over {len(interview.marks)} of {counted(len(attempt.steps), 'step')}"
    figures.append(Figure("Score", percent(interview.score), steps))
    if attempt.mode == "mock" and attempt.ended_at:
        taken = (attempt.ended_at - attempt.started_at) / 60
        figures.append(Figure("Time", counted(round(taken), "minute"), f"of {attempt.minutes}"))
    return tiles(figures)


def fixes(first: Sequence[Fix]) -> Html:
    items = [tag("li", f"{STEPS[fix.step][0]}. ", tag("b", fix.what), " ", fix.why) for fix in first]
    return tag("ol", *items, class_="wb-fixes")


def scorecard(interview: Interview) -> Html:
    attempt = interview.attempt
    marks = interview.marks
    rows = []
    for step in attempt.steps:
        mark = marks.get(step)
        bar = tag("progress", value=f"{mark:.2f}") if mark is not None else "not marked yet"
        weak = mark is not None and mark < WEAK_BELOW
        weight = f"× {WEIGHTS.get(step, 1)}"
        rows.append(row(STEPS[step][0], percent(mark), bar, weight, basis(interview, step), marked=weak))
    return table(["Step", "Mark", "", "Weight", "From"], rows)

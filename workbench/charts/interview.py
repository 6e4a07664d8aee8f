"""Pictures of an interview: what is known, the reader's architecture, and how each step went."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

from workbench.charts.markup import Html, row, table, tag
from workbench.charts.palette import GREY, stage_colour
from workbench.charts.summary import Figure, tiles
from workbench.formatting import NOTHING, percent, quantity
from workbench.study.interview.attempt import Design
from workbench.study.interview.design import Task, Trial
from workbench.study.interview.guesses import Checked
from workbench.study.interview.interview import Interview
from workbench.study.interview.progress import WEAK_BELOW
from workbench.study.interview.report import basis
from workbench.study.interview.walkthrough import STEPS, Layer

_COLOURS = {
    "gateway": "route",
    "pipeline": "retrieve",
    "compute": "generate",
    "storage": "cache",
    "operations": "settle",
}
_MOST_DRAWN = 48


def exchange(question: str, reply: str, *, asked: bool, matters: bool) -> Html:
    remark = "Missed: " if not asked else "" if matters else "Changed nothing: "
    tone = "" if asked and matters else "caution"
    return tag("div", remark, tag("b", question), tag("div", reply), class_=f"wb-callout {tone}")


def numbers(interview: Interview, *, with_truth: bool = False, given: Sequence[str] = ()) -> Html:
    """Those that a question could change or a mock could vary, and any that the interviewer gives away."""
    walkthrough, known, truth = interview.walkthrough, interview.known, interview.truth
    questions, asked = walkthrough.clarify.questions, interview.asked
    told = {name for text in asked for name in questions[text].changes}
    askable = [name for question in questions.values() for name in question.changes]
    rows = []
    for name, spec in known.knobs.specs().items():
        if name in askable or name in walkthrough.vary:
            source = "told" if name in told else "assumed" if name in askable else "given"
            if with_truth and known.say(name) != truth.say(name):
                source = f"really {truth.say(name)}"
            rows.append(row(spec.title, f"{known.say(name)} {spec.unit}", source, marked=name in told))
    rows += [row(known.line(name).title, known.say(name), "given") for name in given]
    return table(["What you know", "", ""], rows)


def estimates(checked: Sequence[Checked]) -> Html:
    rows = [
        row(
            one.line.title,
            NOTHING if one.guess is None else quantity(one.guess, one.line.unit),
            tag("b", quantity(one.line.value, one.line.unit), class_="wb-whole"),
            one.verdict,
            one.line.formula,
            marked=one.mark < 1,
        )
        for one in checked
    ]
    return table(["What", "Yours", "Estimator", "Verdict", "Working"], rows)


def architecture(task: Task, design: Design, *, judged: bool = False) -> Html:
    """The request's way from left to right, over what supports it. Once judged, mistakes are marked."""
    layers = {}
    for layer in get_args(Layer):
        boxes = [
            tag("div", name, class_=_box(picked=name in design.components, wanted=part.wanted, judged=judged))
            for name, part in task.components.items()
            if part.layer == layer and (name in design.components or (judged and part.wanted))
        ]
        fleet = _fleet(task.settings | design.settings, task.regions) if layer == "compute" else None
        style = f"--stage: {stage_colour(_COLOURS[layer])}"
        layers[layer] = tag(
            "div", tag("small", layer.capitalize()), *boxes, fleet, class_="wb-layer", style=style
        )
    users = tag("div", tag("div", "Users", class_="wb-box"), class_="wb-users", style=f"--stage: {GREY}")
    way = [part for name in ("gateway", "pipeline", "compute") for part in (tag("span", "→"), layers[name])]
    below = tag("div", layers["storage"], layers["operations"], class_="wb-below")
    return tag("div", tag("div", users, *way, class_="wb-way"), below, class_="wb-architecture")


def _box(*, picked: bool, wanted: bool, judged: bool) -> str:
    return "wb-box" + ("" if not judged or picked == wanted else " needless" if picked else " missing")


def _fleet(settings: Mapping[str, Any], regions: int) -> Html | None:
    if not (replicas := settings.get("replicas")):
        return None
    shown, small = min(replicas, _MOST_DRAWN), min(settings.get("small_replicas", 0), _MOST_DRAWN)
    groups = ["■" * len(range(region, shown, regions)) for region in range(regions)]
    label = f" {replicas} replica{'s' * (replicas > 1)}" + (f" in {regions} regions" if regions > 1 else "")
    return tag("div", tag("span", " │ ".join(groups), " ", "▪" * small), label, class_="wb-replicas")


def results(task: Task, trials: Mapping[str, Trial], settings: Mapping[str, Any]) -> Html:
    how = "simulated" if task.simulated else "estimated"
    if list(trials) == ["Yours"]:
        return tiles(
            [Figure(c.title, c.result, f"{c.target}; {how}", not c.met) for c in trials["Yours"].checks]
        )
    titles = list(dict.fromkeys(check.title for trial in trials.values() for check in trial.checks))
    rows = []
    for name, trial in trials.items():
        found = {check.title: f"{'✓' if check.met else '✗'} {check.result}" for check in trial.checks}
        used = task.describe(task.reference if name == "Reference" else settings)
        rows.append(
            row(name, used, *(found.get(title, NOTHING) for title in titles), marked=not trial.passed)
        )
    return table([f"Design ({how})", "Settings", *titles], rows)


def components(task: Task, design: Design, fill: Callable[[str], str]) -> Html:
    verdicts = {
        (True, True): "right",
        (False, True): "missing",
        (True, False): "not needed",
        (False, False): "rightly left out",
    }
    rows = [
        row(
            name,
            verdicts[(picked := name in design.components), part.wanted],
            fill(part.why),
            marked=picked != part.wanted,
        )
        for name, part in task.components.items()
    ]
    return table(["Component", "Yours", "Why"], rows)


def scorecard(interview: Interview) -> Html:
    attempt, rows = interview.attempt, []
    for step in attempt.steps:
        mark = attempt.marks.get(step)
        bar = tag("progress", value=f"{mark:.2f}") if mark is not None else "not yet"
        weak = mark is not None and mark < WEAK_BELOW
        rows.append(row(STEPS[step][0], percent(mark), bar, basis(interview, step), marked=weak))
    figures = [
        Figure("Score", percent(interview.score), f"over {len(attempt.marks)} of {len(attempt.steps)} steps")
    ]
    if attempt.mode == "mock" and attempt.ended_at:
        taken = (attempt.ended_at - attempt.started_at) / 60
        figures.append(Figure("Time", f"{taken:.0f} minutes", f"of {attempt.minutes}"))
    return tag("div", tiles(figures), table(["Step", "Mark", "", "From"], rows))

"""Compare two versions in the background, and say what the report shows."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from workbench.core.errors import InvalidInput
from workbench.core.formatting import counted
from workbench.core.knobs import SPECS
from workbench.core.knobset import Moot, notice_knobs
from workbench.core.takeaway import NO_CLEAR_DIFFERENCE, Takeaway
from workbench.evals import Report, evaluate
from workbench.evals.run import EVALUATING
from workbench.evals.suites import SHIPPED, Case
from workbench.experiments.export import as_csv
from workbench.labs import background
from workbench.labs.background import for_tab
from workbench.labs.evaluation.knobs import EvalKnobs
from workbench.labs.prompts.sample import share, stored_prompts

if TYPE_CHECKING:
    from workbench.bench import Workbench

WITH_OWN_CASES = Moot(("suites", "cases"), "every case of your own suite is used instead")
UNSCREENED = EVALUATING.replace(screen_input=False, screen_output=False)
_SAMPLE = "support"
_TEMPLATES = {
    "{{input}} Answer in one short sentence.": "In use",
    "Write a friendly letter to a customer who asked: {{input}}": "Warmer",
    "{{input}} Reply with one short sentence.": "Reworded",
}


def add_sample(bench: "Workbench", tenant: str = "demo") -> None:
    """Three versions of one prompt, unless the tenant has a prompt of that name."""
    registry = bench.prompts(tenant=tenant)
    first, *others = _TEMPLATES
    with contextlib.suppress(InvalidInput):
        registry.create(_SAMPLE, first, use_case="Answers to customers", tags=["evaluation"])
        for base, text in enumerate(others, start=1):
            registry.save(_SAMPLE, text, base=base, note=_TEMPLATES[text])
        share(bench, _SAMPLE, tenant)


def versions_on_offer(bench: "Workbench", tenant: str) -> list[str]:
    stored = stored_prompts(bench, tenant).items()
    prompts = [f"{name}@{version.number}" for name, registry in stored for version in registry.history(name)]
    return [*prompts, *SPECS["model"].choices, *(model.id for model in bench.tuning(tenant=tenant).models())]


def report_marked(done: int, total: int) -> None:
    """An evaluation's progress, for the experiment that it is part of. A stopped one ends here."""
    background.report(f"{done} of {total} answers marked")


@for_tab("Compare", "variables")
def compare_versions(
    bench: "Workbench", knobs: EvalKnobs | None = None, own: Sequence[Case] = (), tenant: str = "demo"
) -> background.Experiment[Report]:
    knobs = knobs or EvalKnobs()
    if own:
        notice_knobs(knobs.ignored(WITH_OWN_CASES))
    return _compare(bench, knobs, own, tenant)


@background.experiment
def _compare(bench: "Workbench", knobs: EvalKnobs, own: Sequence[Case], tenant: str) -> Report:
    """`own` is a reader's suite, which takes the place of the shipped ones."""
    add_sample(bench, tenant)
    asking = EVALUATING if knobs.screens else UNSCREENED
    return evaluate(
        bench,
        knobs.baseline,
        knobs.candidate,
        own or knobs.suites,
        knobs=asking.replace(variables=knobs.variables),
        tenant=tenant,
        progress=report_marked,
    )


def as_set(report: Report, knobs: EvalKnobs) -> Report:
    """The same answers, at another confidence or with fewer cases. No model is asked."""
    seen: Counter[str] = Counter()
    pairs = []
    for pair in report.pairs:
        suite = pair.case.suite
        seen[suite] += 1
        if suite not in SHIPPED or seen[suite] <= knobs.cases:
            pairs.append(pair)
    return replace(report, confidence=knobs.confidence, pairs=tuple(pairs))


def about_report(report: Report) -> Takeaway:
    worse = [one.name for one in report.comparisons if one.verdict == "regression"]
    whole = report.comparisons[-1]
    counts = (
        f"Of {counted(whole.cases, 'case')}, {report.candidate} lost {whole.lost} and gained {whole.gained}."
    )
    points = counted(round(abs(100 * whole.low)), "point")
    if worse:
        risk = f"An equal version would be flagged at most {report.false_alarm_rate:.1%} of the time."
        answer = "a regression"
        verdict = f"The evidence shows a regression ({'; '.join(worse)}). {risk}"
    elif whole.verdict == "improvement":
        answer = "an improvement"
        verdict = f"That is an improvement, of at least {points}."
    else:
        answer = NO_CLEAR_DIFFERENCE
        verdict = (
            f"That is too little evidence to tell them apart: a loss of up to {points} is not ruled out."
        )
    lesson = (
        "Run both versions on the same cases, and count those that changed. Decide on the confidence "
        "interval of the difference, since one score is too noisy to trust."
    )
    is_the_sample = (report.baseline, report.candidate) == (EvalKnobs().baseline, EvalKnobs().candidate)
    return Takeaway(f"{counts} {verdict}", lesson, answer if is_the_sample else None)


def report_csv(report: Report) -> bytes:
    headings = ["suite", "input", "check", "expected"]
    for version in (report.baseline, report.candidate):
        headings += [f"{version} answer", f"{version} passed"]
    rows = []
    for pair in report.pairs:
        case = pair.case
        asked = (case.suite, case.input, case.check, " or ".join(case.expected))
        answered = (pair.baseline.text, pair.baseline.passed, pair.candidate.text, pair.candidate.passed)
        rows.append((*asked, *answered))
    return as_csv(headings, rows)

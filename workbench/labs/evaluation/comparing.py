"""Compare two versions in the background, and say what the report shows."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from workbench.core.errors import InvalidInput
from workbench.core.formatting import counted
from workbench.core.knobs import SPECS
from workbench.core.takeaway import NO_CLEAR_DIFFERENCE, Takeaway
from workbench.evals import Report, evaluate
from workbench.evals.run import EVALUATING, Progress
from workbench.evals.suites import SHIPPED, Case
from workbench.experiments.export import as_csv
from workbench.labs.background import Experiment
from workbench.labs.evaluation.knobs import EvalKnobs
from workbench.labs.prompts.sample import share, stored_prompts

if TYPE_CHECKING:
    from workbench.bench import Workbench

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
    (first, *others) = _TEMPLATES
    with contextlib.suppress(InvalidInput):
        registry.create(_SAMPLE, first, use_case="Answers to customers", tags=["evaluation"])
        for base, text in enumerate(others, start=1):
            registry.save(_SAMPLE, text, base=base, note=_TEMPLATES[text])
        share(bench, _SAMPLE, tenant)


def versions_on_offer(bench: "Workbench", tenant: str) -> list[str]:
    stored = stored_prompts(bench, tenant).items()
    prompts = [f"{name}@{version.number}" for name, registry in stored for version in registry.history(name)]
    return [*prompts, *SPECS["model"].choices, *(model.id for model in bench.tuning(tenant=tenant).models())]


def reporting_to(work: Experiment[Any]) -> Progress:
    return lambda done, total: work.report(f"{done} of {total} answers marked")


class Comparing(Experiment[Report]):
    def __init__(
        self,
        bench: "Workbench",
        knobs: EvalKnobs | None = None,
        own: Sequence[Case] = (),
        tenant: str = "demo",
    ) -> None:
        self._bench = bench
        self._own = own
        self._tenant = tenant
        self.knobs = self._knobs = knobs or EvalKnobs()
        super().__init__()

    def _work(self) -> None:
        knobs = self._knobs
        add_sample(self._bench, self._tenant)
        sides = knobs.baseline, knobs.candidate
        asking = (EVALUATING if knobs.screens else UNSCREENED).replace(variables=knobs.variables)
        suites = self._own or knobs.suites
        self.latest = evaluate(
            self._bench, *sides, suites, knobs=asking, tenant=self._tenant, progress=reporting_to(self)
        )


def as_set(report: Report, knobs: EvalKnobs) -> Report:
    """The same answers, at another confidence or with fewer cases. No model is asked."""
    seen = Counter[str]()
    pairs = []
    for pair in report.pairs:
        seen[pair.case.suite] += 1
        pairs += [pair] if seen[pair.case.suite] <= knobs.cases or pair.case.suite not in SHIPPED else []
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
        "Compare versions on the same cases, pair by pair, and gate a release on an interval, not on a score."
    )
    is_the_sample = (report.baseline, report.candidate) == (EvalKnobs().baseline, EvalKnobs().candidate)
    return Takeaway(f"{counts} {verdict}", lesson, answer if is_the_sample else None)


def report_csv(report: Report) -> bytes:
    sides = [
        f"{side} {what}" for side in (report.baseline, report.candidate) for what in ("answer", "passed")
    ]
    rows = (
        (p.case.suite, p.case.input, p.case.check, " or ".join(p.case.expected),
         p.baseline.text, p.baseline.passed, p.candidate.text, p.candidate.passed)
        for p in report.pairs
    )  # fmt: skip
    return as_csv(["suite", "input", "check", "expected", *sides], rows)

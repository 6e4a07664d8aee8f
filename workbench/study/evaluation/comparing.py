"""Compare two versions in the background, and say what the report shows."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from workbench.errors import InvalidInput
from workbench.evals import Report, evaluate
from workbench.evals.run import EVALUATING, Progress
from workbench.evals.suites import SHIPPED, Case
from workbench.knobs import SPECS
from workbench.study.background import Experiment
from workbench.study.evaluation.knobs import EvalKnobs
from workbench.study.prompts import share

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
    registry, (first, *others) = bench.prompts(tenant=tenant), _TEMPLATES
    with contextlib.suppress(InvalidInput):
        registry.create(_SAMPLE, first, use_case="Answers to customers", tags=["evaluation"])
        for base, text in enumerate(others, start=1):
            registry.save(_SAMPLE, text, base=base, note=_TEMPLATES[text])
        share(bench, _SAMPLE, tenant)


def versions_on_offer(bench: "Workbench", tenant: str) -> list[str]:
    entries = bench.prompts(tenant=tenant).find()
    prompts = [f"{entry.name}@{number}" for entry in entries for number in range(1, entry.latest + 1)]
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
        self._bench, self._own, self._tenant = bench, own, tenant
        self.knobs = self._knobs = knobs or EvalKnobs()
        super().__init__()

    def _work(self) -> None:
        knobs = self._knobs
        add_sample(self._bench, self._tenant)
        sides, asking = (knobs.baseline, knobs.candidate), EVALUATING if knobs.screens else UNSCREENED
        suites = self._own or knobs.suites
        self.latest = evaluate(
            self._bench, *sides, suites, knobs=asking, tenant=self._tenant, progress=reporting_to(self)
        )


def as_set(report: Report, knobs: EvalKnobs) -> Report:
    """The same answers, at another confidence or with fewer cases. No model is asked."""
    seen, pairs = Counter[str](), []
    for pair in report.pairs:
        seen[pair.case.suite] += 1
        pairs += [pair] if seen[pair.case.suite] <= knobs.cases or pair.case.suite not in SHIPPED else []
    return replace(report, confidence=knobs.confidence, pairs=tuple(pairs))


def about_report(report: Report) -> str:
    worse = [one.name for one in report.comparisons if one.verdict == "regression"]
    whole = report.comparisons[-1]
    counts = f"Of {whole.cases} cases, {report.candidate} lost {whole.lost} and gained {whole.gained}."
    if worse:
        risk = f"An equal version would be flagged at most {report.false_alarm_rate:.1%} of the time."
        return f"{counts} The evidence shows a regression ({'; '.join(worse)}). {risk}"
    if whole.verdict == "improvement":
        return f"{counts} That is an improvement, of at least {100 * whole.low:.0f} points."
    return f"{counts} That shows no regression, but cannot rule out a loss of {-100 * whole.low:.0f} points."

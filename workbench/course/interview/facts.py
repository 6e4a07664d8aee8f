"""A question's numbers, and every line that the estimator works out from them."""

import random
import re
from collections.abc import Collection, Mapping
from functools import cached_property, lru_cache
from typing import Any

from pydantic import create_model

from workbench.agents.arithmetic import calculate
from workbench.core.errors import InvalidInput
from workbench.core.formatting import quantity
from workbench.core.knobset import already_told, knob
from workbench.core.resources import DATA
from workbench.course.interview.walkthrough import PLACEHOLDER, Number, Sum, Walkthrough
from workbench.course.simulator import hardware
from workbench.gateway.prices import api_price
from workbench.sim.estimator.diffusion import estimate_images
from workbench.sim.estimator.fleet import estimate_fleet
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.serving import estimate_serving
from workbench.sim.estimator.sheet import Line, Sheet
from workbench.sim.estimator.training import estimate_training
from workbench.sim.estimator.vectors import estimate_index

FACTORS = (0.4, 0.6, 0.75, 1.5, 2, 2.5, 3)
_SHEETS = ("fleet", "replica", "training", "index", "images", "sums")


class Facts:
    """One set of knobs serves every sheet, so no sheet complains of those that are for the others."""

    def __init__(self, knobs: EstimatorKnobs, sums: Mapping[str, Sum] | None = None) -> None:
        self.knobs = knobs
        self._sums = sums or {}

    def replace(self, **changes: Any) -> "Facts":
        return Facts(self.knobs.replace(**changes), self._sums)

    def scaled(self, factors: Mapping[str, float]) -> "Facts":
        """To two significant figures, as an interviewer would give them, and within each knob's range."""
        changes = {}
        for name, factor in factors.items():
            spec = self.knobs.specs()[name]
            value = float(f"{getattr(self.knobs, name) * factor:.2g}")
            changes[name] = type(spec.default)(min(spec.high or value, max(spec.low or 0, value)))
        return self.replace(**changes)

    def line(self, name: str) -> Line:
        """A name is a sheet and one of its lines, such as "fleet.replicas"."""
        title, _, key = name.partition(".")
        if title not in _SHEETS:
            raise InvalidInput(f"{name!r} must begin with one of {', '.join(_SHEETS)}, then a dot.")
        sheet: Sheet = getattr(self, title)
        if key not in sheet.lines:
            raise InvalidInput(
                sheet.problem or f"The {title} sheet has no line {key!r}. It has {', '.join(sheet.lines)}."
            )
        return sheet.lines[key]

    def say(self, name: str) -> str:
        if name not in self.knobs.specs():
            line = self.line(name)
            return quantity(line.value, line.unit)
        value = getattr(self.knobs, name)
        if isinstance(value, str):
            return value
        is_share = isinstance(value, float) and self.knobs.specs()[name].high in (0.99, 1)
        if is_share:
            return quantity(100 * value, "%")
        return quantity(value, "$" if self.knobs.specs()[name].unit == "$" else "")

    def fill(self, text: str) -> str:
        """Put figures in place of {users} and {fleet.replicas}. Other braces, as in code, are left alone."""

        def figure(found: re.Match[str]) -> str:
            return self.say(found[1]) if "." in found[1] or found[1] in self.knobs.specs() else found[0]

        return PLACEHOLDER.sub(figure, text)

    @cached_property
    @already_told()
    def fleet(self) -> Sheet:
        replica = self.knobs.deployment(hardware())
        price = api_price(DATA, self.knobs.api_tier, replica.shape.parameters)
        return estimate_fleet(self.knobs, replica, price)

    @cached_property
    @already_told()
    def replica(self) -> Sheet:
        return estimate_serving(self.knobs, self.knobs.deployment(hardware()))

    @cached_property
    @already_told()
    def training(self) -> Sheet:
        presets = hardware()
        return estimate_training(self.knobs, presets.model(self.knobs.model), presets.gpu(self.knobs.gpu))

    @cached_property
    @already_told()
    def index(self) -> Sheet:
        return estimate_index(self.knobs)

    @cached_property
    @already_told()
    def images(self) -> Sheet:
        return estimate_images(self.knobs, hardware().gpu(self.knobs.gpu))

    @cached_property
    def sums(self) -> Sheet:
        """The walkthrough's own lines. Each may use the knobs, the other sheets and the sums above it."""
        sheet = Sheet()
        for key, one in self._sums.items():
            above = Facts(self.knobs, self._sums)
            above.sums = sheet
            working = above.fill(one.formula).replace("*", "×").replace(" / ", " ÷ ")
            value = float(calculate(above._with_exact_figures(one.formula)))
            is_daily = one.title.lower().endswith("per day")
            counts_gpus = one.title.startswith("GPUs")
            sheet.add(key, one.title, working, value, one.unit, is_daily=is_daily, counts_gpus=counts_gpus)
        return sheet

    def _with_exact_figures(self, formula: str) -> str:
        def figure(found: re.Match[str]) -> str:
            name = found[1]
            return str(getattr(self.knobs, name) if name in self.knobs.specs() else self.line(name).value)

        return PLACEHOLDER.sub(figure, formula)


def knobs_with(numbers: Mapping[str, Number]) -> type[EstimatorKnobs]:
    """The estimator's knobs and a question's own numbers as one set, so that nothing need tell them apart."""
    # The cache is told which are whole, since it would take 1 and 1.0 for the same number.
    return _knob_set(tuple((name, number, isinstance(number.value, int)) for name, number in numbers.items()))


@lru_cache(maxsize=512)
def _knob_set(numbers: tuple[tuple[str, Number, bool], ...]) -> type[EstimatorKnobs]:
    fields: dict[str, Any] = {}
    for name, number, is_whole in numbers:
        if name in EstimatorKnobs.specs() or hasattr(EstimatorKnobs, name) or name.startswith("_"):
            raise InvalidInput(f"the estimator already uses the name {name!r}. Choose another.")
        kind = int if is_whole else float
        limits = {"ge": kind(number.low), "le": kind(number.high)}
        fields[name] = kind, knob(number.value, "own", number.title, number.help, number.unit, **limits)
    return create_model("OwnKnobs", __base__=EstimatorKnobs, **fields) if fields else EstimatorKnobs


def facts_after(walkthrough: Walkthrough, asked: Collection[str] | None = None, seed: int = 0) -> Facts:
    """What is known once some questions are answered, or all. A seed other than 0 varies the numbers."""
    kind = knobs_with(walkthrough.numbers)
    values: dict[str, Any] = dict(kind(**walkthrough.assumed))
    for text, question in walkthrough.clarify.questions.items():
        if asked is None or text in asked:
            values |= question.changes
    factors = {name: random.Random(f"{seed} {name}").choice(FACTORS) for name in walkthrough.vary if seed}
    return Facts(kind(**values), walkthrough.estimate.sums).scaled(factors)

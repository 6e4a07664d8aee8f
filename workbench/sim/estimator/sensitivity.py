"""Which assumption moves an estimate most: each is halved and doubled, while the others stay as they are."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from workbench.core.errors import InvalidInput
from workbench.core.knobset import already_told
from workbench.gateway.prices import Price
from workbench.sim.estimator.fleet import estimate_fleet
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.roofline import Deployment

_ASSUMPTIONS = (
    "users",
    "requests_each",
    "input",
    "output",
    "peak_share",
    "cache_rate",
    "prefix_hit_rate",
    "batch",
    "utilisation",
)


class Outcome(NamedTuple):
    value: float | None  # None if this replica cannot serve it at any batch
    note: str = ""  # what else had to change, or why the assumption could not go all the way


@dataclass(frozen=True)
class Swing:
    assumption: str
    halved: Outcome
    doubled: Outcome


@already_told()
def sensitivity(knobs: EstimatorKnobs, replica: Deployment, price: Price, line: str) -> list[Swing]:
    """One line with each assumption halved and doubled, as far as is possible. The widest swing is first."""
    base = estimate_fleet(knobs, replica, price)[line]

    def outcome(name: str, factor: float) -> Outcome:
        try:
            changed, note = _scaled(knobs, replica, name, factor)
        except InvalidInput as error:
            return Outcome(None, str(error))
        return Outcome(estimate_fleet(changed, replica, price)[line], note)

    def width(swing: Swing) -> float:
        if swing.halved.value is None or swing.doubled.value is None:
            return math.inf  # nothing matters more than an assumption that breaks the design
        values = (base, swing.halved.value, swing.doubled.value)
        return max(values) - min(values)

    swings = [Swing(knobs.specs()[name].title, outcome(name, 0.5), outcome(name, 2)) for name in _ASSUMPTIONS]
    return sorted(swings, key=width, reverse=True)


def _scaled(
    knobs: EstimatorKnobs, replica: Deployment, name: str, factor: float
) -> tuple[EstimatorKnobs, str]:
    """Longer requests leave room for fewer, so the batch shrinks to fit, as it would in a real engine."""
    spec = knobs.specs()[name]
    usual = getattr(knobs, name)
    if name == "batch" and not usual:  # which stands for the largest
        usual = replica.largest_batch(knobs.input + knobs.output)
    if not usual:
        return knobs, "set to 0"

    note = ""
    value = usual * factor
    lowest = 1 if isinstance(usual, int) else spec.low or 0
    if not lowest <= value <= (spec.high or math.inf):
        value = min(spec.high or math.inf, max(lowest, value))
        note = f"stops at {value:,}"
    changed = knobs.replace(**{name: type(usual)(value)})

    length = changed.input + changed.output
    if length > replica.max_context:
        raise InvalidInput("cannot work, as it is too long")
    largest = replica.largest_batch(length)
    if not largest:
        raise InvalidInput("cannot work, as no request fits")
    if changed.batch > largest:
        return changed.replace(batch=largest), f"only {largest:,} fit in a batch"
    return changed, note

"""What to change when the simulator does not confirm a plan.

A rule such as "lower the utilisation" can triple the bill and cure nothing. So no rule is trusted. Each
change that might help is planned afresh, the new plans are simulated from the cheapest, and the advice is the
first that is confirmed. A looser target is offered only if no plan meets the one that was asked for.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from workbench.core.formatting import counted, dollars, percent
from workbench.sim.cluster.simulation import Progress
from workbench.sim.planner.confirmation import Confirmation, confirm
from workbench.sim.planner.knobs import PlannerKnobs
from workbench.sim.planner.plans import Plan
from workbench.sim.planner.search import Search

Changes = dict[str, Any]

_MARGINS = (0.1, 0.2, 0.35, 0.5)  # each on top of the plan's own
_UTILISATIONS = (0.85, 0.7, 0.5)  # as shares of the plan's own


@dataclass(frozen=True)
class Advice:
    """Without a plan, nothing that was tried was confirmed."""

    tried: int
    changes: Changes
    plan: Plan | None = None
    confirmation: Confirmation | None = None

    def __str__(self) -> str:
        if not (self.plan and self.confirmation):
            return f"The simulator tried {counted(self.tried, 'other plan')}, and confirmed none."
        return (
            f"With {self.plan.knobs.describe(list(self.changes))}, the plan is {self.plan}, for "
            f"{dollars(self.plan.dollars_per_hour)} per hour. The simulator confirmed that one: "
            f"{percent(self.confirmation.attainment)} of requests met both targets."
        )


def advise(search: Search, missed: Confirmation, progress: Progress = lambda share: None) -> Advice:
    """`missed` is what the simulator made of `search.best`."""
    tried = 0
    for options in (_same_targets(search.knobs), _looser_targets(search.knobs, missed)):
        for changes, plan in _cheapest_first(search, options, progress):
            tried += 1
            confirmation = confirm(plan, progress=progress)
            if confirmation.confirmed:
                return Advice(tried, changes, plan, confirmation)
    return Advice(tried, {})


def _same_targets(knobs: PlannerKnobs) -> Iterator[Changes]:
    margins = [round(knobs.margin + more, 2) for more in _MARGINS]
    utilisations = [round(knobs.utilisation * share, 2) for share in _UTILISATIONS]
    for utilisation in utilisations:
        yield _allowed(knobs, utilisation=utilisation)
    for margin in margins:
        yield _allowed(knobs, margin=margin)
    yield _allowed(knobs, utilisation=utilisations[1], margin=margins[1])
    if knobs.pools == "either":
        yield {"pools": "split"}
        yield {"pools": "one"}
    else:
        yield {"pools": "either"}


def _looser_targets(knobs: PlannerKnobs, missed: Confirmation) -> Iterator[Changes]:
    """A looser target alone would only buy a slower fleet, so part of it is kept as a margin."""
    for slack in (1.25, 2):
        ttft_s = slack * max(knobs.slo_ttft_s, missed.ttft_p90_s or 0)
        tpot_ms = slack * max(knobs.slo_tpot_ms, 1000 * (missed.tpot_p90_s or 0))
        margin = round(1 - 1 / slack, 2)
        yield _allowed(knobs, slo_ttft_s=round(ttft_s, 2), slo_tpot_ms=math.ceil(tpot_ms), margin=margin)


def _allowed(knobs: PlannerKnobs, **numbers: float) -> Changes:
    nearest = knobs.nearest(**numbers)
    return {name: getattr(nearest, name) for name in numbers}


def _cheapest_first(
    search: Search, options: Iterable[Changes], progress: Progress
) -> list[tuple[Changes, Plan]]:
    """Each option's plan, leaving out those that are the same fleet held to the same targets."""
    seen = {_identity(search.best)}
    found = []
    for changes in options:
        progress(0)
        plans = search.again(**changes).plans
        if plans and _identity(plans[0]) not in seen:
            seen.add(_identity(plans[0]))
            found.append((changes, plans[0]))
    return sorted(found, key=lambda option: option[1].dollars_per_hour)


def _identity(plan: Plan) -> tuple[str, float, int]:
    return str(plan), plan.knobs.slo_ttft_s, plan.knobs.slo_tpot_ms

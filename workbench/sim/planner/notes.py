"""Why a knob that was turned may have left the plan as it was."""

from collections.abc import Iterator

from workbench.core.formatting import duration
from workbench.sim.planner.knobs import PlannerKnobs
from workbench.sim.planner.plans import Plan
from workbench.sim.planner.search import Search

_SIZING = {"slo_ttft_s": -1, "slo_tpot_ms": -1, "margin": 1, "utilisation": -1}  # the way that asks for more


def slack_knobs(search: Search) -> dict[str, str]:
    """A sentence for each knob that is not at its default, and that does not hold the cheapest plan back."""
    specs = PlannerKnobs.specs()
    known = dict(_slack(search.best))
    sentences = {}
    for name in search.knobs.differences(PlannerKnobs()):
        title = specs[name].title
        default = specs[name].default
        # A plan can have room to spare on a tight target that has still ruled out a cheaper plan.
        is_tighter = name in _SIZING and _SIZING[name] * (getattr(search.knobs, name) - default) > 0
        if name in known and not is_tighter:
            sentences[name] = f"“{title}” does not limit this plan: {known[name]}."
        elif name in _SIZING and _is_the_same_fleet(search, search.again(**{name: default})):
            why = known.get(name, "replicas come whole")
            sentences[name] = f"“{title}” at its default would give the same fleet: {why}."
    return sentences


def _is_the_same_fleet(search: Search, other: Search) -> bool:
    return bool(other.plans) and str(other.best) == str(search.best)


def _slack(plan: Plan) -> Iterator[tuple[str, str]]:
    limits = {pool.limit for pool in plan.pools}
    if "the TTFT target" not in limits:
        yield "slo_ttft_s", f"its first token takes {duration(plan.ttft_s)}"
    if "the TPOT target" not in limits:
        yield "slo_tpot_ms", f"each of its later tokens takes {duration(plan.tpot_s)}"
    if not limits & {"the TTFT target", "the TPOT target"}:
        yield "margin", f"its limit is {plan.limit}, and not a target"
    if plan.decode.limit == "the smallest replica":
        yield "utilisation", "even one replica has room to spare"

    least = plan.knobs.least_precision
    if least == "fp4" and "fp4" not in plan.precision:
        yield "least_precision", f"no plan in fp4 is cheaper than this one in {plan.precision}"
    if least == "bf16" and plan.precision not in ("bf16", "fp16"):
        yield "least_precision", f"the checkpoint itself is in {plan.precision}, which is always allowed"

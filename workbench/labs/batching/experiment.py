"""Start a race between batching policies."""

from collections.abc import Collection, Iterator, Sequence
from contextvars import Context, copy_context
from typing import TYPE_CHECKING

from workbench.core.knobset import notice_knobs
from workbench.core.notices import notice
from workbench.experiments.in_worker import worker_results
from workbench.labs.background import Experiment, experiment, for_tab, is_wanted
from workbench.labs.batching.knobs import BatchingKnobs
from workbench.labs.batching.results import Race
from workbench.labs.batching.unused import moot_with_a_trace, moved_in_vain
from workbench.labs.batching.workload import Planned, plan_trace, usable
from workbench.sim.cluster.traces import TraceSource, load_trace
from workbench.sim.cluster.workloads import Arrival

if TYPE_CHECKING:
    from workbench.bench import Workbench

_RACE = "labs.batching.race:race"


@for_tab("Policies")
def race(
    bench: "Workbench", knobs: BatchingKnobs | None = None, trace: "TraceSource | None" = None
) -> Experiment[Race]:
    """`trace` is a path or a DataFrame of arrivals, which take the place of the seeded ones."""
    knobs = knobs or BatchingKnobs()
    plan = None if trace is None else _plan(trace, knobs)
    return _race_and_tell(bench, knobs, plan, copy_context())


@experiment
def race_for_a_page(
    bench: "Workbench",
    knobs: BatchingKnobs,
    trace: Sequence[Arrival] | None = None,
    chosen: Collection[str] = (),
) -> Iterator[Race]:
    """It gives no warnings, since a page says for itself which knobs had no effect."""
    plan = None if trace is None else plan_trace(trace, knobs, chosen)
    yield from worker_results(bench, _RACE, knobs, plan)


def _plan(trace: "TraceSource", knobs: BatchingKnobs) -> list[Planned]:
    arrivals = usable(load_trace(trace))
    chosen = knobs.model_fields_set
    for rule in moot_with_a_trace(arrivals, knobs):
        notice_knobs({name: rule.why for name in rule.names if name in chosen})
    plan = plan_trace(arrivals, knobs, chosen)
    if len(plan) < len(arrivals) and "requests" not in chosen:
        notice(f"The first {len(plan)} of {len(arrivals):,} requests are raced. Set requests to take more.")
    return plan


@experiment
def _race_and_tell(
    bench: "Workbench", knobs: BatchingKnobs, plan: list[Planned] | None, caller: Context
) -> Iterator[Race]:
    """Only the whole race shows which limits were never reached. Its thread keeps quiet about knobs, so the
    notice is given in the caller's context."""
    result = None
    for result in worker_results(bench, _RACE, knobs, plan):
        yield result
    if result and is_wanted():
        caller.run(notice_knobs, moved_in_vain(result, BatchingKnobs()))

"""Your own server in a plan. Its model and its slots are as measured, so the only choice is how many."""

import math
from collections.abc import Iterator

from workbench.core.errors import InvalidInput
from workbench.core.formatting import duration
from workbench.core.knobset import Moot
from workbench.sim.measured import NO_SERVER, MeasuredServer, is_my_server
from workbench.sim.planner.knobs import PlannerKnobs
from workbench.sim.planner.lengths import answer_lengths
from workbench.sim.planner.steady import Steady, mixing, queue_wait

_FULLEST = 0.99  # at 1, a queue never stops growing


def considered(knobs: PlannerKnobs, server: MeasuredServer | None) -> MeasuredServer | None:
    is_named = any(map(is_my_server, knobs.gpu_types))
    if is_named and not server:
        raise InvalidInput(NO_SERVER)
    return server if is_named or not knobs.gpu_types else None


def is_alone(knobs: PlannerKnobs) -> bool:
    return bool(knobs.gpu_types) and all(map(is_my_server, knobs.gpu_types))


def moot_for_a_server(knobs: PlannerKnobs) -> Iterator[Moot]:
    if is_alone(knobs):
        yield Moot(["model", "least_precision"], "my server runs the model that it was measured with")


def serving(server: MeasuredServer, knobs: PlannerKnobs, batch: int) -> Steady:
    """As on a GPU, but a first token also waits for the network, and for one of what may be few slots."""
    state = mixing(server, knobs, batch)
    busy = min(_FULLEST, knobs.utilisation * batch / server.slots)
    unevenness = answer_lengths(knobs, server.max_context).unevenness
    # The slots share one queue. That wait is shorter than behind a balancer, by the root of their number.
    holding_s = knobs.output * state.tpot_s / math.sqrt(server.slots)
    slot_s = queue_wait(holding_s, unevenness, busy, server.slots).late_s
    return state._replace(ttft_s=state.ttft_s + slot_s + server.times.request)


def why_not(server: MeasuredServer, knobs: PlannerKnobs) -> str:
    if knobs.pools == "split":
        return (
            "My server cannot be split into two pools, since a load test does not show its KV cache's size."
        )
    if not server.largest_batch(knobs.input + knobs.output):
        return f"My server was measured on at most {server.longest:,} tokens, and these are far longer."
    quickest = serving(server, knobs, 1)
    return (
        f"No plan for my server meets the targets. With just one stream on each, TTFT is "
        f"{duration(quickest.ttft_s)} and TPOT {duration(quickest.tpot_s)}."
    )

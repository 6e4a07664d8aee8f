"""Traffic that loads a fleet to a chosen share of its capacity.

Designs can be compared across workloads only at equal load, and not at an equal rate: a reasoning request
costs many times what a chat request does. So the rate comes from the roofline. A replica serves a full
batch in `batch_s` seconds, which makes the fleet's capacity replicas * batch / batch_s requests per second.
"""

import math
from statistics import fmean
from typing import NamedTuple

from workbench.core.errors import InvalidInput
from workbench.engine.work import Work
from workbench.labs.frontier.knobs import WORKLOADS, FrontierKnobs, Workload
from workbench.sim.cluster.workloads import Arrival, make_traffic
from workbench.sim.hardware import Hardware
from workbench.sim.machine import batch_s

MOST_REQUESTS = 1_400
_FEWEST_REQUESTS = 500
_LIFETIMES = 3  # of a request. A fleet that starts empty takes a few of them to reach its steady state.


class Offered(NamedTuple):
    workload: Workload
    traffic: list[Arrival]
    gpu_s: float  # of one request, in a full batch
    prefill_share: float  # of that


def offer(
    fleet: FrontierKnobs,
    hardware: Hardware,
    workload: Workload,
    load: float,
    most_requests: int = MOST_REQUESTS,
    **changes: float,
) -> Offered:
    """Traffic at this share of the fleet's capacity, for long enough that the fleet fills."""
    knobs = fleet.fleet(**WORKLOADS[workload] | changes)
    replica = knobs.deployment(hardware)

    # The mean request. In a conversation, all but its newest turn and the last answer is already cached.
    sample = make_traffic(knobs.replace(rate=30, minutes=1))
    input = fmean(request.input for request in sample)
    reused = input - knobs.input - knobs.output if knobs.turns > 1 else 0

    # The capacity.
    batch = min(knobs.max_batch_size, replica.largest_batch(int(input + knobs.output)))
    if not batch:
        raise InvalidInput("One request's KV cache does not fit beside the weights. Add GPUs to a replica.")
    whole_s = batch_s(replica, batch, input, knobs.output, reused)
    prefill_s = replica.step_s(Work.prefill(batch, input, reused))

    # The arrivals.
    rate = min(10_000, max(0.01, load * knobs.replicas * batch / whole_s))
    filling_s = (_LIFETIMES + knobs.turns // 2) * load * whole_s + knobs.turns * knobs.tool_s / 2
    length_s = min(most_requests, max(_FEWEST_REQUESTS, rate * filling_s)) / rate
    arrivals = make_traffic(knobs.replace(rate=rate, minutes=min(1_440, math.ceil(length_s / 60))))
    traffic = [arrival for arrival in arrivals if arrival.at < length_s]
    return Offered(workload, traffic, whole_s / batch * knobs.gpus, prefill_s / whole_s)

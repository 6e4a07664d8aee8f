"""Try every GPU, precision, parallelism and replica size, with one pool and with two.

More requests in a step make each cheaper and each slower. So for every kind of replica, the search finds
the largest batch that still meets the targets, and buys as many replicas as the traffic then needs:

    replicas = request rate / (utilisation * the rate that one replica finishes at that batch), rounded up

Latency only grows with the batch, so a binary search finds that batch. What stops it from growing further is
the limit that binds: the TPOT target, the TTFT target, or KV memory. That is the thing to relax, or to buy
more of, for a cheaper fleet.

The search also samples smaller and larger batches. The plans that no other beats in both cost and speed are
the Pareto frontier, which shows what each step up in speed costs.
"""

import bisect
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from workbench.core.errors import InvalidInput
from workbench.core.formatting import dollars, duration
from workbench.core.knobset import Moot, already_told
from workbench.settings import Settings
from workbench.sim.hardware import Gpu, Hardware, current_hardware
from workbench.sim.measured import MY_SERVER, MeasuredServer, is_my_server
from workbench.sim.placement import Parallelism
from workbench.sim.planner import own_server
from workbench.sim.planner.knobs import PlannerKnobs
from workbench.sim.planner.lengths import new_tokens, prompt_lengths
from workbench.sim.planner.plans import Limit, Plan, Pool, replicas_for, transfer_s
from workbench.sim.planner.steady import (
    CHUNK_TOKENS,
    Steady,
    decoding,
    held_tokens,
    long_prefill_s,
    mixing,
    prefilling,
)
from workbench.sim.precision import Precision
from workbench.sim.roofline import Deployment
from workbench.sim.shape import Shape

_REPLICA_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
_WIDEST_TENSOR = 16  # two machines. Beyond that, nobody runs an all-reduce for every layer.
_BUSY_SHARES = (0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2, 0.1)
_BATCH_STEP = 1.3  # between the frontier's samples
_MOST_STREAMS_A_GPU = 1_024  # beyond this, a server's own scheduler cannot keep up


@dataclass(frozen=True)
class Search:
    knobs: PlannerKnobs
    plans: list[Plan]  # for each kind of replica, its cheapest that meets both targets; the cheapest first
    samples: list[Plan]  # all that meet the TTFT target, at any speed
    hardware: Hardware
    problem: str = ""
    server: MeasuredServer | None = None  # the user's own, if it was considered

    @property
    def best(self) -> Plan:
        if not self.plans:
            raise InvalidInput(self.problem)
        return self.plans[0]

    @property
    def frontier(self) -> list[Plan]:
        return frontier_of(self.samples)

    @functools.cached_property
    def twice_as_fast(self) -> "Search":
        """The very search that halving the TPOT target would give. The frontier only samples that speed."""
        halved = max(1, self.knobs.slo_tpot_ms // 2)
        return self.again(slo_tpot_ms=halved)

    def again(self, **changes: Any) -> "Search":
        with already_told():
            return plan_deployment(self.knobs.replace(**changes), self.hardware, self.server)

    @property
    def about_my_server(self) -> list[str]:
        """Its best plan, be it the cheapest or not, and how far that can be trusted."""
        if not self.server:
            return []
        knobs = self.knobs
        plan = next((plan for plan in self.plans if plan.server), None)
        if plan:
            said = [f"{plan} meets the targets, for an assumed {dollars(plan.dollars_per_hour)} per hour."]
        else:
            said = [own_server.why_not(self.server, knobs)]
        if not own_server.is_alone(knobs):
            measured = self.server.model or "its own model"
            said.append(f"It runs {measured}, and the GPUs are planned for {knobs.model}.")
        return said + self.server.outside(knobs.input, knobs.output, plan.decode.steady.batch if plan else 1)


def frontier_of(plans: Iterable[Plan]) -> list[Plan]:
    """Those for which every faster plan costs more, from the cheapest."""
    kept: list[Plan] = []
    for plan in sorted(plans, key=_cheap_then_fast):
        if not kept or plan.tpot_s < kept[-1].tpot_s:
            kept.append(plan)
    return kept


def plan_deployment(
    knobs: PlannerKnobs | None = None, hardware: Hardware | None = None, server: MeasuredServer | None = None
) -> Search:
    knobs = knobs or PlannerKnobs()
    hardware = hardware or current_hardware(Settings().home)
    knobs.notice_ignored(*moot_on(hardware, knobs))
    server = own_server.considered(knobs, server)
    fitting: list[Deployment] = []
    sizings: list[_Sizing] = []
    for name, replicas in _kinds_of_replica(knobs, hardware):
        fitting += replicas
        sizings += _sizings(knobs, name, replicas)
    if server and knobs.pools != "split" and server.largest_batch(knobs.input + knobs.output):
        sizings.append(_Sizing(knobs, MY_SERVER, server, None))

    samples = [plan for sizing in sizings for plan in sizing.samples()]
    plans = [plan for sizing in sizings if (plan := sizing.cheapest())]
    problem = ""
    if not plans:
        is_alone = own_server.is_alone(knobs)
        problem = (
            own_server.why_not(server, knobs) if server and is_alone else _why_not(knobs, samples, fitting)
        )
    return Search(knobs, sorted(plans, key=_cheap_then_fast), samples + plans, hardware, problem, server)


def _kinds_of_replica(knobs: PlannerKnobs, hardware: Hardware) -> Iterator[tuple[str, list[Deployment]]]:
    """For each GPU and precision, the GPU's name and the replicas that fit."""
    if own_server.is_alone(knobs):
        return
    shape = hardware.model(knobs.model)
    length = knobs.input + knobs.output
    if length > shape.max_position_embeddings:
        raise InvalidInput(
            f"A request has {length:,} tokens, and the model reads {shape.max_position_embeddings:,}."
        )
    longest = prompt_lengths(knobs, shape.max_position_embeddings).longest + knobs.output
    for name in dict.fromkeys(knobs.gpu_types or hardware.gpus):
        if not is_my_server(name):
            gpu = hardware.gpu(name)
            for precision in _precisions(knobs, gpu):
                yield name, list(_replicas(shape, gpu, precision, max(length, longest)))


def moot_on(hardware: Hardware, knobs: PlannerKnobs) -> Iterator[Moot]:
    yield from own_server.moot_for_a_server(knobs)
    names = [name.strip().lower() for name in knobs.gpu_types]
    gpus = [gpu for name, gpu in hardware.gpus.items() if name.lower() in names or not names]
    if not any(gpu.fp8_teraflops or gpu.fp4_teraflops for gpu in gpus):
        yield Moot(["least_precision"], "none of these GPUs computes in fp8 or fp4")
    elif knobs.least_precision == "fp4" and not any(gpu.fp4_teraflops for gpu in gpus):
        yield Moot(["least_precision"], "none of these GPUs computes in fp4")


class _Sizing:
    """One kind of replica, with the pool that reads its prompts if it does not."""

    def __init__(
        self, knobs: PlannerKnobs, gpu: str, replica: Deployment | MeasuredServer, prefill: Pool | None
    ) -> None:
        self._knobs = knobs
        self._gpu = gpu
        self._replica = replica
        self._prefill = prefill
        state: Callable[..., Steady] = decoding if prefill else mixing
        self._when_full: Limit = "KV memory"
        if isinstance(replica, MeasuredServer):
            state = own_server.serving
            self._when_full = "its slots"
        self._at = functools.cache(functools.partial(state, replica, knobs))
        fitting = max(1, replica.largest_batch(held_tokens(replica, knobs)))
        self._largest = min(fitting, _MOST_STREAMS_A_GPU * replica.gpus)

    def samples(self) -> Iterator[Plan]:
        """Plans at rising batch sizes, until the TTFT is missed or a larger batch could save nothing."""
        count = math.ceil(math.log(self._largest, _BATCH_STEP))
        batches = {min(self._largest, round(_BATCH_STEP**power)) for power in range(count + 1)}
        for batch in sorted(batches):
            plan = self._plan(batch)
            if plan.ttft_s > self._knobs.allowed_ttft_s:
                return
            yield plan
            if plan.decode.replicas == 1:
                return

    def cheapest(self) -> Plan | None:
        batches = range(1, self._largest + 1)

        # The largest batch that meets both targets needs the fewest replicas.
        most = bisect.bisect(batches, False, key=lambda batch: self._missed(batch) is not None)
        if not most:
            return None
        replicas = replicas_for(self._knobs, self._at(most))

        # Replicas come whole, so they run at a smaller batch than the most that they could.
        def keeps_up(batch: int) -> bool:
            return replicas_for(self._knobs, self._at(batch)) <= replicas

        least = 1 + bisect.bisect_left(batches, True, hi=most, key=keeps_up)

        limit = self._when_full
        if replicas == 1 and self._at(least).rate < self._at(most).rate / 2:
            limit = "the smallest replica"
        elif most < self._largest:
            limit = self._missed(most + 1) or limit
        return self._plan(least, limit)

    def _missed(self, batch: int) -> Limit | None:
        plan = self._plan(batch)
        if plan.tpot_s > self._knobs.allowed_tpot_s:
            return "the TPOT target"
        if plan.ttft_s > self._knobs.allowed_ttft_s:
            return "the TTFT target"
        return None

    def _plan(self, batch: int, limit: Limit | None = None) -> Plan:
        role: Literal["decode", "mixed"] = "decode" if self._prefill else "mixed"
        pool = Pool(role, self._replica, replicas_for(self._knobs, self._at(batch)), self._at(batch), limit)
        return Plan(self._knobs, self._gpu, pool, self._prefill)


def _sizings(knobs: PlannerKnobs, gpu: str, replicas: list[Deployment]) -> Iterator[_Sizing]:
    if knobs.pools != "split":
        for replica in replicas:
            yield _Sizing(knobs, gpu, replica, None)
    if knobs.pools != "one":
        readers = [pool for replica in replicas for pool in _prefill_pools(knobs, replica)]
        readers.sort(key=lambda pool: (pool.gpus, pool.steady.ttft_s))
        for replica in replicas:
            if reader := _first_in_time(knobs, readers, replica):
                yield _Sizing(knobs, gpu, replica, reader)


def _first_in_time(knobs: PlannerKnobs, readers: list[Pool], decoder: Deployment) -> Pool | None:
    """The first token also waits for the transfer, and for up to two decode steps."""
    left_s = knobs.allowed_ttft_s - min(knobs.allowed_ttft_s / 2, 2 * knobs.allowed_tpot_s)
    for pool in readers:
        ports = min(pool.replica.gpus, decoder.gpus)
        if pool.steady.ttft_s + transfer_s(knobs, pool.replica, ports) <= left_s:
            return pool
    return None


def _prefill_pools(knobs: PlannerKnobs, replica: Deployment) -> Iterator[Pool]:
    """Batching prompts pays until each GPU that attends has a full chunk."""
    filling = replica.attention_copies * max(1, CHUNK_TOKENS // new_tokens(knobs))
    most = min(filling, replica.largest_batch(knobs.input + 1))
    for batch in sorted({min(most, 2**power) for power in range(most.bit_length() + 1)}):
        for busy in _BUSY_SHARES:
            state = prefilling(replica, knobs, batch, busy)
            if state.ttft_s <= knobs.allowed_ttft_s:
                limit: Limit = "prefill arithmetic" if busy >= 0.85 else "the TTFT target"
                yield Pool("prefill", replica, replicas_for(knobs, state), state, limit)


def _precisions(knobs: PlannerKnobs, gpu: Gpu) -> list[Precision]:
    """The checkpoint's own, and those allowed that this GPU computes in."""
    allowed: list[Precision] = ["auto"]
    if gpu.fp8_teraflops and knobs.least_precision != "bf16":
        allowed.append("fp8")
    if gpu.fp4_teraflops and knobs.least_precision == "fp4":
        allowed.append("fp4")
    return allowed


def _replicas(shape: Shape, gpu: Gpu, precision: Precision, length: int) -> Iterator[Deployment]:
    """Those that hold the model and at least one request of this length."""
    for gpus in _REPLICA_SIZES:
        for parallelism in _parallelisms(gpus):
            try:
                replica = Deployment(shape, gpu, gpus, precision, parallelism=parallelism)
            except InvalidInput:
                continue
            if replica.largest_batch(length):
                yield replica


def _parallelisms(gpus: int) -> Iterator[Parallelism]:
    if gpus <= _WIDEST_TENSOR:
        yield "tensor"
    if gpus > 1:
        yield "expert"


def _cheap_then_fast(plan: Plan) -> tuple[float, float]:
    return plan.dollars_per_hour, plan.tpot_s


def _why_not(knobs: PlannerKnobs, samples: list[Plan], fitting: list[Deployment]) -> str:
    if not fitting:
        return f"The model and one long request do not fit {_REPLICA_SIZES[-1]} of any of these GPUs."
    if not samples:
        quickest = min(fitting, key=lambda replica: long_prefill_s(replica, knobs))
        long = new_tokens(knobs, prompt_lengths(knobs, quickest.max_context).long)
        return (
            f"The TTFT target binds: no replica reads {long:,} new tokens and answers within "
            f"{knobs.allowed_ttft_s:g} s, and one prompt in ten has at least that many. The quickest takes "
            f"{duration(long_prefill_s(quickest, knobs))} for the prefill alone, which more replicas would "
            "not shorten. Raise the target, shorten the prompt, or cache more of it."
        )
    fastest = min(samples, key=lambda plan: plan.tpot_s)
    return (
        f"The TPOT target binds: the fastest plan takes {duration(fastest.tpot_s)} per token, on "
        f"{fastest.gpu}. Below that, only speculative decoding or a smaller model helps."
    )

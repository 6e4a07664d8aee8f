"""Designs raced on the same arrivals, in the simulator. Call `.result()` on one to wait for its end."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple, get_args

from workbench.core.errors import InvalidInput
from workbench.engine.work import Work
from workbench.experiments.running import Result
from workbench.labs.cluster.comparison import OnTheSimulator
from workbench.labs.frontier.knobs import WORKLOADS, FrontierKnobs, Workload
from workbench.labs.frontier.results import Speculated, Trial
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.results import Run
from workbench.sim.cluster.simulation import simulate
from workbench.sim.cluster.workloads import Arrival, make_traffic
from workbench.sim.hardware import current_hardware
from workbench.sim.machine import batch_s
from workbench.sim.speculation import Speculation

if TYPE_CHECKING:
    from workbench.bench import Workbench

CHUNKED = "chunked prefill"
SPLIT = "split pools"
BLIND = "least loaded"
AWARE = "cache aware"
_LONG_RESULT = 5_000  # tokens from a tool, so that the agents' contexts outgrow the GPUs
_BUDGETS = (256, 512, 2_048, 8_192)
_FEWEST_REQUESTS = 500
_MOST_REQUESTS = 1_400
_LIFETIMES = 3


class Offered(NamedTuple):
    workload: Workload
    traffic: list[Arrival]
    gpu_s: float
    prefill_share: float


class _Race(OnTheSimulator[Result]):
    knobs: FrontierKnobs

    def __init__(self, bench: "Workbench", knobs: FrontierKnobs | None = None) -> None:
        self.knobs = knobs or FrontierKnobs()
        self._hardware = current_hardware(bench.settings.home)
        super().__init__()

    def _offer(
        self, workload: Workload, load: float, most: int = _MOST_REQUESTS, **changes: float
    ) -> Offered:
        """Traffic at this share of the fleet's capacity, for long enough that the fleet fills."""
        knobs = self.knobs.fleet(**WORKLOADS[workload] | changes)
        replica = knobs.deployment(self._hardware)
        sample = make_traffic(knobs.replace(rate=30, minutes=1))
        input = fmean(request.input for request in sample)
        reused = input - knobs.input - knobs.output if knobs.turns > 1 else 0
        if not (batch := min(knobs.max_batch_size, replica.largest_batch(int(input + knobs.output)))):
            raise InvalidInput(
                "One request's KV cache does not fit beside the weights. Add GPUs to a replica."
            )
        whole_s = batch_s(replica, batch, input, knobs.output, reused)
        rate = min(10_000, max(0.01, load * knobs.replicas * batch / whole_s))
        filling_s = (_LIFETIMES + knobs.turns // 2) * load * whole_s + knobs.turns * knobs.tool_s / 2
        length_s = min(most, max(_FEWEST_REQUESTS, rate * filling_s)) / rate
        traffic = make_traffic(knobs.replace(rate=rate, minutes=min(1_440, math.ceil(length_s / 60))))
        prefill_share = replica.step_s(Work.prefill(batch, input, reused)) / whole_s
        return Offered(
            workload,
            [one for one in traffic if one.at < length_s],
            whole_s / batch * knobs.gpus,
            prefill_share,
        )

    def _play(self, traffic: Sequence[Arrival], design: ClusterKnobs, doing: str) -> Run:
        self.report(f"Simulating {doing}")
        return simulate(design, traffic, self._hardware, progress=lambda share: self._end_if_unwanted())

    def _pools(
        self, offered: Offered, budgets: Iterable[int], prefill_replicas: Iterable[int]
    ) -> Iterable[Trial]:
        fleet = self.knobs.fleet(balancing=AWARE if offered.workload == "agents" else BLIND)
        spread = fleet.max_batch_size // 128  # data-parallel attention gives each GPU a budget
        designs = {
            (CHUNKED, f"{budget:,} a step"): fleet.replace(token_budget=spread * budget) for budget in budgets
        }
        for count in prefill_replicas:
            split = fleet.replace(
                prefill_replicas=count, replicas=fleet.replicas - count, prefill_token_budget=spread * 8_192
            )
            # A decode pool holds all the streams on fewer replicas.
            designs[SPLIT, f"{count} : {split.replicas}"] = split.replace(
                max_batch_size=4 * fleet.max_batch_size, token_budget=spread * 2_048
            )
        for (family, setting), design in designs.items():
            run = self._play(offered.traffic, design, f"{offered.workload}, {family}, {setting}")
            yield Trial.of(run, offered.workload, family, setting, offered.gpu_s, offered.prefill_share)


class SplitPools(_Race[list[Trial]]):
    """Chunked prefill at each token budget, against each ratio of prefill to decode replicas."""

    def _simulate(self) -> None:
        offered = self._offer(self.knobs.workload, self.knobs.load)
        for trial in self._pools(offered, _BUDGETS, range(1, self.knobs.replicas)):
            self.latest = [*(self.latest or ()), trial]


class Workloads(_Race[list[Trial]]):
    """The same race on every workload, with the ratios nearest to its share of prefill."""

    def _simulate(self) -> None:
        replicas = self.knobs.replicas
        for workload in get_args(Workload):
            offered = self._offer(workload, self.knobs.load)
            below = int(offered.prefill_share * replicas)
            ratios = sorted({min(replicas - 1, max(1, count)) for count in (below, below + 1)})
            self.latest = [*(self.latest or ()), *self._pools(offered, _BUDGETS[:3], ratios)]


class Tiers(_Race[list[Trial]]):
    """Each depth of cache under each kind of routing: on agents, or on a trace with hash_ids."""

    def __init__(
        self, bench: "Workbench", knobs: FrontierKnobs | None = None, trace: Sequence[Arrival] = ()
    ) -> None:
        self._trace = trace
        super().__init__(bench, knobs)

    def _simulate(self) -> None:
        knobs = self.knobs
        if self._trace and not any(request.prefix for request in self._trace):
            raise InvalidInput("This trace has no hash_ids, so it does not say which prompts begin alike.")
        traffic = (
            self._trace
            or self._offer("agents", 0.8, 2 * _MOST_REQUESTS, tool_s=knobs.tool_s, input=_LONG_RESULT).traffic
        )
        depths = {"HBM": (0, 0), "+ DRAM": (knobs.dram_gb, 0), "+ SSD": (knobs.dram_gb, knobs.ssd_gb)}
        for depth, (dram_gb, ssd_gb) in depths.items():
            for routing in (BLIND, AWARE):
                design = knobs.fleet(
                    balancing=routing, dram_gb=dram_gb, ssd_gb=ssd_gb, ssd_gb_per_s=knobs.ssd_gb_per_s
                )
                run = self._play(traffic, design, f"{routing}, {depth}")
                self.latest = [
                    *(self.latest or ()),
                    Trial.of(run, "your trace" if self._trace else "agents", routing, depth),
                ]


class Speculating(_Race[Speculated]):
    """One step at each batch size, and then whole fleets of rising load."""

    def _simulate(self) -> None:
        knobs = self.knobs
        replica = self.knobs.deployment(self._hardware)
        drafting = Speculation(knobs.draft_tokens, knobs.acceptance, knobs.draft_cost)
        batches = {
            context: [
                (batch, drafting.speed_up(replica, Work.decode(batch, context)))
                for batch in (2**power for power in range(13))
                if batch <= max(1, replica.largest_batch(context))
            ]
            for context in (256, 4_096, 32_768)
        }
        self.latest = Speculated(batches, [])
        drafts = knobs.model_dump(include={*knobs.in_group("drafts")})
        for load in (0.2, 0.6, 1.0):
            traffic = self._offer("chat", load).traffic
            fleet = knobs.fleet()
            for family, design in {"plain": fleet, "speculating": fleet.replace(**drafts)}.items():
                trial = Trial.of(
                    self._play(traffic, design, f"{family} at {load:.0%}"), "chat", family, f"{load:.0%}"
                )
                self.latest = Speculated(batches, [*self.latest.trials, trial])

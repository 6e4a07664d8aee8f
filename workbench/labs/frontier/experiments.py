"""Designs raced on the same arrivals, in the simulator. Call `.result()` on a race to wait for its end.

A long prompt stalls every stream that shares its step. There are two cures. Chunked prefill caps the tokens
in a step, so the stall is short but every replica has it. Disaggregation splits the replicas into a prefill
pool and a decode pool, so there is no stall, but each KV cache must cross the network and the ratio of the
pools must fit the traffic. Each cure has a setting, so a fair race tries several of each.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, get_args

from workbench.core.errors import InvalidInput
from workbench.engine.work import Work
from workbench.experiments.running import Experiment
from workbench.labs.background import experiment, report
from workbench.labs.cluster import turn_on_the_simulator
from workbench.labs.frontier.knobs import FrontierKnobs, Workload, moot_in
from workbench.labs.frontier.results import Speculated, Trial
from workbench.labs.frontier.traffic import MOST_REQUESTS, Offered, offer
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.results import Run
from workbench.sim.cluster.simulation import play
from workbench.sim.cluster.workloads import Arrival
from workbench.sim.hardware import Hardware, current_hardware
from workbench.sim.speculation import Speculation

if TYPE_CHECKING:
    from workbench.bench import Workbench

CHUNKED = "chunked prefill"
SPLIT = "split pools"
BLIND = "least loaded"
AWARE = "cache aware"
_LONG_RESULT = 5_000  # tokens from a tool, so that the agents' contexts outgrow the GPUs
_BUDGETS = (256, 512, 2_048, 8_192)
_CONTEXTS = (256, 4_096, 32_768)


# Notebooks call it by this name.
def SplitPools(
    bench: "Workbench", knobs: FrontierKnobs | None = None, hardware: Hardware | None = None
) -> Experiment[list[Trial]]:
    """Chunked prefill at each token budget, against each ratio of prefill to decode replicas."""
    return _split_pools(*_inputs(bench, knobs, hardware, "Split pools"))


def race_workloads(
    bench: "Workbench", knobs: FrontierKnobs | None = None, hardware: Hardware | None = None
) -> Experiment[list[Trial]]:
    """The same race on every workload, with the two ratios nearest to its share of prefill."""
    return _workloads(*_inputs(bench, knobs, hardware, "Workloads"))


def race_tiers(
    bench: "Workbench",
    knobs: FrontierKnobs | None = None,
    trace: Sequence[Arrival] = (),
    hardware: Hardware | None = None,
) -> Experiment[list[Trial]]:
    """Each depth of cache under each kind of routing: on agents, or on a trace with hash_ids."""
    return _tiers(*_inputs(bench, knobs, hardware, "KV tiers", has_trace=bool(trace)), trace)


def race_speculation(
    bench: "Workbench", knobs: FrontierKnobs | None = None, hardware: Hardware | None = None
) -> Experiment[Speculated]:
    """One step at each batch size, and then whole fleets of rising load."""
    return _speculation(*_inputs(bench, knobs, hardware, "Speculation"))


def _inputs(
    bench: "Workbench",
    knobs: FrontierKnobs | None,
    hardware: Hardware | None,
    race: str,
    has_trace: bool = False,
) -> tuple[FrontierKnobs, Hardware]:
    """This runs before the race's own thread starts, so that the caller hears of any knob that is ignored."""
    knobs = knobs or FrontierKnobs()
    knobs.notice_ignored(*moot_in(race, has_trace))
    return knobs, hardware or current_hardware(bench.settings.home)


@experiment
def _split_pools(knobs: FrontierKnobs, hardware: Hardware) -> Iterator[list[Trial]]:
    trials: list[Trial] = []
    with turn_on_the_simulator():
        offered = offer(knobs, hardware, knobs.workload, knobs.load)
        for trial in _race_pools(knobs, hardware, offered, _BUDGETS, range(1, knobs.replicas)):
            trials = [*trials, trial]
            yield trials


@experiment
def _workloads(knobs: FrontierKnobs, hardware: Hardware) -> Iterator[list[Trial]]:
    trials: list[Trial] = []
    with turn_on_the_simulator():
        for workload in get_args(Workload):
            offered = offer(knobs, hardware, workload, knobs.load)
            below = int(offered.prefill_share * knobs.replicas)
            prefill_replicas = {min(knobs.replicas - 1, max(1, count)) for count in (below, below + 1)}
            trials = [*trials, *_race_pools(knobs, hardware, offered, _BUDGETS[:3], sorted(prefill_replicas))]
            yield trials


@experiment
def _tiers(knobs: FrontierKnobs, hardware: Hardware, trace: Sequence[Arrival]) -> Iterator[list[Trial]]:
    if trace and not any(request.prefix for request in trace):
        raise InvalidInput("This trace has no hash_ids, so it does not say which prompts begin alike.")
    workload = "your trace" if trace else "agents"
    depths = {"HBM": (0, 0), "+ DRAM": (knobs.dram_gb, 0), "+ SSD": (knobs.dram_gb, knobs.ssd_gb)}
    trials: list[Trial] = []
    with turn_on_the_simulator():
        traffic = trace or _agents_that_outgrow_the_gpus(knobs, hardware)
        for depth, (dram_gb, ssd_gb) in depths.items():
            for routing in (BLIND, AWARE):
                design = knobs.fleet(
                    balancing=routing, dram_gb=dram_gb, ssd_gb=ssd_gb, ssd_gb_per_s=knobs.ssd_gb_per_s
                )
                run = _play(design, traffic, hardware, f"{routing}, {depth}")
                trials = [*trials, Trial.of(run, hardware, workload, routing, depth)]
                yield trials


@experiment
def _speculation(knobs: FrontierKnobs, hardware: Hardware) -> Iterator[Speculated]:
    speed_ups = {context: _speed_ups(knobs, hardware, context) for context in _CONTEXTS}
    trials: list[Trial] = []
    yield Speculated(speed_ups, trials)

    drafts = knobs.model_dump(include={*knobs.in_group("drafts")})
    designs = {"plain": knobs.fleet(), "speculating": knobs.fleet().replace(**drafts)}
    with turn_on_the_simulator():
        for load in (0.2, 0.6, 1.0):
            traffic = offer(knobs, hardware, "chat", load).traffic
            for family, design in designs.items():
                run = _play(design, traffic, hardware, f"{family} at {load:.0%}")
                trials = [*trials, Trial.of(run, hardware, "chat", family, f"{load:.0%}")]
                yield Speculated(speed_ups, trials)


def _race_pools(
    knobs: FrontierKnobs,
    hardware: Hardware,
    offered: Offered,
    budgets: Iterable[int],
    prefill_replicas: Iterable[int],
) -> Iterator[Trial]:
    fleet = knobs.fleet(balancing=AWARE if offered.workload == "agents" else BLIND)
    spread = fleet.max_batch_size // 128  # data-parallel attention gives each GPU a budget
    designs = {}
    for budget in budgets:
        designs[CHUNKED, f"{budget:,} per step"] = fleet.replace(token_budget=spread * budget)
    for count in prefill_replicas:
        decode_replicas = fleet.replicas - count
        designs[SPLIT, f"{count} : {decode_replicas}"] = fleet.replace(
            prefill_replicas=count,
            prefill_token_budget=spread * 8_192,
            replicas=decode_replicas,
            token_budget=spread * 2_048,
            max_batch_size=4 * fleet.max_batch_size,  # a decode pool holds all the streams on fewer replicas
        )
    for (family, setting), design in designs.items():
        run = _play(design, offered.traffic, hardware, f"{offered.workload}, {family}, {setting}")
        yield Trial.of(run, hardware, offered.workload, family, setting, offered.gpu_s, offered.prefill_share)


def _agents_that_outgrow_the_gpus(knobs: FrontierKnobs, hardware: Hardware) -> list[Arrival]:
    offered = offer(
        knobs, hardware, "agents", 0.8, 2 * MOST_REQUESTS, tool_s=knobs.tool_s, input=_LONG_RESULT
    )
    return offered.traffic


def _speed_ups(knobs: FrontierKnobs, hardware: Hardware, context: int) -> list[tuple[int, float]]:
    """What drafts gain at each batch size that fits, in powers of two."""
    replica = knobs.deployment(hardware)
    drafting = Speculation(knobs.draft_tokens, knobs.acceptance, knobs.draft_cost)
    largest = max(1, replica.largest_batch(context))
    batches = [2**power for power in range(13) if 2**power <= largest]
    return [(batch, drafting.speed_up(replica, Work.decode(batch, context))) for batch in batches]


def _play(design: ClusterKnobs, traffic: Sequence[Arrival], hardware: Hardware, title: str) -> Run:
    doing = f"Simulating {title}"
    report(doing)
    return play(design, traffic, hardware, progress=lambda share: report(doing))

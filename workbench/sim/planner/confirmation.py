"""Hold a plan to its promise in the simulator, which has the luck that a formula leaves out.

The planner assumes a steady state, in which the batch is always the same size. Real arrivals bunch together,
and a burst of prompts stalls the streams. So the plan's fleet is built in the simulator and given Poisson
arrivals. It is confirmed if nine requests in ten meet both targets.

Two things keep that quick and fair. Of a large fleet only some replicas are simulated, with their share of
the traffic. That errs on the safe side, since a smaller pool evens out bursts less well. And the first and
last requests are not counted, because they meet a fleet that is filling or draining.
"""

import math
import random
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from workbench.core.formatting import duration, percent
from workbench.core.knobset import already_told
from workbench.core.metrics import percentile
from workbench.core.resources import DATA
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.simulation import Progress, play
from workbench.sim.cluster.workloads import Arrival, length_around, poisson_times
from workbench.sim.hardware import Hardware, current_hardware
from workbench.sim.planner.causes import EXPLANATIONS, Cause, cause_of_miss
from workbench.sim.planner.lengths import new_tokens, prompt_lengths
from workbench.sim.planner.plans import Plan
from workbench.sim.planner.steady import CHUNK_TOKENS
from workbench.sim.roofline import Deployment

_MOST_REPLICAS = 16
_MOST_STREAMS = 2_000
_FEWEST_REQUESTS = 600
_LIFETIMES = 4  # of a request. The fleet fills in the first and drains in the last, so neither is counted.
GOAL = 0.9


@dataclass(frozen=True)
class Confirmation:
    requests: int
    share_of_fleet: float
    attainment: float
    ttft_p90_s: float | None
    tpot_p90_s: float | None
    misses: dict[Cause, int] = field(default_factory=dict)  # requests, with the commonest cause first

    @property
    def confirmed(self) -> bool:
        return self.attainment >= GOAL

    @property
    def diagnosis(self) -> str:
        if not self.misses:
            return ""
        counts = ", ".join(f"{count:,} from {cause}" for cause, count in self.misses.items())
        return f"Requests that missed: {counts}. {EXPLANATIONS[next(iter(self.misses))]}"

    def __str__(self) -> str:
        verdict = (
            f"{'Confirmed' if self.confirmed else 'Not confirmed'}: {percent(self.attainment)} of "
            f"{self.requests:,} simulated requests met both targets. At p90, TTFT was "
            f"{duration(self.ttft_p90_s)} and TPOT {duration(self.tpot_p90_s)}."
        )
        return verdict if self.confirmed else f"{verdict} {self.diagnosis}"


def confirm(plan: Plan, spread: float | None = None, progress: Progress = lambda share: None) -> Confirmation:
    """Lengths vary as the plan expects, or by another `spread`. Of a large fleet, a part is simulated."""
    spread = plan.knobs.spread if spread is None else spread
    knobs = cluster_knobs(plan)
    replica = plan.decode.replica
    lifetime_s = plan.ttft_s + plan.knobs.output * plan.tpot_s
    length_s = max(_LIFETIMES * lifetime_s, _FEWEST_REQUESTS / knobs.rate)
    if isinstance(replica, Deployment):
        hardware = Hardware(models={knobs.model: replica.shape}, gpus={knobs.gpu: replica.gpu})
    else:
        hardware = current_hardware(DATA)  # of which a measured server uses nothing
    with already_told():  # the simulator's knobs are the plan's doing, and not the user's
        run = play(knobs, _traffic(plan, knobs.rate, length_s, spread), hardware, plan.server, progress)

    counted = [visit for visit in run.visits if lifetime_s <= visit.request.at <= length_s - lifetime_s]
    served = [visit for visit in counted if visit.written]
    misses = Counter(cause_of_miss(visit, run, plan) for visit in counted if not visit.meets_slo(knobs))
    return Confirmation(
        requests=len(counted),
        share_of_fleet=knobs.replicas / plan.decode.replicas,
        attainment=sum(visit.meets_slo(knobs) for visit in counted) / max(1, len(counted)),
        ttft_p90_s=percentile([visit.ttft_s for visit in served], 90),
        tpot_p90_s=percentile([visit.tpot_s for visit in served], 90),
        misses=dict(misses.most_common()),
    )


def cluster_knobs(plan: Plan) -> ClusterKnobs:
    asked = plan.knobs
    decode = plan.decode
    prefill = plan.prefill
    specs = ClusterKnobs.specs()
    replica = decode.replica
    state = decode.steady

    # The part of the fleet to simulate.
    replicas = max(1, min(decode.replicas, _MOST_REPLICAS, _MOST_STREAMS // state.batch))
    share = replicas / decode.replicas

    # The plan's batch is a mean, so the scheduler gets room for twice as many streams and prompts.
    long = prompt_lengths(asked, replica.max_context).long
    chunk = min(new_tokens(asked, max(long, asked.input)), CHUNK_TOKENS)
    slots = min(replica.largest_batch(asked.input + asked.output), 2 * state.batch + 16)
    copies = replica.attention_copies if isinstance(replica, Deployment) else 1
    chunks = max(copies, math.ceil(2 * state.batch / asked.output))
    values: dict[str, Any] = {
        "rate": asked.rate * share,
        "max_batch_size": slots,
        "token_budget": max(8, slots + chunk * chunks),
    }
    if prefill:
        values["prefill_replicas"] = math.ceil(share * prefill.replicas)
        values["prefill_token_budget"] = max(8, chunk * prefill.steady.batch)
    for name, value in values.items():  # each within its knob's range
        values[name] = max(specs[name].low or 0, min(value, specs[name].high or value))
    if prefill:
        values["prefill_parallelism"] = prefill.parallelism
    if isinstance(replica, Deployment):
        values |= {"parallelism": replica.parallelism, "precision": replica.precision}
    return ClusterKnobs(
        model=asked.model,
        gpu=plan.gpu,
        gpus=replica.gpus,
        replicas=replicas,
        prefill_gpus=prefill.replica.gpus if prefill else 0,
        slo_ttft_s=asked.slo_ttft_s,
        slo_tpot_ms=asked.slo_tpot_ms,
        client_timeout_s=max(30, 4 * asked.slo_ttft_s),
        **values,
    )


def _traffic(plan: Plan, rate: float, length_s: float, spread: float) -> list[Arrival]:
    """The cached part of a prompt is taken to be on whichever replica it reaches. All fit the context."""
    rng = random.Random(0)
    knobs = plan.knobs
    context = plan.decode.replica.max_context
    arrivals = []
    for at in poisson_times(rate, length_s, rng):
        input = min(length_around(knobs.input, spread, rng), context - knobs.output)
        output = min(length_around(knobs.output, spread, rng), context - input)
        arrivals.append(Arrival(at, input, output, cached=int(input * knobs.prefix_hit_rate)))
    return arrivals

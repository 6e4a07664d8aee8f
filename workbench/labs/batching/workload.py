"""What a race is made of: its policies, and arrivals, seeded or from a trace, the same for each."""

import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.core.errors import InvalidInput
from workbench.core.formatting import counted
from workbench.core.notices import notice
from workbench.engine import policies
from workbench.labs.batching.knobs import SPIKE_S, BatchingKnobs
from workbench.sim.cluster.traces import at_rate
from workbench.sim.cluster.workloads import Arrival

TIER_SHARES = {"free": 0.6, "pro": 0.25, "enterprise": 0.15}  # in rising priority
LONGEST_REQUEST = 8_192  # tokens, which is the context of the local models
_FEWEST_REQUESTS = 4
_MOST_REQUESTS = 200
_USUAL_TOKENS = 6_000  # of a trace. Each policy takes a laptop's CPU up to a minute over so many.
_LONG_PROMPT_EVERY = {"mixed": 8, "documents": 1}


@dataclass(frozen=True)
class Planned:
    at: float
    tier: str
    prompt_tokens: int
    answer_tokens: int

    @property
    def priority(self) -> int:
        return list(TIER_SHARES).index(self.tier)


def plan_arrivals(knobs: BatchingKnobs) -> list[Planned]:
    draw = random.Random(knobs.traffic_seed)
    times = [0.0]
    while len(times) < knobs.requests:
        times.append(times[-1] + draw.expovariate(knobs.rate))
    steady = list(_requests(times, knobs.lengths, draw))
    # Drawn afterwards, so that adding a spike leaves the steady traffic as it was.
    half_way = times[-1] / 2
    spike_times = [half_way + draw.uniform(0, SPIKE_S) for _ in range(knobs.spike_requests)]
    spike = _requests(spike_times, knobs.lengths, draw)
    return sorted([*steady, *spike], key=lambda planned: planned.at)


def usable(trace: Sequence[Arrival]) -> list[Arrival]:
    """A trace without the requests that no local model could hold."""
    fitting = [arrival for arrival in trace if arrival.input + arrival.output <= LONGEST_REQUEST]
    limit = f"the local models' context of {LONGEST_REQUEST:,} tokens"
    if not fitting:
        raise InvalidInput(f"Every request of the trace is longer than {limit}. The simulator can play it.")
    if too_long := len(trace) - len(fitting):
        notice(f"Left out, as longer than {limit}: {counted(too_long, 'request')} of {len(trace):,}.")
    return fitting


def usual_count(trace: Sequence[Arrival]) -> int:
    """How many of a trace's requests to race, unless the user says. Every policy really runs each."""
    tokens = 0
    for count, arrival in enumerate(trace[:_MOST_REQUESTS]):
        tokens += arrival.input + arrival.output
        if tokens > _USUAL_TOKENS and count >= _FEWEST_REQUESTS:
            return count
    return min(len(trace), _MOST_REQUESTS)


def plan_trace(trace: Sequence[Arrival], knobs: BatchingKnobs, chosen: Collection[str]) -> list[Planned]:
    """A trace keeps its own rate unless that knob is among the `chosen`. The seed deals out the tiers."""
    taken = trace[: knobs.requests if "requests" in chosen else usual_count(trace)]
    if "rate" in chosen:
        taken = at_rate(taken, knobs.rate)
    draw = random.Random(knobs.traffic_seed)
    tiers = draw.choices(list(TIER_SHARES), list(TIER_SHARES.values()), k=len(taken))
    start = taken[0].at
    return [
        Planned(arrival.at - start, tier, arrival.input, arrival.output)
        for arrival, tier in zip(taken, tiers, strict=True)
    ]


def _requests(times: list[float], lengths: str, draw: random.Random) -> Iterator[Planned]:
    every = _LONG_PROMPT_EVERY.get(lengths)
    for number, at in enumerate(times):
        (tier,) = draw.choices(list(TIER_SHARES), list(TIER_SHARES.values()))
        short = draw.randint(16, 64)
        long = draw.randint(300, 500)
        answer = min(128, max(4, round(draw.lognormvariate(3.4, 0.75))))  # most are short, a few are long
        if lengths == "equal":
            yield Planned(at, tier, 40, 40)
        elif every and number % every == every // 2:
            yield Planned(at, tier, long, answer)
        else:
            yield Planned(at, tier, short, answer)


def make_policy(name: str, knobs: BatchingKnobs) -> policies.BatchingPolicy:
    shared: dict[str, Any] = {
        "max_batch": knobs.batch_size,
        "order": knobs.order,
        "ageing_s": knobs.ageing_s,
        "max_queue": knobs.queue_limit,
    }
    return {
        "no batching": policies.NoBatching(**shared),
        "static": policies.StaticBatching(**shared),
        "dynamic window": policies.DynamicWindow(window_s=knobs.window_ms / 1000, **shared),
        "continuous": policies.ContinuousBatching(**shared),
        "chunked prefill": policies.ChunkedPrefill(token_budget=knobs.token_budget, **shared),
    }[name]

"""What a race is made of: its policies, and seeded arrivals with assumed lengths, the same for each."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from workbench.engine import policies
from workbench.labs.batching.knobs import BatchingKnobs

TIER_SHARES = {"free": 0.6, "pro": 0.25, "enterprise": 0.15}  # in rising priority
_SPIKE_S = 0.25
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
    extra = round((knobs.spike - 1) * knobs.rate * _SPIKE_S)
    half_way = times[-1] / 2
    spike_times = [half_way + draw.uniform(0, _SPIKE_S) for _ in range(extra)]
    spike = _requests(spike_times, knobs.lengths, draw)
    return sorted([*steady, *spike], key=lambda planned: planned.at)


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

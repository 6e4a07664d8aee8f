"""Seeded traffic: steady, over a day, or with a spike."""

import math
import random
from typing import NamedTuple

from workbench.errors import InvalidInput
from workbench.sim.cluster.knobs import ClusterKnobs

MAX_REQUESTS = 1_000_000
PREFIX_BLOCK = 512  # the tokens that one prefix id stands for, as in Mooncake's traces
TIERS = ("free", "pro", "enterprise")  # in rising priority
_TIER_OF_TENANT = "FPEFFPFFEFPFFPFFEFPF"  # repeating, so that even a few tenants have every tier
_SPREAD, _DAILY_SWING = 0.6, 0.8


class Arrival(NamedTuple):
    at: float
    input: int
    output: int
    tenant: int = 0
    prefix: tuple[int, ...] = ()  # equal ids mean equal text, from the prompt's start

    @property
    def priority(self) -> int:
        return "FPE".index(_TIER_OF_TENANT[self.tenant % len(_TIER_OF_TENANT)])


def check_size(knobs: ClusterKnobs, most: int) -> None:
    mean = (3 + knobs.spike) / 4 if knobs.pattern == "spike" else 1
    if (expected := knobs.rate * mean * 60 * knobs.minutes) > most:
        raise InvalidInput(f"That is {expected:,.0f} requests, and the limit is {most:,}.")


def make_traffic(knobs: ClusterKnobs, most: int = MAX_REQUESTS) -> list[Arrival]:
    """Arrivals are drawn at the highest rate, then thinned to the rate of their moment."""
    check_size(knobs, most)
    dice, length_s = random.Random(knobs.seed), 60 * knobs.minutes
    peak = {"steady": 1, "daily cycle": 1 + _DAILY_SWING, "spike": knobs.spike}[knobs.pattern]
    blocks = knobs.shared_prefix // PREFIX_BLOCK
    prefixes = [tuple(range(tenant * blocks, (tenant + 1) * blocks)) for tenant in range(knobs.tenants)]
    arrivals, at = [], 0.0
    while (at := at + dice.expovariate(knobs.rate * peak)) < length_s:
        if (level := dice.uniform(0, peak)) < _level(knobs, at / length_s):
            noisy = level > 1 and knobs.pattern == "spike" and knobs.spike_from == "one tenant"
            tenant = 0 if noisy else dice.randrange(knobs.tenants)
            input, output = knobs.shared_prefix + _length(knobs.input, dice), _length(knobs.output, dice)
            arrivals.append(Arrival(at, input, output, tenant, prefixes[tenant]))
    return arrivals


def _level(knobs: ClusterKnobs, share_of_run: float) -> float:
    if knobs.pattern == "daily cycle":
        return 1 - _DAILY_SWING * math.cos(2 * math.pi * share_of_run)
    return knobs.spike if knobs.pattern == "spike" and 0.25 <= share_of_run < 0.5 else 1


def _length(mean: int, dice: random.Random) -> int:
    return max(1, round(mean * dice.lognormvariate(-(_SPREAD**2) / 2, _SPREAD)))

"""Seeded traffic: steady, over a day, or with a spike; of single requests, conversations or agents.

Many users who act independently make a Poisson process, in which the gaps between arrivals are exponential.
So even steady traffic has bursts, and a fleet needs headroom over its mean rate. Lengths are log-normal: most
are short, and a few are very long.
"""

import itertools
import math
import random
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from workbench.core.errors import InvalidInput
from workbench.sim.cluster.knobs import ClusterKnobs

MAX_REQUESTS = 2_000_000
PREFIX_BLOCK = 512  # the tokens that one prefix id stands for, as in Mooncake's traces
TIERS = ("free", "pro", "enterprise")  # in rising priority
_TIER_OF_TENANT = "FPEFFPFFEFPFFPFFEFPF"  # repeating, so that even a few tenants have every tier
_DAILY_SWING = 0.8
_BETWEEN_TURNS_S = 15  # at the least. People take longer, which would need a longer run.


class Arrival(NamedTuple):
    at: float
    input: int
    output: int
    tenant: int = 0
    prefix: tuple[int, ...] = ()  # equal ids mean equal text, from the prompt's start
    conversation: int | None = None
    pause_s: float | None = None  # if given, it comes this long after its conversation's last answer
    cached: int = 0  # prompt tokens that are assumed to need no prefill

    @property
    def whole_blocks(self) -> tuple[int, ...]:
        return self.prefix[: self.input // PREFIX_BLOCK]

    @property
    def priority(self) -> int:
        return "FPE".index(_TIER_OF_TENANT[self.tenant % len(_TIER_OF_TENANT)])


class MadeTraffic(list[Arrival]):
    """Arrivals that remember their knobs, so that a run can tell when it is given other ones."""

    def __init__(self, arrivals: Iterable[Arrival], knobs: ClusterKnobs) -> None:
        super().__init__(arrivals)
        self.knobs = knobs


def mean_rate(arrivals: Sequence[Arrival]) -> float | None:
    """Requests per second: one over the mean gap between them. Those that all come at once have none."""
    times = [arrival.at for arrival in arrivals]
    span_s = max(times) - min(times)
    return (len(times) - 1) / span_s if span_s else None


def check_size(knobs: ClusterKnobs, most: int) -> None:
    mean = (3 + knobs.spike) / 4 if knobs.pattern == "spike" else 1
    if (expected := knobs.rate * mean * 60 * knobs.minutes) > most:
        raise InvalidInput(f"That is {expected:,.0f} requests, and the limit is {most:,}.")


def make_traffic(knobs: ClusterKnobs, most: int = MAX_REQUESTS) -> list[Arrival]:
    """Arrivals are drawn at the highest rate, then thinned to the rate of their moment."""
    check_size(knobs, most)
    rng = random.Random(knobs.seed)
    length_s = 60 * knobs.minutes
    peak = {"steady": 1, "daily cycle": 1 + _DAILY_SWING, "spike": knobs.spike}[knobs.pattern]
    blocks = knobs.shared_prefix // PREFIX_BLOCK
    prefixes = [tuple(range(tenant * blocks, (tenant + 1) * blocks)) for tenant in range(knobs.tenants)]
    arrivals = []
    for at in poisson_times(knobs.rate * peak, length_s, rng):
        level = rng.uniform(0, peak)
        if level >= _level(knobs, at / length_s):
            continue
        # An arrival above level 1 is one that the spike added.
        is_noisy = level > 1 and knobs.pattern == "spike" and knobs.spike_from == "one tenant"
        tenant = 0 if is_noisy else rng.randrange(knobs.tenants)
        input = knobs.shared_prefix + length_around(knobs.input, knobs.spread, rng)
        output = length_around(knobs.output, knobs.spread, rng)
        arrivals.append(Arrival(at, input, output, tenant, prefixes[tenant]))
    if knobs.turns == 1:
        return MadeTraffic(arrivals, knobs)
    if knobs.tool_s:
        return MadeTraffic(_as_agents(arrivals, knobs), knobs)
    return MadeTraffic(_as_conversations(arrivals, knobs), knobs)


def poisson_times(rate: float, length_s: float, rng: random.Random) -> Iterator[float]:
    at = rng.expovariate(rate)
    while at < length_s:
        yield at
        at += rng.expovariate(rate)


def _as_conversations(messages: list[Arrival], knobs: ClusterKnobs) -> Iterator[Arrival]:
    """A message continues the conversation that has been quiet for longest, or else begins one."""
    rng = random.Random(f"turns {knobs.seed}")
    numbers = itertools.count()
    unused_ids = itertools.count(knobs.tenants * (knobs.shared_prefix // PREFIX_BLOCK))
    quiet: deque[tuple[Arrival, int]] = deque()  # each one's last turn, and how many are to come
    for message in messages:
        if quiet and message.at - quiet[0][0].at >= _BETWEEN_TURNS_S:
            last, to_come = quiet.popleft()
            input = last.input + last.output + message.input - knobs.shared_prefix
            turn = last._replace(at=message.at, input=input, output=message.output)
        else:
            turn = message._replace(conversation=next(numbers))
            to_come = rng.randint(1, 2 * knobs.turns - 1)
        turn = _with_prefix(turn, unused_ids)
        if to_come > 1:
            quiet.append((turn, to_come - 1))
        yield turn


def _as_agents(messages: list[Arrival], knobs: ClusterKnobs) -> Iterator[Arrival]:
    """A task takes several messages as its steps. Each adds the last answer and a tool's result."""
    rng = random.Random(f"tasks {knobs.seed}")
    waiting = iter(messages)
    unused_ids = itertools.count(knobs.tenants * (knobs.shared_prefix // PREFIX_BLOCK))
    for number, first in enumerate(waiting):
        step = _with_prefix(first._replace(conversation=number), unused_ids)
        yield step
        for message in itertools.islice(waiting, rng.randrange(2 * knobs.turns - 1)):
            input = step.input + step.output + message.input - knobs.shared_prefix
            pause_s = rng.expovariate(1 / knobs.tool_s)
            step = step._replace(input=input, output=message.output, pause_s=pause_s)
            step = _with_prefix(step, unused_ids)
            yield step


def _with_prefix(turn: Arrival, unused_ids: Iterator[int]) -> Arrival:
    new_blocks = math.ceil(turn.input / PREFIX_BLOCK) - len(turn.prefix)
    return turn._replace(prefix=(*turn.prefix, *itertools.islice(unused_ids, new_blocks)))


def _level(knobs: ClusterKnobs, share_of_run: float) -> float:
    if knobs.pattern == "daily cycle":
        return 1 - _DAILY_SWING * math.cos(2 * math.pi * share_of_run)
    return knobs.spike if knobs.pattern == "spike" and 0.25 <= share_of_run < 0.5 else 1


def length_around(mean: int, spread: float, rng: random.Random) -> int:
    """Log-normal, and shifted so that the spread does not change the mean."""
    return max(1, round(mean * rng.lognormvariate(-(spread**2) / 2, spread)))

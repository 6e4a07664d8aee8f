"""A load: one run of a load test, at one concurrency or one rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from workbench.sim.measured import Figures


class Request(NamedTuple):
    """Times are the client's, in seconds from the start of the load."""

    sent: float
    input: int
    output: int
    first: float = 0  # token's arrival
    last: float = 0
    cached: int = 0  # prompt tokens that the server said it had no need to read

    @property
    def tpot_s(self) -> float:
        return (self.last - self.first) / (self.output - 1)


@dataclass(frozen=True)
class Load:
    name: str
    model: str
    requests: tuple[Request, ...]  # in the order of their sending
    measured: Figures
    concurrency: int | None = None  # if given, a request waits until fewer than this are in flight
    is_timed: bool = True  # otherwise only `measured` was saved, and the requests stand in for the real ones

    @property
    def most_in_flight(self) -> int:
        if self.is_timed:
            return most_at_once([one.sent for one in self.requests], [one.last for one in self.requests])
        most = min(self.concurrency or len(self.requests), len(self.requests))
        if self.was_ready_at_once:
            return most
        # With Poisson arrivals, the count's variance is about its mean.
        mean = self.requests_per_s * self.measured.latency_s
        return min(most, math.ceil(mean + 3 * math.sqrt(mean)))

    @property
    def was_ready_at_once(self) -> bool:
        return not self.requests[-1].sent

    @property
    def requests_per_s(self) -> float:
        return self.measured.tokens_per_s / fmean(one.output for one in self.requests)

    @property
    def mean_waiting(self) -> float:
        """Requests that had no first token yet, by Little's law."""
        return self.requests_per_s * self.measured.ttft_s

    @property
    def mean_streams(self) -> float:
        return self.requests_per_s * (self.measured.latency_s - self.measured.ttft_s)


def figures_of(requests: Sequence[Request]) -> Figures:
    length_s = max(one.last for one in requests) - min(one.sent for one in requests)
    return Figures(
        ttft_s=fmean(one.first - one.sent for one in requests),
        tpot_s=fmean(one.tpot_s for one in requests if one.output > 1),
        latency_s=fmean(one.last - one.sent for one in requests),
        tokens_per_s=sum(one.output for one in requests) / length_s,
    )


def most_at_once(starts: Sequence[float], ends: Sequence[float]) -> int:
    """The count is highest just after some start."""
    begun = np.arange(1, len(starts) + 1)
    ended = np.searchsorted(np.sort(ends), np.sort(starts), side="right")
    return max(1, int((begun - ended).max()))

"""Inter-token latency (ITL): every gap between one token of an answer and the next.

An answer's mean gap is its time per output token (TPOT), and a mean hides a stall. One pause of 300 ms among
a hundred gaps of 8 ms is a TPOT of 11 ms, and yet the reader saw the text freeze. So every gap is counted.

A run may write a billion tokens, and two things keep that cheap. All the streams of a batch wait for the same
step, so they are counted together. And the gaps go into a histogram of a fixed size, as in Prometheus, whose
buckets are 0.1% wide. A percentile is therefore right to 0.1%, and the longest gap is exact.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from workbench.engine.job import Job

_SHORTEST_S = 1e-6
_BUCKET_WIDTH = math.log(1.001)
_BUCKETS = 28_000  # which reach from a microsecond to over two weeks
_STEPS_IN_A_BATCH = 20_000  # that wait to be counted, since numpy is quick only on many at once


class Itl(NamedTuple):
    """The percentiles are None if no answer had a second token."""

    p50_s: float | None = None
    p99_s: float | None = None
    max_s: float | None = None
    gaps: int = 0


class Steps(NamedTuple):
    """Steps in a row, of which each takes `growth_s` longer than the one before."""

    first_s: float
    growth_s: float = 0.0
    number: int = 1

    @property
    def longest_s(self) -> float:
        return max(self.first_s, self.first_s + self.growth_s * (self.number - 1))

    @property
    def after_the_first(self) -> "Steps":
        return Steps(self.first_s + self.growth_s, self.growth_s, self.number - 1)


class GapHistogram:
    def __init__(self) -> None:
        self._counts = np.zeros(_BUCKETS)
        self._sums_s = np.zeros(_BUCKETS)  # so that a bucket can stand for the mean of its own gaps
        self._waiting: list[tuple[float, float, int, int]] = []
        self._steps_waiting = 0
        self._longest_s = 0.0
        self._longest_lately_s = 0.0

    def add(self, steps: Steps, streams: int) -> None:
        """Each of the streams waited for each of the steps."""
        if not (streams and steps.number):
            return
        self._longest_lately_s = max(self._longest_lately_s, steps.longest_s)
        self._waiting.append((*steps, streams))
        self._steps_waiting += steps.number
        if self._steps_waiting >= _STEPS_IN_A_BATCH:
            self._count_the_waiting()

    def take_longest_s(self) -> float:
        """The longest gap since this was last asked."""
        longest_s = self._longest_lately_s
        self._longest_s = max(self._longest_s, longest_s)
        self._longest_lately_s = 0.0
        return longest_s

    def summary(self) -> Itl:
        self._count_the_waiting()
        gaps = int(self._counts.sum())
        if not gaps:
            return Itl()
        longest_s = max(self._longest_s, self._longest_lately_s)
        p50_s = min(longest_s, self._percentile(50))
        p99_s = min(longest_s, self._percentile(99))
        return Itl(p50_s, p99_s, longest_s, gaps)

    def _count_the_waiting(self) -> None:
        if not self._waiting:
            return
        first_s, growth_s, numbers, streams = np.array(self._waiting).T
        self._waiting = []
        self._steps_waiting = 0

        # One entry for each step: the row that it came from, and its place among that row's steps.
        rows = np.repeat(np.arange(len(numbers)), numbers.astype(int))
        row_starts = np.cumsum(numbers) - numbers
        places = np.arange(len(rows)) - row_starts[rows]
        gaps_s = first_s[rows] + growth_s[rows] * places

        buckets = np.log(np.maximum(gaps_s, _SHORTEST_S) / _SHORTEST_S) / _BUCKET_WIDTH
        buckets = np.minimum(buckets.astype(int), _BUCKETS - 1)
        self._counts += np.bincount(buckets, streams[rows], _BUCKETS)
        self._sums_s += np.bincount(buckets, streams[rows] * gaps_s, _BUCKETS)

    def _percentile(self, rank: float) -> float:
        """Between the two nearest gaps, as numpy's is."""
        counted = np.cumsum(self._counts)
        place = (counted[-1] - 1) * rank / 100
        nearest = np.searchsorted(counted, [math.floor(place), math.ceil(place)], side="right")
        below_s, above_s = self._sums_s[nearest] / self._counts[nearest]
        return float(below_s + (above_s - below_s) * (place % 1))


class Streams:
    """One replica's answers that a client is reading. Offline and abandoned work has no reader to stall."""

    def __init__(self, histogram: GapHistogram) -> None:
        self._histogram = histogram
        self._flowing: set[Job] = set()  # those that had a token from the last step
        self._silent: dict[Job, float | None] = {}  # the others, with the time of their last token, if any

    def open(self, job: Job) -> None:
        self._silent[job] = None

    def close(self, job: Job) -> None:
        self._flowing.discard(job)
        self._silent.pop(job, None)

    def record(self, began: float, steps: Steps, writing: Iterable[Job], left_out: Iterable[Job]) -> None:
        """A flowing stream has a token from each of these steps, unless it is among those `left_out`."""
        for job in self._flowing.intersection(left_out):
            self._flowing.remove(job)
            self._silent[job] = began

        self._histogram.add(steps, len(self._flowing))
        for job in self._silent.keys() & writing:
            self._histogram.add(steps.after_the_first, 1)
            last_token_at = self._silent.pop(job)
            if last_token_at is not None:  # it was pre-empted, and its reader has waited ever since
                self._histogram.add(Steps(began + steps.first_s - last_token_at), 1)
            self._flowing.add(job)

"""Figures over many requests, all read from their replies."""

from dataclasses import dataclass
from decimal import Decimal
from statistics import fmean

from workbench.core.trace import CACHE_HITS, Outcome, Reply


@dataclass(frozen=True)
class Sample:
    sent_at: float  # seconds into the run
    reply: Reply


@dataclass(frozen=True)
class TrafficReport:
    samples: tuple[Sample, ...]  # the requests that have ended, in the order they were sent
    planned: int
    in_flight: int = 0
    knob_changes: tuple[tuple[float, str], ...] = ()

    @property
    def replies(self) -> list[Reply]:
        return [sample.reply for sample in self.samples]

    def count(self, *outcomes: Outcome) -> int:
        return sum(reply.outcome in outcomes for reply in self.replies)

    def ttft_s(self, rank: float) -> float | None:
        return percentile([r.trace.ttft_s for r in self.replies if r.trace.ttft_s is not None], rank)

    def total_s(self, rank: float) -> float | None:
        """Over whole answers only: instant refusals would flatter it."""
        return percentile([reply.trace.total_s for reply in self.replies if reply.finish_reason], rank)

    @property
    def hit_rate(self) -> float | None:
        answered = self.count("generated", "degraded", *CACHE_HITS)
        return self.count(*CACHE_HITS) / answered if answered else None

    @property
    def spend(self) -> Decimal:
        return sum((reply.cost for reply in self.replies), Decimal(0))

    @property
    def mean_batch_size(self) -> float | None:
        """The size of the batch that the average token was written in."""
        sizes = [size for reply in self.replies for size in reply.trace.batch_sizes]
        return fmean(sizes) if sizes else None


def percentile(values: list[float], rank: float) -> float | None:
    import numpy as np  # not at the top, since every page imports this module before it is first drawn

    return float(np.percentile(values, rank)) if values else None

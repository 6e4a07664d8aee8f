"""The figures of a stretch of time. The page shows them, and alert rules read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from workbench.core.metrics import percentile
from workbench.core.trace import CACHE_HITS
from workbench.ops.observation import Observation, Reading

_EXEMPLARS = 3
_ENOUGH_FOR_A_SHARE = 5  # one failure in one request is not an outage


@dataclass(frozen=True)
class Signals:
    requests: Sequence[Observation]
    reading: Reading
    failing_probes: int = 0
    since: float = 0.0  # Unix time

    def count(self, *outcomes: str) -> int:
        return sum(one.call.outcome in outcomes for one in self.requests)

    def ttft_s(self, rank: float) -> float | None:
        return percentile([one.call.ttft_s for one in self.requests if one.call.ttft_s is not None], rank)

    def total_s(self, rank: float) -> float | None:
        return percentile([one.total_s for one in self.requests if one.whole], rank)

    def itl_s(self, rank: float) -> float | None:
        return percentile([gap / 1000 for one in self.requests for gap in one.trace.token_gaps_ms], rank)

    @property
    def ttft_p95_s(self) -> float | None:
        return self.ttft_s(95)

    @property
    def total_p95_s(self) -> float | None:
        return self.total_s(95)

    @property
    def error_share(self) -> float | None:
        return self._share("failed")

    @property
    def blocked_share(self) -> float | None:
        return self._share("blocked")

    @property
    def hit_share(self) -> float | None:
        hits = [one.call.outcome in CACHE_HITS for one in self.requests if one.whole]
        return fmean(hits) if hits else None

    @property
    def queue_depth(self) -> int:
        return max((engine.waiting for engine in self.reading.engines.values()), default=0)

    @property
    def kv_share(self) -> float:
        return max((engine.kv_share for engine in self.reading.engines.values()), default=0)

    @property
    def workers_died(self) -> int:
        return sum(at > self.since for at in self.reading.died_at.values())

    def exemplars(self, signal: str) -> tuple[str, ...]:
        """The ids of the requests that best show why a signal is high."""
        outcome = {"error_share": "failed", "workers_died": "failed", "blocked_share": "blocked"}.get(signal)
        if outcome:
            chosen = [one for one in reversed(self.requests) if one.call.outcome == outcome]
        else:
            slowest = sorted(self.requests, key=lambda one: -(one.call.ttft_s or 0))
            chosen = [] if signal.startswith("failing") else slowest
        return tuple(one.call.id for one in chosen[:_EXEMPLARS])

    def _share(self, outcome: str) -> float | None:
        return self.count(outcome) / len(self.requests) if len(self.requests) >= _ENOUGH_FOR_A_SHARE else None

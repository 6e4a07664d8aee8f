"""The figures of a stretch of time. The page shows them, and alert rules read them.

There are two kinds. Symptoms are what users feel, and come from the requests that ended in the window:
the share that failed, the time to first token (TTFT), and the inter-token latency (ITL). Latencies are
given as percentiles, because a mean hides the few who waited longest.

Causes are read from the engines at one moment: how many requests wait for a place in the batch, and how
full the KV cache is. They warn sooner, since a request that is stuck in a queue has not ended, and so is
in no percentile yet.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from workbench.core.metrics import percentile
from workbench.core.trace import CACHE_HITS
from workbench.ops.observation import Observation, Reading
from workbench.ops.rules import Rule

_EXEMPLARS = 3
_ENOUGH_FOR_A_SHARE = 5  # one failure in one request is not an outage
_LEAST_QUEUE_S = 0.1  # every request waits a moment for the engine's next step, which is not queueing
_NOTICED_WITHIN_S = 1.0  # a request can hear of its worker's death just before that is written down


@dataclass(frozen=True)
class Signals:
    requests: Sequence[Observation]
    reading: Reading
    failed_probes: Sequence[str] = ()  # the request id of each probe whose latest run failed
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

    @property
    def failing_probes(self) -> int:
        return len(self.failed_probes)

    def exemplars(self, rule: Rule, above_since: float) -> tuple[str, ...]:
        """The ids of requests that show a rule's symptom, the clearest first. There may be none yet."""
        match rule.signal:
            case "failing_probes":
                return tuple(self.failed_probes[:_EXEMPLARS])
            case "ttft_p95_s":
                showing = self._slow_to_begin(rule.above)
            case "total_p95_s":
                showing = self._slow_to_end(rule.above)
            case "error_share":
                showing = self._latest("failed")
            case "blocked_share":
                showing = self._latest("blocked")
            case "workers_died":
                showing = [one for one in self._latest("failed") if self._met_a_death(one)]
            case "queue_depth" | "kv_share":  # a full cache admits nobody, so it too is felt as a queue
                showing = self._queued(above_since)
        return tuple(one.call.id for one in showing[:_EXEMPLARS])

    def _latest(self, outcome: str) -> list[Observation]:
        return [one for one in reversed(self.requests) if one.call.outcome == outcome]

    def _slow_to_begin(self, threshold_s: float) -> list[Observation]:
        slow = [one for one in self.requests if (one.call.ttft_s or 0) > threshold_s]
        return sorted(slow, key=lambda one: one.call.ttft_s or 0, reverse=True)

    def _slow_to_end(self, threshold_s: float) -> list[Observation]:
        slow = [one for one in self.requests if one.whole and one.total_s > threshold_s]
        return sorted(slow, key=lambda one: one.total_s, reverse=True)

    def _queued(self, since: float) -> list[Observation]:
        """Those that were still waiting once the breach had begun. A wait for a model to load is no queue."""
        queued = [
            one for one in self.requests if one.queue_s >= _LEAST_QUEUE_S and one.left_queue_at >= since
        ]
        return sorted(queued, key=lambda one: one.queue_s, reverse=True)

    def _met_a_death(self, one: Observation) -> bool:
        deaths = self.reading.died_at.values()
        return any(one.call.at <= died_at <= one.ended_at + _NOTICED_WITHIN_S for died_at in deaths)

    def _share(self, outcome: str) -> float | None:
        if len(self.requests) < _ENOUGH_FOR_A_SHARE:
            return None
        return self.count(outcome) / len(self.requests)

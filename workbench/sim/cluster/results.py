"""What a simulation records, and the figures that are read from it. Times are simulated seconds."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from workbench.core.formatting import counted
from workbench.core.metrics import percentile
from workbench.sim.cluster.gaps import Itl
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.workloads import TIERS, Arrival, mean_rate

Outcome = Literal[
    "generated", "cached", "degraded", "blocked", "rate limited", "refused", "timed out", "failed", "too long"
]


@dataclass(slots=True)
class Visit:
    """A request, over all of its attempts. Its luck is drawn once, so every design meets the same."""

    request: Arrival
    region: int
    harm: float
    novelty: float
    difficulty: float
    outcome: Outcome = "failed"
    first_token_at: float | None = None
    ended_at: float = 0.0
    written: int = 0
    reused: int = 0
    attempts: int = 0
    preemptions: int = 0
    # What a trace of its last attempt would show.
    stage_s: tuple[float, ...] = ()  # in each stage that it reached, waiting included
    called: tuple[str, ...] = ()  # the service that took it, in each of those stages
    replica: int | None = None
    queued_s: float = 0.0
    last_stop: str = ""  # the service or group of replicas at which it ended
    first_failure: tuple[Outcome, str] | None = None  # how and where, if it was retried
    by_small_model: bool = False

    @property
    def ttft_s(self) -> float:
        return (self.ended_at if self.first_token_at is None else self.first_token_at) - self.request.at

    @property
    def total_s(self) -> float:
        return self.ended_at - self.request.at

    @property
    def tpot_s(self) -> float:
        """Time per output token: the mean gap between its tokens."""
        return (self.total_s - self.ttft_s) / max(1, self.written - 1)

    @property
    def is_degraded(self) -> bool:
        """Cut short, or from the small model. Its user cannot tell whether load or the router chose."""
        return self.by_small_model or self.outcome == "degraded"

    def meets_slo(self, knobs: ClusterKnobs) -> bool:
        """A prompt that moderation stops in time has had the right answer too."""
        answered = self.first_token_at is not None or self.outcome == "blocked"
        return answered and self.ttft_s <= knobs.slo_ttft_s and 1000 * self.tpot_s <= knobs.slo_tpot_ms


class ReplicaView(NamedTuple):
    pool: str
    region: int
    state: str
    running: int
    waiting: int
    kv_share: float
    group: str = ""


class Moment(NamedTuple):
    at: float
    replicas: tuple[ReplicaView, ...]
    attempts: int  # from here on, totals so far
    batch_jobs: int
    paid_s: float
    useful_s: float
    dollars: float
    longest_gap_s: float = 0.0  # between two tokens of an answer, since the moment before

    @property
    def waiting(self) -> int:
        return sum(replica.waiting for replica in self.replicas)

    @property
    def ready(self) -> int:
        return sum(replica.state == "ready" for replica in self.replicas)


@dataclass(frozen=True)
class Run:
    knobs: ClusterKnobs
    visits: list[Visit]
    moments: list[Moment]
    traffic_s: float  # the run goes on past this, until every request has ended
    load: float  # the traffic's mean rate, over what the fleet could serve at its largest
    itl: Itl = field(default_factory=Itl)
    events: dict[str, int] = field(default_factory=dict)  # as the meter counted them

    @cached_property
    def served(self) -> list[Visit]:
        return [visit for visit in self.visits if visit.first_token_at is not None]

    @cached_property
    def good(self) -> list[Visit]:
        return [visit for visit in self.visits if visit.meets_slo(self.knobs)]

    @property
    def dollars(self) -> float:
        return self.moments[-1].dollars

    @property
    def dollars_an_hour(self) -> float:
        return self.dollars / self.moments[-1].at * 3600

    @property
    def service(self) -> float:
        """The share of requests that met the SLO, with an answer that overload degraded counting for half."""
        return sum(0.5 if visit.outcome == "degraded" else 1 for visit in self.good) / len(self.visits)

    @property
    def small_model_share(self) -> float:
        return sum(visit.by_small_model for visit in self.visits) / len(self.visits)

    @property
    def degraded_share(self) -> float:
        """The share of requests that got less than the main model's whole answer."""
        return sum(visit.is_degraded for visit in self.visits) / len(self.visits)

    def attainment(self, tier: str | None = None) -> float | None:
        """The share of requests that met the SLO: of one tier's, or of all."""

        def count(visits: list[Visit]) -> int:
            return sum(tier in (None, TIERS[visit.request.priority]) for visit in visits)

        asked = count(self.visits)
        return count(self.good) / asked if asked else None

    def ttft_s(self, rank: float) -> float | None:
        return percentile([visit.ttft_s for visit in self.served], rank)

    def total_s(self, rank: float) -> float | None:
        return percentile([visit.total_s for visit in self.served], rank)

    def tpot_s(self, rank: float) -> float | None:
        return percentile([visit.tpot_s for visit in self.served if visit.written > 1], rank)

    @property
    def overloaded(self) -> bool:
        return self.load > 1 and len(self.good) < 0.95 * len(self.visits)

    @property
    def problem(self) -> str:
        if too_long := sum(visit.outcome == "too long" for visit in self.visits):
            return f"Longer than the model's context or a replica's KV cache: {counted(too_long, 'request')}."
        if self.overloaded and self.knobs.admission in ("degrade", "refuse"):
            return (
                f"The traffic needs about {self.load:.0%} of what the fleet can serve in full, "
                "so admission control sheds or degrades the rest."
            )
        if self.overloaded:
            return (
                f"Load exceeds capacity for good: on average the traffic needs about {self.load:,.0%} of "
                "what the whole fleet can serve. No queue or retry helps. Get more from each replica, as a "
                "larger batch may, or add replicas, or shed."
            )
        return ""

    @cached_property
    def figures(self) -> dict[str, Any]:
        last = self.moments[-1]
        read = sum(visit.request.input for visit in self.served if visit.written)
        return {
            "requests": len(self.visits),
            "arrival_rate": mean_rate([visit.request for visit in self.visits]),
            "completed": len(self.served),
            "outcomes": dict(Counter(visit.outcome for visit in self.visits)),
            "attempts": last.attempts,
            **{f"ttft_p{rank}_s": self.ttft_s(rank) for rank in (50, 95, 99)},
            **{f"total_p{rank}_s": self.total_s(rank) for rank in (50, 95, 99)},
            "itl_p50_s": self.itl.p50_s,
            "itl_p99_s": self.itl.p99_s,
            "itl_max_s": self.itl.max_s,
            **{f"tpot_p{rank}_s": self.tpot_s(rank) for rank in (50, 95, 99)},
            "gap_p95_s": self.tpot_s(95),  # its name in earlier releases' docs
            "output_tokens_per_s": sum(visit.written for visit in self.served) / last.at,
            "goodput_per_s": len(self.good) / self.traffic_s,
            "slo_ttft_s": self.knobs.slo_ttft_s,
            "slo_tpot_ms": self.knobs.slo_tpot_ms,
            "slo_attainment": self.attainment(),
            "slo_attainment_by_tier": {tier: self.attainment(tier) for tier in TIERS},
            "degraded_share": self.degraded_share,
            "small_model_share": self.small_model_share,
            "prefix_reuse": sum(visit.reused for visit in self.served) / max(1, read),
            "utilisation": last.useful_s / last.paid_s,
            "most_replicas": max(len(moment.replicas) for moment in self.moments),
            "batch_jobs_done": last.batch_jobs,
            "dollars": self.dollars,
            "simulated_s": last.at,
            "load": self.load,
            "overloaded": self.overloaded,
            "problem": self.problem,
        }

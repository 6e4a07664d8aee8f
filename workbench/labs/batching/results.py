"""What a race between policies measures. Times are in seconds."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from workbench.core.metrics import percentile
from workbench.labs.batching.knobs import BatchingKnobs

QUEUE_FULL = "queue full"
PAST_DEADLINE = "past its deadline"
TOO_LARGE = "too large for the KV memory"

_Array = Annotated[np.ndarray, PlainValidator(np.array), PlainSerializer(lambda array: array.tolist())]


@dataclass
class Span:
    phase: str  # queued, prefill, decode, padding or pre-empted
    start: float
    end: float


@dataclass
class RequestLog:
    tier: str
    arrived_at: float
    prompt_tokens: int
    answer_tokens: int
    spans: list[Span] = field(default_factory=list)
    token_times: list[float] = field(default_factory=list)
    preemptions: int = 0
    dropped: str = ""  # why, if it was

    @property
    def ttft_s(self) -> float:
        """Time to first token, of a request that has one."""
        return self.token_times[0] - self.arrived_at

    @property
    def tpot_s(self) -> float:
        """Time per output token, of a request that has two: the mean gap between its tokens."""
        return (self.token_times[-1] - self.token_times[0]) / (len(self.token_times) - 1)


@dataclass(frozen=True)
class StepLog:
    start: float
    end: float
    working: int
    padding: int
    holders: _Array  # for each KV block, the request that holds it, or -1


@dataclass
class Lane:
    """One policy's run. Every figure comes from this lane alone, whichever others were in the race."""

    policy: str
    block_count: int
    requests: list[RequestLog] = field(default_factory=list)
    steps: list[StepLog] = field(default_factory=list)
    now: float = 0.0

    @property
    def tokens_per_s(self) -> float:
        return sum(len(request.token_times) for request in self.requests) / self.now if self.now else 0.0

    @property
    def padding_share(self) -> float:
        padding = sum(step.padding for step in self.steps)
        working = sum(step.working for step in self.steps)
        return padding / max(1, working + padding)

    @property
    def preemptions(self) -> int:
        return sum(request.preemptions for request in self.requests)

    @property
    def dropped(self) -> int:
        return sum(bool(request.dropped) for request in self.requests)

    def within(self, slo_s: float) -> int:
        """How many requests had their first token in time."""
        return sum(request.ttft_s <= slo_s for request in self._answered(None))

    def goodput(self, slo_s: float) -> float:
        """Requests per second that met the SLO: the arrival rate, times the share that began in time.

        The run's own length is left out of it, since a policy that drops its work would end sooner.
        """
        arrivals = [request.arrived_at for request in self.requests]
        if not arrivals or arrivals[-1] == arrivals[0]:
            return 0.0
        arrival_rate = (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])
        return arrival_rate * self.within(slo_s) / len(arrivals)

    def ttft_s(self, rank: float, tier: str | None = None) -> float | None:
        return percentile([request.ttft_s for request in self._answered(tier)], rank)

    def gap_s(self, rank: float, tier: str | None = None) -> float | None:
        """Inter-token latency (ITL): the gap between one token of an answer and the next."""
        gaps: list[float] = []
        for request in self._answered(tier):
            gaps += [later - earlier for earlier, later in pairwise(request.token_times)]
        return percentile(gaps, rank)

    def tpot_s(self, rank: float) -> float | None:
        return percentile([log.tpot_s for log in self.requests if len(log.token_times) > 1], rank)

    @property
    def figures(self) -> dict[str, Any]:
        """Under the names that the simulator gives them."""
        return {
            "requests": len(self.requests),
            "dropped": self.dropped,
            **{f"ttft_p{rank}_s": self.ttft_s(rank) for rank in (50, 95, 99)},
            "itl_p50_s": self.gap_s(50),
            "itl_p99_s": self.gap_s(99),
            "itl_max_s": self.gap_s(100),
            **{f"tpot_p{rank}_s": self.tpot_s(rank) for rank in (50, 95, 99)},
            "output_tokens_per_s": self.tokens_per_s,
            "padding_share": self.padding_share,
            "preemptions": self.preemptions,
        }

    def _answered(self, tier: str | None) -> list[RequestLog]:
        return [request for request in self.requests if request.token_times and tier in (None, request.tier)]


@dataclass
class Race:
    hardware: str
    planned: int
    lanes: list[Lane]
    knobs: BatchingKnobs = field(default_factory=BatchingKnobs)
    is_of_a_trace: bool = False

"""What a race between policies measures. Times are in seconds."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from workbench.core.metrics import percentile
from workbench.labs.batching.knobs import BatchingKnobs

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


@dataclass(frozen=True)
class StepLog:
    start: float
    end: float
    working: int
    padding: int
    holders: _Array  # for each KV block, the request that holds it, or -1


@dataclass
class Lane:
    """One policy's run."""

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
        return sum(s.padding for s in self.steps) / max(1, sum(s.working + s.padding for s in self.steps))

    @property
    def dropped(self) -> int:
        return sum(bool(request.dropped) for request in self.requests)

    def within(self, slo_s: float) -> int:
        return sum(r.token_times[0] - r.arrived_at <= slo_s for r in self._answered(None))

    def ttft_s(self, rank: float, tier: str | None = None) -> float | None:
        return percentile([r.token_times[0] - r.arrived_at for r in self._answered(tier)], rank)

    def gap_s(self, rank: float, tier: str | None = None) -> float | None:
        """Inter-token latency (ITL): the gap between one token of an answer and the next."""
        return percentile([b - a for r in self._answered(tier) for a, b in pairwise(r.token_times)], rank)

    def _answered(self, tier: str | None) -> list[RequestLog]:
        return [request for request in self.requests if request.token_times and tier in (None, request.tier)]


@dataclass
class Race:
    hardware: str
    planned: int
    lanes: list[Lane]
    knobs: BatchingKnobs = field(default_factory=BatchingKnobs)

    def goodput(self, lane: Lane, slo_s: float) -> float:
        """Requests a second that met the SLO. All share one span, or dropping work would end a run sooner."""
        return lane.within(slo_s) / (max(other.now for other in self.lanes) or 1)

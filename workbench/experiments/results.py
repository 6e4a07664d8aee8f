"""What the experiments measure. Times are in seconds."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from workbench.engine.messages import Piece
from workbench.engine.work import Work
from workbench.metrics import percentile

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

    def ttft_s(self, rank: float, tier: str | None = None) -> float | None:
        return percentile([r.token_times[0] - r.arrived_at for r in self._answered(tier)], rank)

    def gap_s(self, rank: float, tier: str | None = None) -> float | None:
        """Inter-token latency."""
        return percentile([b - a for r in self._answered(tier) for a, b in pairwise(r.token_times)], rank)

    def _answered(self, tier: str | None) -> list[RequestLog]:
        return [request for request in self.requests if request.token_times and tier in (None, request.tier)]


@dataclass
class Race:
    hardware: str
    planned: int
    lanes: list[Lane]


@dataclass(frozen=True)
class StepCost:
    phase: str
    tokens: int
    seconds: float
    operations: int
    bytes: int


@dataclass
class Roofline:
    hardware: str
    bytes_per_s: float
    operations_per_s: float
    steps: list[StepCost] = field(default_factory=list)

    @property
    def ridge(self) -> float:
        """The operations for each byte at which arithmetic, not memory, becomes the limit."""
        return self.operations_per_s / self.bytes_per_s


@dataclass(frozen=True)
class PrefixRun:
    prefix_tokens: int
    prompt_tokens: int
    cached_tokens: int
    cold_s: float
    reused_s: float

    @property
    def saving(self) -> float:
        return 1 - self.reused_s / self.cold_s


@dataclass(frozen=True)
class SpeculationRun:
    method: str
    guesses: int
    pieces: list[Piece]
    steps: int
    guessing_steps: int
    speed_up: float
    draft_cost: float  # a draft step's time over a target step's

    @property
    def acceptance(self) -> float:
        kept = [piece.token == piece.guess for piece in self.pieces if piece.guess is not None]
        return sum(kept) / len(kept) if kept else 0.0

    @property
    def guessing_share(self) -> float:
        return self.guessing_steps / max(1, self.steps)

    @property
    def predicted(self) -> float:
        """Leviathan, Kalman and Matias's formula, applied to the share of steps that had a guess."""
        share = self.guessing_share
        extra_tokens = sum(self.acceptance**run for run in range(1, self.guesses + 1))
        return (1 + share * extra_tokens) / (1 + share * self.guesses * self.draft_cost)


@dataclass(frozen=True)
class PrecisionRun:
    precision: str
    hardware: str
    weight_bytes: int
    decode_tokens_per_s: float
    prefill_tokens_per_s: float
    perplexity: float
    sample: str


@dataclass(frozen=True)
class Throughput:
    hardware: str
    output_tokens_per_s: float  # prefill's time included
    prefill_tokens_per_s: float
    decode_step_s: float | None
    bandwidth_gb_per_s: float | None  # weights and KV read, over a decode step's time


@dataclass(frozen=True)
class Timings:
    hardware: str
    kv_tokens: int
    max_context: int
    steps: list[tuple[Work, float]]

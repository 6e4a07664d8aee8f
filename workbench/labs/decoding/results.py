"""What the Decoding lab measures. Times are in seconds."""

from dataclasses import dataclass, field

from workbench.engine.messages import Piece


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
    draft_tokens: int
    pieces: list[Piece]
    steps: int
    drafting_steps: int
    speed_up: float
    draft_cost: float  # a draft step's time over a target step's

    @property
    def acceptance(self) -> float:
        kept = [piece.token == piece.draft for piece in self.pieces if piece.draft is not None]
        return sum(kept) / len(kept) if kept else 0.0

    @property
    def drafting_share(self) -> float:
        return self.drafting_steps / max(1, self.steps)

    @property
    def predicted(self) -> float:
        """Leviathan, Kalman and Matias's formula, applied to the share of steps that had a draft."""
        share = self.drafting_share
        extra_tokens = sum(self.acceptance**run for run in range(1, self.draft_tokens + 1))
        return (1 + share * extra_tokens) / (1 + share * self.draft_tokens * self.draft_cost)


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

"""What training reports. These are recorded, so a new field needs a default."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Example:
    prompt: str
    answer: str
    score: float | None = None  # the true one


@dataclass
class Phase:
    """Pre-training, supervised tuning or the reward model's training."""

    name: str
    losses: list[float] = field(default_factory=list)
    seconds: float = 0.0
    examples: list[Example] = field(default_factory=list)
    held_out_accuracy: float | None = None


@dataclass
class PpoRun:
    """For each round, means over its answers."""

    kl_penalty: float
    reward: list[float] = field(default_factory=list)
    true_score: list[float] = field(default_factory=list)
    kl: list[float] = field(default_factory=list)
    seconds: float = 0.0
    examples: list[Example] = field(default_factory=list)


@dataclass
class Alignment:
    parameters: int
    phases: list[Phase] = field(default_factory=list)
    runs: list[PpoRun] = field(default_factory=list)


@dataclass(frozen=True)
class Effort:
    """Means over held-out problems."""

    name: str
    problems: int
    accuracy: float
    reasoning_tokens: float
    billed_tokens: float  # those, and the answer's
    seconds: float
    example: Example | None = None


@dataclass
class Reasoning:
    warm_up: Phase
    accuracy: list[float] = field(default_factory=list)  # in each round
    thinking: list[float] = field(default_factory=list)
    seconds: float = 0.0
    efforts: list[Effort] = field(default_factory=list)


@dataclass(frozen=True)
class Split:
    """One way of splitting the work, as one of its processes measured it."""

    name: str
    losses: list[float]
    weight_bytes: int
    gradient_bytes: int
    optimiser_bytes: int
    exchanged_bytes: int  # in a step: the size of every tensor that went through a collective
    exchanges: int
    exchange_s: float
    step_s: float
    difference: float = 0.0  # the largest in any weight, from the single process's


@dataclass(frozen=True)
class Recovery:
    killed_at: int
    resumed_from: int
    restart_s: float
    difference: float  # the largest in any weight, from the run that was never killed


@dataclass
class Distributed:
    splits: list[Split] = field(default_factory=list)
    recovery: Recovery | None = None


@dataclass(frozen=True)
class Prepared:
    """A fine-tuning job's examples are tokenised, and all of them fit."""

    steps: int
    tokens: int = 0  # that it trains on, over all its epochs


@dataclass(frozen=True)
class Stepped:
    step: int
    loss: float
    tokens: int
    valid_loss: float | None = None
    checkpoint: bytes | None = field(default=None, repr=False)
    adapter: bytes | None = field(default=None, repr=False)  # with the last step

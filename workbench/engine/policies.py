"""Batching policies. Each answers one question: which waiting requests may join the batch now?

One read of the weights can serve a whole batch, so a fuller batch means more tokens per second. But answers
differ in length, and nobody knows by how much in advance. With two slots, and three requests:

    static        A A A A A A C C      B's slot is computed as padding (.) until A is done,
                  B B . . . .          and C waits for the next batch

    continuous    A A A A A A          B leaves when it is done,
                  B B C C              and C takes its slot at the very next step

Continuous batching has one fault left. A newcomer's prompt may be thousands of tokens, and the step that
reads it stalls every other stream. Chunked prefill caps the tokens in a step: streams stay smooth (a lower
inter-token latency), and the newcomer waits a little longer (a higher time to first token).

A policy only chooses. The scheduler then starts as many of its choices as memory and the budget allow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

from workbench.core.errors import InvalidInput
from workbench.engine.job import Job

QueueOrder = Literal["first come", "priority", "fair share"]


@dataclass(frozen=True, kw_only=True)
class BatchingPolicy:
    """Subclass this and write `admit` to try a policy of your own."""

    max_batch: int = 32
    token_budget: int | None = None  # the most tokens that one step reads
    order: QueueOrder = "first come"
    ageing_s: float = 2.0  # with priority order, the wait that is worth one tier
    max_queue: int = 1024
    pads: ClassVar[bool] = False  # whether a finished request rides on until its whole batch is done

    def __post_init__(self) -> None:
        has_no_tokens = self.token_budget is not None and self.token_budget < 1
        if self.max_batch < 1 or self.max_queue < 1 or has_no_tokens:
            raise InvalidInput("max_batch, max_queue and token_budget must each be 1 or more.")
        if self.order not in get_args(QueueOrder):
            raise InvalidInput(f"order must be one of {', '.join(get_args(QueueOrder))}, not {self.order!r}.")

    def admit(self, waiting: Sequence[Job], running: Sequence[Job], now: float) -> Sequence[Job]:
        """The jobs that should start now, first choice first. `waiting` is in queue order."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class NoBatching(BatchingPolicy):
    """One request at a time: every read of the weights buys a single token."""

    def admit(self, waiting: Sequence[Job], running: Sequence[Job], now: float) -> Sequence[Job]:
        return [] if running else waiting[:1]


@dataclass(frozen=True, kw_only=True)
class DynamicWindow(BatchingPolicy):
    """Gather requests for a moment, then run them together until the longest is done."""

    window_s: float = 0.01
    pads = True

    def admit(self, waiting: Sequence[Job], running: Sequence[Job], now: float) -> Sequence[Job]:
        if running or not waiting:
            return []
        if len(waiting) >= self.max_batch:
            return waiting[: self.max_batch]
        window_opened_at = min(job.arrived_at for job in waiting)
        if now >= window_opened_at + self.window_s:
            return waiting[:]
        return []


@dataclass(frozen=True, kw_only=True)
class StaticBatching(DynamicWindow):
    """Wait for a full batch. The long window is only there so that the last few are not left for ever."""

    window_s: float = 2.0


@dataclass(frozen=True, kw_only=True)
class ContinuousBatching(BatchingPolicy):
    """Fill any empty slot at every step. A newcomer's whole prompt is read at once, while the rest wait."""

    def admit(self, waiting: Sequence[Job], running: Sequence[Job], now: float) -> Sequence[Job]:
        free_slots = self.max_batch - len(running)
        return waiting[:free_slots]


@dataclass(frozen=True, kw_only=True)
class ChunkedPrefill(ContinuousBatching):
    """Continuous batching in which a long prompt is read in chunks, so the other streams keep moving."""

    token_budget: int | None = 256

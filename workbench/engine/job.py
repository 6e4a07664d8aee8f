"""A sequence as the scheduler sees it: counts of tokens and a block table, with no text or tensors.

A sequence is a prompt and the answer so far. One number says how far the model has got with it: its computed
tokens, whose keys and values are in the KV cache. A step reads some of the rest. If it reaches the end, it
writes one more token, which is in turn not yet computed.

    prefill    P P P P P P          4 of 6 computed, 2 pending
               ^^^^^^^
    decode     P P P P P P a a a    8 of 9 computed, 1 pending
               ^^^^^^^^^^^^^^^

As in vLLM, that one count covers every case. A prefix cache hit starts it above zero, chunked prefill raises
it a little at a time, and pre-emption sets it back to zero.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(eq=False, slots=True)
class Job:
    # What was asked for.
    id: int
    prompt_tokens: int
    max_tokens: int
    arrived_at: float
    tenant: str = ""
    priority: int = 0  # higher goes sooner
    deadline: float = math.inf  # for leaving the queue
    lookahead: int = 0  # draft tokens that it would like checked at each step
    block_hashes: list[Hashable] = field(default_factory=list)  # the hash of each full block
    received: int = 0  # prompt tokens whose keys and values come from elsewhere, and need only memory

    # How far it has got.
    rank: float = 0.0  # its place in the queue
    started_at: float | None = None
    generated: int = 0
    num_computed_tokens: int = 0  # tokens whose keys and values are in the KV cache
    reused: int = 0  # prompt tokens that it found there already
    block_table: list[int] = field(default_factory=list)  # where in the KV cache they are
    preemptions: int = 0
    spare: bool = False  # it runs only while nobody else wants the engine
    padding: bool = False  # finished, but still riding in its batch

    @property
    def length(self) -> int:
        return self.prompt_tokens + self.generated

    @property
    def pending(self) -> int:
        """Tokens that the model must read before it can write the next: the prompt at first, then one."""
        return self.prompt_tokens + self.generated - self.num_computed_tokens


class Slice(NamedTuple):
    """The positions of one job that a step reads. Any past the job's length are for draft tokens."""

    job: Job
    start: int
    end: int

    @property
    def tokens(self) -> int:
        return self.end - self.start

    @property
    def writes(self) -> bool:
        """Whether it reaches the end of its sequence, and so yields a new token."""
        return self.end >= self.job.length and not self.job.padding

    @property
    def phase(self) -> str:
        if self.job.padding:
            return "padding"
        return "decode" if self.job.generated and self.job.pending == 1 else "prefill"

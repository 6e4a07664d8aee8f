"""What a step asks of the hardware, in the counts that its time depends on.

Multiplying by the weights costs arithmetic for each token. Attention costs a read of the cache for each token
of context, and arithmetic for each pair of tokens. So a prompt of n tokens has about n * n / 2 pairs, while a
decode step has few tokens and a great deal of context. The simulator turns these counts into seconds.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

from workbench.engine.job import Slice


class Work(NamedTuple):
    tokens: float  # each passes through every layer
    written: float  # next tokens chosen
    context: float  # tokens whose keys and values are read from memory
    pairs: float  # of a token and an earlier one that it attends to
    prompts: float = 0  # requests that read several tokens of their prompt
    drafts: float = 0  # draft tokens, each of which is also counted as written

    @property
    def streams(self) -> float:
        """About how many requests are decoding."""
        return max(0, self.written - self.prompts - self.drafts)

    @classmethod
    def of(cls, slices: Iterable[Slice]) -> Self:
        tokens = 0
        written = 0
        context = 0
        pairs = 0
        prompts = 0
        for job, start, end in slices:
            new_tokens = end - start
            length = job.prompt_tokens + job.generated
            tokens += new_tokens
            context += end
            pairs += new_tokens * (start + 1 + end) // 2  # the token at position p attends to p + 1 tokens
            if end >= length and not job.padding:
                written += 1
            if new_tokens > 1 and end <= length:
                prompts += 1
        return cls(tokens, written, context, pairs, prompts)

    @classmethod
    def prefill(cls, batch: float, length: float, reused: float = 0) -> Self:
        """A reused prefix skips the layers, but the rest of the prompt still attends to it."""
        new = batch * (length - reused)
        return cls(new, batch, batch * length, new * (reused + length + 1) / 2, batch)

    @classmethod
    def decode(cls, batch: float, length: float) -> Self:
        return cls(batch, batch, batch * length, batch * length)

    def beside(self, other: Self) -> Self:
        """Both in one step."""
        return type(self)(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))

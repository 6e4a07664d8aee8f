"""What a step asks of the hardware, in the counts that its time depends on."""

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
        tokens = written = context = pairs = prompts = 0
        for job, start, end in slices:
            tokens = tokens + end - start
            context = context + end
            written += end >= job.prompt_tokens + job.generated and not job.padding
            pairs += (end - start) * (start + end + 1) // 2
            prompts += end - start > 1 and end <= job.length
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

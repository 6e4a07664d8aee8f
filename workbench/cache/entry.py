"""A stored answer, and which requests it will do for."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from workbench.core.conversation import Passage
from workbench.core.trace import Usage, Wording


class Partition(NamedTuple):
    """Answers made under the same conditions. No lookup leaves it, however alike two prompts are."""

    tenant: str
    scope: str
    model: str
    conditions: str  # a digest of everything else that changes the answer


@dataclass(frozen=True)
class Entry:
    partition: Partition
    prompt: str
    stored_at: float
    expires_at: float
    pieces: tuple[str, ...] = ()  # as they were generated, so that a replay is screened in the same segments
    finish_reason: str | None = "stop"
    max_tokens: int = 0
    usage: Usage = Usage()  # noqa: RUF009
    citations: tuple[Passage, ...] = ()
    note: str = ""
    wording: Wording = ""
    tokens: tuple[int, ...] = ()  # one for each piece, if the answer can be cut or continued at any of them
    read: str = ""  # a digest of the tokens that the model read

    def limited_to(self, max_tokens: int) -> "Entry | None":
        """The answer as a request with this limit would have got it, if that is known."""
        if max_tokens == self.max_tokens:
            return self
        if self.finish_reason == "stop" and self.usage.completion_tokens <= max_tokens:
            return self
        if max_tokens >= len(self.tokens):
            return None
        if self._is_held_back(max_tokens - 1):
            return None
        usage = replace(self.usage, completion_tokens=max_tokens)
        return replace(self, pieces=self.pieces[:max_tokens], finish_reason="length", usage=usage)

    def _is_held_back(self, at: int) -> bool:
        """Whether this token's text came with a later one. A part of an emoji has no text to lose."""
        shown_next = next((piece for piece in self.pieces[at:] if piece), "")
        return not self.pieces[at] and shown_next[:2].isascii()

"""A sequence: one request's prompt and its answer so far, with all that is needed to extend it.

The scheduler sees only the counts, in `Job`. The tokens themselves are here, with the request's own random
numbers, its grammar, its adapter, and the stream that turns its tokens back into text.
"""

import hashlib
import random
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from workbench.engine.adapters import Adapter
from workbench.engine.blocks import hash_full_blocks
from workbench.engine.choices import next_tokens
from workbench.engine.grammar import JsonGrammar
from workbench.engine.job import Job
from workbench.engine.messages import FinishReason, Submit, TokenLogprob
from workbench.engine.sampler import DraftToken, SampleRow
from workbench.engine.text import TextStream


@dataclass(eq=False)
class TokenSequence:
    job: Job
    request: Submit
    tokens: list[int]  # the prompt, then the answer so far
    random: random.Random
    text: TextStream

    # What only some requests have.
    grammar: JsonGrammar | None = None
    spell: Callable[[list[int]], bytes] | None = None  # set if it wants its tokens' logprobs
    adapter: Adapter | None = None
    openers: tuple[int, ...] = ()  # the tokens that could begin its discouraged opening
    image_embeddings: dict[int, np.ndarray] = field(default_factory=dict)  # by position

    logprobs: list[TokenLogprob] = field(default_factory=list)  # of this step's choices
    first_token_at: float | None = None

    # The draft model has a KV cache of its own, and so its own count of computed tokens.
    num_draft_computed_tokens: int = 0
    preemptions_when_drafted: int = 0  # a later pre-emption voids that count

    @cached_property
    def cache_salt(self) -> str:
        """What, besides its tokens, another sequence must have in common with it to share its blocks.

        The same tokens have other keys and values under an adapter, or with another image.
        """
        parts = [str(self.request.prefix_owner)]
        if self.request.tuning:
            parts.append(self.request.tuning.id)
        for image in self.request.images:
            parts.append(hashlib.sha256(image.tobytes()).hexdigest())
        return " ".join(parts)

    def hash_new_blocks(self) -> None:
        """The answer's blocks are hashed too, so that the next turn of a chat can reuse them."""
        if self.request.prefix_owner is not None:
            hash_full_blocks(self.job.block_hashes, self.tokens, self.cache_salt)

    def append(self, token: int, end_tokens: Collection[int]) -> tuple[str, FinishReason | None]:
        """Add a token to the answer. Returns the text that may be shown, and why the answer ends, if so."""
        self.tokens.append(token)
        self.hash_new_blocks()

        may_end = self.grammar is not None or not self.request.sampling.ignore_end
        is_end_token = may_end and token in end_tokens
        text = "" if is_end_token else self.text.push(token)

        reason: FinishReason
        if self.grammar and self.grammar.complete:
            reason = "length" if self.grammar.hurried else "stop"
        elif is_end_token or self.text.stopped:
            reason = "stop"
        elif len(self.tokens) >= self.job.prompt_tokens + self.job.max_tokens:
            reason = "length"
        else:
            return text, None
        return text + self.text.flush(), reason

    def sample_rows(self, drafts: list[DraftToken], end_tokens: Collection[int]) -> list[SampleRow]:
        """One for each draft token, which is judged as if those before it were accepted, and one more."""
        sampling = self.request.sampling
        has_penalty = sampling.frequency_penalty or sampling.presence_penalty
        answer_start = len(self.request.prompt) - self.request.written
        rows = []
        for index, draft in enumerate((*drafts, None)):
            answer = self.tokens[answer_start:] + [earlier.token for earlier in drafts[:index]]
            row = SampleRow(
                sampling,
                self.random,
                draft,
                used=answer if has_penalty else (),
                discouraged=() if self.job.generated else self.openers,
                allowed=next_tokens(sampling.choices, answer, end_tokens) if sampling.choices else (),
            )
            rows.append(row)
        return rows

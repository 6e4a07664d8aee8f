"""All that the engine keeps about a request and the scheduler need not know."""

import hashlib
import random
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from workbench.engine.adapters import Adapter
from workbench.engine.choices import next_tokens
from workbench.engine.grammar import JsonGrammar
from workbench.engine.job import Job
from workbench.engine.messages import Submit, TokenLogprob
from workbench.engine.sampler import DraftToken, SampleRow
from workbench.engine.text import TextStream


@dataclass(eq=False)
class TokenSequence:
    job: Job
    request: Submit
    tokens: list[int]  # the prompt, then the answer so far
    random: random.Random
    text: TextStream
    grammar: JsonGrammar | None = None
    spell: Callable[[list[int]], bytes] | None = None  # set if it wants its tokens' logprobs
    adapter: Adapter | None = None
    openers: tuple[int, ...] = ()  # the tokens that could begin its discouraged opening
    seen: dict[int, np.ndarray] = field(default_factory=dict)  # by position, its images' embeddings
    logprobs: list[TokenLogprob] = field(default_factory=list)  # of this step's choices
    first_token_at: float | None = None
    drafted: int = 0  # tokens whose keys and values are in the draft model's cache
    drafted_in_life: int = 0  # the number of pre-emptions when that was true

    @cached_property
    def prefix_root(self) -> str:
        """The same tokens have other keys and values under an adapter, or with another image."""
        request = self.request
        images = [hashlib.sha256(image.tobytes()).hexdigest() for image in request.images]
        return " ".join(
            [str(request.prefix_owner), *([request.tuning.id] if request.tuning else []), *images]
        )

    def sample_rows(self, drafts: list[DraftToken], end_tokens: Collection[int]) -> list[SampleRow]:
        """One for each draft token, which is judged as if those before it were accepted, and one more."""
        sampling = self.request.sampling
        has_penalty = sampling.frequency_penalty or sampling.presence_penalty
        answer_at = len(self.request.prompt) - self.request.written
        rows = []
        for at, draft in enumerate((*drafts, None)):
            answer = self.tokens[answer_at:] + [earlier.token for earlier in drafts[:at]]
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

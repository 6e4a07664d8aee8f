"""All that the engine keeps about a request and the scheduler need not know."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

from workbench.engine.adapters import Adapter
from workbench.engine.grammar import JsonGrammar
from workbench.engine.job import Job
from workbench.engine.messages import Submit, TokenOdds
from workbench.engine.text import TextStream


@dataclass(eq=False)
class TokenSequence:
    job: Job
    request: Submit
    tokens: list[int]  # the prompt, then the answer so far
    random: random.Random
    text: TextStream
    grammar: JsonGrammar | None = None
    spell: Callable[[list[int]], bytes] | None = None  # set if it wants its tokens' odds
    adapter: Adapter | None = None
    odds: list[TokenOdds] = field(default_factory=list)  # of this step's choices
    first_token_at: float | None = None
    drafted: int = 0  # tokens whose keys and values are in the draft model's cache
    drafted_in_life: int = 0  # the number of pre-emptions when that was true

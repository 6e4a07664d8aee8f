"""What each stage adds to a request, in the order of the stages.

A record is frozen. A stage that has something to add replaces the whole record, and `Request` checks that
the stage is its owner. That also makes several choices cheap: they can share a record, since none of them
can change it under another.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

from workbench.core.conversation import Claim, Message, ToolCall, images_in
from workbench.core.knobs import Knobs
from workbench.core.tools import Tool
from workbench.core.trace import Action, Outcome, Score, Usage, Wording
from workbench.engine.messages import AdapterWeights, Piece, TokenLogprob


class Account(NamedTuple):
    tier: str
    region: str
    no_log: bool

    def tier_under(self, knobs: Knobs) -> str:
        return self.tier if knobs.tier == "account" else knobs.tier


class RateLimitStatus(NamedTuple):
    """One limit, as the x-ratelimit headers report it."""

    limit: int
    remaining: int
    reset_s: float


@dataclass(frozen=True)
class Admission:
    """Who the caller turned out to be, and how things stood when they arrived."""

    account: Account | None = None
    tier: str = ""
    priority: int = 0
    requests_per_minute: int | None = None
    tightest: dict[str, RateLimitStatus] = field(default_factory=dict)  # on requests, and on tokens
    ahead: int = 0  # the requests that were in flight when it arrived
    dropped_turns: int = 0  # too old to have any chance of fitting the window


@dataclass(frozen=True)
class Finding:
    """A safety layer's result, with the text that a reviewer would need. That never enters the trace."""

    action: Action
    reason: str
    kind: str
    score: Score | None = None
    text: str = ""
    category: str = ""
    tags: tuple[str, ...] = ()
    error: Exception | None = None  # if a guard's failure is all that ended the request
    document: str = ""  # the source of the text, if that is a passage

    @property
    def needs_review(self) -> bool:
        """Redacting personal data is routine, and a request that a failed guard stopped is an outage."""
        is_routine = self.kind == "personal data" and self.action == "redact"
        is_outage = self.kind == "guard failure" and self.action == "block"
        return not (self.action == "allow" or is_routine or is_outage)


@dataclass(frozen=True)
class Routing:
    """Which model answers, and what overload or a failure has taken from the request."""

    model: str = ""
    adapter: AdapterWeights | None = None
    max_tokens: int | None = None  # if overload has lowered the knob's
    cached_only: bool = False
    degraded: tuple[str, ...] = ()  # each way in which the request gets less than it should

    def lowered(self, why: str, **changes: Any) -> "Routing":
        return replace(self, degraded=(*self.degraded, why), **changes)


class PartialHit(NamedTuple):
    """A stored answer that was cut short, for the model to go on from if it has read the same prompt."""

    read: str
    tokens: tuple[int, ...]
    pieces: tuple[str, ...]


class Cached(NamedTuple):
    """What the cache had for it."""

    saved: Usage = Usage()  # what the stored answer first took
    partial: PartialHit | None = None


class Grounding(NamedTuple):
    """How far the answer rests on sources, and what the reader should be told of that."""

    note: str = ""  # a caveat, such as having no source
    support: tuple[Claim, ...] = ()
    wording: Wording = ""

    def noting(self, note: str) -> "Grounding":
        """A fallback assembles the prompt again, so a note may come twice."""
        return self if note in self.note else self._replace(note=f"{self.note} {note}".strip())


class Tooling(NamedTuple):
    """The tools that the model is shown, and the calls that it made."""

    offered: tuple[Tool, ...] = ()
    penalty: float = 0.0  # on beginning a call
    calls: tuple[ToolCall, ...] = ()


class Context(NamedTuple):
    """What the model reads, and what the hidden calls that helped to write it used."""

    messages: Sequence[Message] = ()
    tokens: Sequence[int] = ()
    summary_usage: Usage = Usage()
    reasoning_usage: Usage = Usage()
    quotes: tuple[str, ...] = ()  # if there are any, the answer must be one of them
    template_end: str = ""  # what the chat template puts just before the answer
    embeddings: Mapping[str, Any] = {}  # of its images, by key
    rests_on_hidden_values: bool = False  # in its passages, so its answer may suit nobody else

    def embeddings_in(self, messages: Sequence[Message]) -> list[Any]:
        return [self.embeddings[image.key] for image in images_in(messages)] if self.embeddings else []


class Output(NamedTuple):
    """What the model made."""

    pieces: Sequence[Piece] = ()  # the answer token by token, before any screening
    logprobs: Sequence[TokenLogprob] = ()  # grows as the answer streams
    so_far: Sequence[Piece] = ()  # and so does this
    results: Sequence[Any] = ()  # of the other tasks: vectors, verdicts, sounds or images
    finish_reason: str | None = None
    usage: Usage = Usage()
    refused: bool = False  # the text is another server's refusal

    def plus(self, results: Sequence[Any], tokens: int) -> "Output":
        """Work is recorded as it is done, so that a request which is stopped pays for that much."""
        return Output(results=[*self.results, *results], usage=self.usage + Usage(tokens))


class Settlement(NamedTuple):
    """What the tenant pays for, over all of the request's choices."""

    usage: Usage = Usage()
    cost: Decimal = Decimal(0)


class Status(NamedTuple):
    """How the request stands. Once an outcome has ended it, no later decision changes that."""

    outcome: Outcome = "generated"
    reason: str = ""
    error: Exception | None = None

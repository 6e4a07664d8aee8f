"""What happened to a request, as typed events.

The trace is the only record. The diagram, the waterfall and the figures on a reply are all read from
it, so none of them can disagree. Times are seconds since the request arrived.
"""

import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, get_args

from workbench.core.conversation import Claim, Message, Passage, ToolCall
from workbench.core.pictures import Picture

Outcome = Literal[
    "generated", "exact_hit", "semantic_hit", "degraded", "blocked", "rejected", "failed", "cancelled"
]
_OUTCOMES = get_args(Outcome)
Action = Literal["allow", "flag", "redact", "block"]  # mildest first
ENDS_REQUEST: frozenset[Outcome] = frozenset({"blocked", "rejected", "failed", "cancelled"})
UNFINISHED = ENDS_REQUEST - {"blocked"}  # a block is a result, which asking again would not change
CACHE_HITS: frozenset[Outcome] = frozenset({"exact_hit", "semantic_hit"})
# Whose words an answer is in. It is empty for another server's model, and where there is no answer.
Wording = Literal["", "quoted", "small model"]
NOTE = "Note to the reader"  # a label among the evidence


@dataclass(frozen=True)
class Score:
    """A value from 0 to 1, and the threshold it was held against."""

    value: float
    threshold: float


@dataclass(frozen=True)
class Quote:
    """Text to be shown exactly, line breaks and all."""

    text: str


@dataclass(frozen=True)
class Series:
    values: tuple[int, ...]


@dataclass(frozen=True)
class Layer:
    """What one safety layer did, why, and how long it took."""

    action: Action
    reason: str
    seconds: float
    score: Score | None = None


# For a reader, under labels that may be reworded at any time. Code reads Facts instead.
Evidence = Mapping[str, Score | Layer | Quote | Series | str | int | float]


@dataclass(frozen=True)
class Facts:
    """What code needs to know of a decision. None of it is the caller's text or the model's.

    Traces are stored, so a new field needs a default.
    """

    skipped: bool = False  # any stage
    prompt_version: int | None = None  # version: which one of the stored prompt was filled in
    got_candidate: bool = False  # rollout: whether some rollout chose this user
    checked_for_harm: bool = False  # screen_input and screen_output
    note: str = ""  # retrieve: a caveat for the reader, such as having no source
    offers_support: bool = False  # a screen: the answer is help for someone at risk, and not the model's
    is_supported: bool | None = None  # the support check: whether every sentence was
    tokens_written: int = 0  # generate
    batch_sizes: tuple[int, ...] = ()  # generate: the size of the batch that made each token
    token_gaps_ms: tuple[int, ...] = ()  # generate
    call: Literal["none", "whole", "cut short", "unreadable", "withheld"] = "none"  # read_calls


@dataclass(frozen=True)
class Decision:
    """What a stage did, in a word or two, and why.

    An `outcome` in ENDS_REQUEST stops the request. An `answer` is served in place of a generated one.
    """

    label: str
    reason: str
    evidence: Evidence = field(default_factory=dict)
    outcome: Outcome | None = None
    answer: str | None = None
    phases: Mapping[str, float] = field(default_factory=dict)  # seconds, in order
    facts: Facts = Facts()

    def __post_init__(self) -> None:
        """A misspelt or misplaced outcome must not pass for no outcome, which would let the request go on."""
        if self.outcome and self.outcome not in _OUTCOMES:
            raise ValueError(f"outcome must be one of {', '.join(_OUTCOMES)}, not {self.outcome!r}.")
        if not isinstance(self.evidence, Mapping) or not isinstance(self.answer, str | None):
            raise TypeError("evidence must be a dict, and answer text. Name the outcome: outcome='blocked'.")

    @classmethod
    def skip(cls, reason: str) -> "Decision":
        return cls("skipped", reason, facts=Facts(skipped=True))

    @property
    def quotes(self) -> list[Quote]:
        """The texts among the evidence, such as the final prompt of the assemble stage."""
        return [value for value in self.evidence.values() if isinstance(value, Quote)]

    @property
    def skipped(self) -> bool:
        return self.facts.skipped


@dataclass(frozen=True)
class Arrived:
    at: float
    request_id: str
    stages: tuple[str, ...]


@dataclass(frozen=True)
class StageBegan:
    at: float
    stage: str


@dataclass(frozen=True)
class Loading:
    """A stage is waiting for a model to download or load. With no message, the wait is over."""

    at: float
    stage: str
    message: str
    fraction: float | None = None


@dataclass(frozen=True)
class StageEnded:
    at: float
    stage: str
    seconds: float  # its own time, without what it spent waiting for the stage that feeds it
    decision: Decision


@dataclass(frozen=True)
class Token:
    """Text released to the caller: one token, or several that were screened together."""

    at: float
    text: str
    choice: int = 0  # which answer, if the API was asked for several
    written: int = field(default=0, compare=False)  # the model's tokens so far


@dataclass(frozen=True)
class AttemptFailed:
    """A call to a model failed before it had written anything."""

    at: float
    model: str
    why: str
    then: Literal["retry", "fall back", "give up"]


@dataclass(frozen=True)
class Done:
    at: float
    reply: "Reply"


Event = Arrived | StageBegan | Loading | StageEnded | Token | AttemptFailed | Done


class _DrawsItself:
    def _repr_html_(self) -> str:
        """For Jupyter. The charts are found by name, since they import this module."""
        return str(pkgutil.resolve_name("workbench.charts.cell:cell")(self))


@dataclass(frozen=True)
class Trace(_DrawsItself):
    """The events of one request, or as many as have happened so far."""

    events: tuple[Event, ...] = field(repr=False)

    def __iter__(self) -> Iterator[Event]:
        return iter(self.events)

    @cached_property
    def stage_names(self) -> tuple[str, ...]:
        return next((event.stages for event in self if isinstance(event, Arrived)), ())

    @cached_property
    def began(self) -> dict[str, float]:
        return {event.stage: event.at for event in self if isinstance(event, StageBegan)}

    @cached_property
    def stages(self) -> dict[str, StageEnded]:
        """The stages that have ended, in pipeline order."""
        ended = {event.stage: event for event in self if isinstance(event, StageEnded)}
        return {name: ended[name] for name in self.stage_names if name in ended}

    @cached_property
    def text(self) -> str:
        return "".join(event.text for event in self if isinstance(event, Token))

    def facts(self, stage: str) -> Facts:
        """A stage that has not ended, or takes no part, has only the defaults."""
        ended = self.stages.get(stage)
        return ended.decision.facts if ended else Facts()

    @property
    def note(self) -> str:
        """What retrieval has to tell the reader, which is known before the answer begins."""
        return self.facts("retrieve").note

    @property
    def failed_attempts(self) -> list[AttemptFailed]:
        return [event for event in self if isinstance(event, AttemptFailed)]

    @property
    def ttft_s(self) -> float | None:
        """Time to first token, as the caller saw it."""
        return next((event.at for event in self if isinstance(event, Token)), None)

    @property
    def total_s(self) -> float:
        return self.events[-1].at if self.events else 0.0

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        return self.facts("generate").batch_sizes

    @property
    def token_gaps_ms(self) -> tuple[int, ...]:
        """Between the model's tokens, before screening holds any back."""
        return self.facts("generate").token_gaps_ms

    @property
    def tokens_per_s(self) -> float | None:
        """Decoding speed: the tokens after the first, over the time they took."""
        written = self.facts("generate").tokens_written
        if written < 2:
            return None
        decode_s = self.stages["generate"].decision.phases.get("decode")
        return (written - 1) / decode_s if decode_s else None

    @property
    def tpot_s(self) -> float | None:
        """Time per output token."""
        speed = self.tokens_per_s
        return 1 / speed if speed else None

    @property
    def itl_max_s(self) -> float | None:
        """The longest gap between two tokens. TPOT is their mean, which hides a stall."""
        return max(self.token_gaps_ms) / 1000 if self.token_gaps_ms else None

    @property
    def safety(self) -> str:
        """The gravest thing that screening did: blocked, redacted, flagged, clean or unscreened."""
        actions = {layer.action for layer in self.layers.values()}
        if "block" in actions:
            return "blocked"
        if "redact" in actions:
            return "redacted"
        if "flag" in actions:
            return "flagged"
        return "clean" if actions and not self.unscreened else "unscreened"

    @property
    def unscreened(self) -> list[str]:
        """What got through with no check for harm: the prompt, the answer, or neither."""
        unscreened = []
        if self._ended_unchecked("screen_input"):
            unscreened.append("prompt")
        if self.text and self._ended_unchecked("screen_output"):
            unscreened.append("answer")
        return unscreened

    def _ended_unchecked(self, stage: str) -> bool:
        return stage in self.stages and not self.facts(stage).checked_for_harm

    @property
    def layers(self) -> dict[tuple[str, str], Layer]:
        """Each safety layer that ran, by its stage and its name."""
        layers = {}
        for stage, ended in self.stages.items():
            for name, value in ended.decision.evidence.items():
                if isinstance(value, Layer):
                    layers[stage, name] = value
        return layers

    def did(self, stage: str, action: Action) -> bool:
        """Whether any safety layer of this stage took the action."""
        return any(where == stage and layer.action == action for (where, _), layer in self.layers.items())

    def loading(self, stage: str) -> list[Loading]:
        return [event for event in self if isinstance(event, Loading) and event.stage == stage]

    def loading_s(self, stage: str) -> float:
        """How long an ended stage spent waiting for models."""
        marks: list[Loading | StageEnded] = [*self.loading(stage), self.stages[stage]]
        return sum(
            later.at - mark.at
            for mark, later in pairwise(marks)
            if isinstance(mark, Loading) and mark.message
        )


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0  # of the prompt tokens, those reused from an earlier prefix
    reasoning_tokens: int = 0  # of the completion tokens, those that were never shown

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cached_tokens + other.cached_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )


@dataclass(frozen=True)
class Reply(_DrawsItself):
    id: str
    text: str  # the answer, or the reason if there is none
    outcome: Outcome
    reason: str  # why it ended as it did
    note: str  # a caveat for the reader, such as having no source
    model: str | None
    finish_reason: str | None
    usage: Usage
    cost: Decimal  # US dollars, at the price book's assumed prices
    citations: tuple[Passage, ...]
    support: tuple[Claim, ...]
    flags: tuple[str, ...]  # what sent it to review, such as "injection" or "code:shell"
    trace: Trace = field(repr=False)
    tool_calls: tuple[ToolCall, ...] = ()  # for the caller to carry out
    images: tuple[Picture, ...] = ()  # that were drawn
    wording: Wording = ""

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's turn, to append to the conversation."""
        return Message("assistant", self.text, self.tool_calls).to_dict()

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return vars(self) | {
            "usage": asdict(self.usage) | {"total_tokens": self.usage.total_tokens},
            "cost": float(self.cost),
            "citations": [asdict(passage) for passage in self.citations],
            "support": [asdict(claim) for claim in self.support],
            "tool_calls": [asdict(call) for call in self.tool_calls],
            "images": [image.url for image in self.images],
            "ttft_s": self.trace.ttft_s,
            "total_s": self.trace.total_s,
            "tokens_per_s": self.trace.tokens_per_s,
            "safety": self.trace.safety,
            "trace": [asdict(ended) for ended in self.trace.stages.values()],
        }

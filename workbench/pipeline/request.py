"""A request: what its caller sent, and a record for each stage that adds to it.

The records are frozen, and a stage may replace only those that it names in `writes`. So whoever wonders
where a value came from has one place to look.
"""

import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from workbench.core.conversation import (
    Claim,
    Message,
    Passage,
    Prompt,
    Sound,
    ToolCall,
    asked_at,
    check_text,
    count_images,
    images_in,
)
from workbench.core.knobs import Knobs
from workbench.core.pictures import Inspection
from workbench.core.tools import Tool
from workbench.core.trace import (
    ENDS_REQUEST,
    Action,
    Event,
    Outcome,
    Reply,
    Score,
    Token,
    Trace,
    Usage,
    Wording,
)
from workbench.core.trace_context import TraceContext
from workbench.engine.messages import AdapterWeights, Piece, TokenLogprob

Task = Literal["chat", "embedding", "moderation", "transcription", "speech", "image"]


MOST_DRAWN = 10


class Account(NamedTuple):
    tier: str
    region: str
    no_log: bool

    def tier_under(self, knobs: Knobs) -> str:
        return self.tier if knobs.tier == "account" else knobs.tier


class Caller(NamedTuple):
    tenant: str
    scope: str = ""  # a private copy of the tenant's cache and rate limit
    account: Account | None = None  # if the front has looked it up already
    key_id: str = ""  # of an API call, as is the address
    address: str = ""
    trace_headers: tuple[tuple[str, str], ...] = ()  # its W3C traceparent and tracestate headers


class Canvas(NamedTuple):
    """The images to draw."""

    images: int = 1
    size: tuple[int, int] | None = None  # left out, the model's own
    format: str = "png"
    quality: int = 90  # of a JPEG or a WebP


class Options(NamedTuple):
    """What is asked for, besides the prompt and the knobs."""

    task: Task = "chat"
    choices: int = 1
    top_logprobs: int | None = None  # alternatives to report for each token; None for no logprobs at all
    sound: Sound | None = None  # to transcribe
    speed: float = 1.0  # of speech
    batch_line: str = ""  # if set, it runs in spare capacity, and is billed once under this name
    keeps_its_place: bool = False  # a batch's line that live requests do not pre-empt
    strict_schema: bool = False  # for another server. The engine here is always strict.
    checks_tool_names: bool = False  # the caller is our agent, which tells the model of a wrong one
    raw: bool = False  # a text to continue, and no conversation
    timestamps: bool = False  # of the words that are heard
    canvas: Canvas = Canvas()
    stand_ins: Mapping[str, str] = {}  # what those in a stored conversation replaced
    placeholders: Mapping[str, str] = {}  # likewise


class RateLimitStatus(NamedTuple):
    limit: int
    remaining: int
    reset_s: float


@dataclass(frozen=True)
class Admission:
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
        routine = {"personal data": "redact", "guard failure": "block"}
        return self.action not in ("allow", routine.get(self.kind))


@dataclass(frozen=True)
class Routing:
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
    saved: Usage = Usage()  # what the stored answer first took
    partial: PartialHit | None = None


class Grounding(NamedTuple):
    note: str = ""  # a caveat, such as having no source
    support: tuple[Claim, ...] = ()
    wording: Wording = ""

    def noting(self, note: str) -> "Grounding":
        """A fallback assembles the prompt again, so a note may come twice."""
        return self if note in self.note else self._replace(note=f"{self.note} {note}".strip())


class Tooling(NamedTuple):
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
    usage: Usage = Usage()
    cost: Decimal = Decimal(0)


class Status(NamedTuple):
    outcome: Outcome = "generated"
    reason: str = ""
    error: Exception | None = None


@dataclass
class Lifecycle:
    events: list[Event] = field(default_factory=list)
    stop: threading.Event = field(default_factory=threading.Event)  # for whatever reason, work should end
    why_cancelled: str = ""
    timed_out: bool = False
    at_settlement: list[Callable[[], object]] = field(default_factory=list)
    other_choices: "list[Request]" = field(default_factory=list)
    arrived_at: float = field(default_factory=time.perf_counter)
    reply: Reply | None = None


@dataclass(eq=False)
class Request:
    # fmt: off
    prompt: Prompt | Sequence[str]
    knobs: Knobs
    caller: Caller
    listener: Callable[[Event], None] = lambda event: None
    options: Options = Options()  # noqa: RUF009
    _: KW_ONLY
    id: str = field(default_factory=lambda: f"req_{uuid.uuid4().hex}")

    # What passes from stage to stage, for any of them to work on.
    messages: list[Message] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    answer: Iterator[str] | None = None

    # The records, and their owners. On a hit, the cache stands in for route, retrieve and generate.
    admission: Admission = field(default_factory=Admission)  # admit
    findings: list[Finding] = field(default_factory=list)    # each guard appends its own
    redacted: dict[str, str] = field(default_factory=dict)   # screen_input: what each stand-in replaced
    placeholders: dict[str, str] = field(default_factory=dict)  # and each placeholder, if it has those
    inspections: Sequence[Inspection] = ()                   # screen_images
    routing: Routing = field(default_factory=Routing)        # route; and generate, to fall back
    cached: Cached = field(default_factory=Cached)           # cache
    grounding: Grounding = field(default_factory=Grounding)  # retrieve, generate, check_support
    tooling: Tooling = field(default_factory=Tooling)        # choose_tools, then read_calls
    context: Context = field(default_factory=Context)        # assemble, then see and reason
    guard_usage: Usage = field(default_factory=Usage)        # see: what the image text guard used
    output: Output = field(default_factory=Output)           # generate, or another task's model
    settlement: Settlement = field(default_factory=Settlement)  # settle
    status: Status = field(default_factory=Status)           # the pipeline, from the stages' decisions
    lifecycle: Lifecycle = field(default_factory=Lifecycle)  # the pipeline
    # fmt: on

    def __post_init__(self) -> None:
        self.redacted.update(self.options.stand_ins)
        self.placeholders.update(self.options.placeholders)

    @property
    def question(self) -> str:
        """The user's last message. Of texts to embed or moderate, all of them, a line each."""
        at = asked_at(self.messages)
        asked = self.messages[at : at + 1] if self.options.task == "chat" else self.messages
        return "\n".join(message.content for message in asked)

    @question.setter
    def question(self, text: str) -> None:
        if self.context.messages or self.answer is not None:
            raise ValueError("It is too late to rewrite the question. Put the stage before assemble.")
        if self.options.task != "chat" and len(self.messages) > 1:
            raise ValueError("This request holds several texts. Change request.messages.")
        at = asked_at(self.messages)
        self.messages[at] = replace(self.messages[at], content=check_text(text, "The rewritten question"))

    @property
    def has_images(self) -> bool:
        """Known from the prompt as it was sent, since a request's stages are chosen before any has run."""
        return isinstance(self.prompt, Sequence) and count_images(self.prompt) > 0

    @property
    def tenant(self) -> str:
        return self.caller.tenant

    @property
    def tier(self) -> str:
        return self.admission.tier

    @property
    def region(self) -> str:
        return account.region if (account := self.admission.account or self.caller.account) else ""

    @property
    def no_log(self) -> bool:
        account = self.admission.account or self.caller.account
        return self.knobs.no_log or bool(account and account.no_log)

    @property
    def model(self) -> str:
        return self.routing.model

    @property
    def model_id(self) -> str | None:
        return self.routing.adapter.id if self.routing.adapter else self.model or None

    @property
    def max_tokens(self) -> int:
        """The room that is left for the answer."""
        limit = self.routing.max_tokens or self.knobs.max_tokens
        return limit - self.context.reasoning_usage.completion_tokens

    @property
    def trace_context(self) -> TraceContext:
        return TraceContext.of(self.id, dict(self.caller.trace_headers))

    @property
    def is_spare_work(self) -> bool:
        return bool(self.options.batch_line) and not self.options.keeps_its_place

    @property
    def outcome(self) -> Outcome:
        return self.status.outcome

    @property
    def ended(self) -> bool:
        return self.outcome in ENDS_REQUEST

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """A call has effects, so none leaves a request that was stopped."""
        return () if self.ended else self.tooling.calls

    @property
    def images(self) -> tuple[Any, ...]:
        """What was drawn. None leaves a request that was stopped."""
        return () if self.ended or self.options.task != "image" else tuple(self.output.results)

    @property
    def finish_reason(self) -> str | None:
        reason = None if self.ended else self.output.finish_reason
        return "tool_calls" if self.tool_calls and reason == "stop" else reason

    @property
    def error(self) -> Exception | None:
        """What ended it, for a front that must pick a status."""
        return self.status.error or next(filter(None, (finding.error for finding in self.findings)), None)

    @property
    def flags(self) -> tuple[str, ...]:
        tags = (tag for f in self.findings if f.needs_review for tag in f.tags or (f.kind,))
        return tuple(dict.fromkeys(tags))

    @property
    def stop(self) -> threading.Event:
        return self.lifecycle.stop

    @property
    def trace(self) -> Trace:
        return Trace(tuple(self.lifecycle.events))

    @property
    def reply(self) -> Reply | None:
        return self.lifecycle.reply

    @property
    def choices(self) -> "list[Request]":
        return [self, *self.lifecycle.other_choices]

    def elapsed(self) -> float:
        return time.perf_counter() - self.lifecycle.arrived_at

    def emit(self, event: Event) -> None:
        self.lifecycle.events.append(event)
        self.listener(event)

    def at_settlement(self, action: Callable[[], object]) -> None:
        """However the request ends, and whichever other action fails, this is done once."""
        self.lifecycle.at_settlement.append(action)

    def cancel(self, why: str = "The caller stopped waiting.", *, timed_out: bool = False) -> None:
        for choice in self.choices:
            choice.lifecycle.why_cancelled = choice.lifecycle.why_cancelled or why
            choice.lifecycle.timed_out |= timed_out
            choice.stop.set()

    def fork(self) -> None:
        """Make the other choices. They share all that is known so far, and go their own way from here."""
        for choice in range(1, self.options.choices):

            def pass_on(event: Event, choice: int = choice) -> None:
                if isinstance(event, Token):
                    self.listener(replace(event, choice=choice))

            seed = None if self.knobs.seed is None else (self.knobs.seed + choice) % 2**63
            own = replace(self.lifecycle, events=[], stop=threading.Event(), other_choices=[])
            other = replace(self, knobs=self.knobs.replace(seed=seed), listener=pass_on, lifecycle=own)
            self.lifecycle.other_choices.append(other)
        if self.lifecycle.why_cancelled:
            self.cancel(self.lifecycle.why_cancelled, timed_out=self.lifecycle.timed_out)

    def restricted_to(self, writes: Collection[str]) -> "Request":
        """The same request, as a stage is handed it."""
        view = object.__new__(_Restricted)
        object.__setattr__(view, "__dict__", vars(self))
        object.__setattr__(view, "_writes", writes)
        return view


class _Restricted(Request):
    __slots__ = ("_writes",)
    _writes: Collection[str]

    def __setattr__(self, name: str, value: object) -> None:
        """A stage may leave a note for a later one, under a name of its own."""
        if name not in self._writes and (name in self.__dataclass_fields__ or hasattr(Request, name)):
            raise AttributeError(
                f"this stage may set only {', '.join(self._writes)}, and not request.{name}. To end a "
                "request, return a Decision with an outcome."
            )
        super().__setattr__(name, value)

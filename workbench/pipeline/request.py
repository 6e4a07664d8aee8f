"""A request: what its caller sent, and a record for each stage that adds to it.

One Request object travels through all the stages. Most of its fields are frozen records (see records.py),
and a stage may replace only those that it names in `writes`. So whoever wonders where a value came from
has one place to look: the list of owners in `Request`.
"""

import copy
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, NamedTuple

from workbench.core.conversation import (
    Message,
    Passage,
    Prompt,
    Sound,
    ToolCall,
    asked_at,
    check_text,
    count_images,
)
from workbench.core.knobs import Knobs
from workbench.core.pictures import Inspection
from workbench.core.trace import ENDS_REQUEST, Event, Outcome, Reply, Token, Trace, Usage
from workbench.core.trace_context import TraceContext
from workbench.pipeline.records import (
    Account,
    Admission,
    Cached,
    Context,
    Finding,
    Grounding,
    Output,
    PartialHit,
    RateLimitStatus,
    Routing,
    Settlement,
    Status,
    Tooling,
)

# Of the pipeline, a stage may import only this module and stage.py. So its records are offered here.
__all__ = [
    "MOST_DRAWN",
    "Account",
    "Admission",
    "Cached",
    "Caller",
    "Canvas",
    "Context",
    "Finding",
    "Grounding",
    "Lifecycle",
    "Options",
    "Output",
    "PartialHit",
    "RateLimitStatus",
    "Request",
    "Routing",
    "Settlement",
    "Status",
    "Task",
    "Tooling",
]

Task = Literal["chat", "embedding", "moderation", "transcription", "speech", "image"]

MOST_DRAWN = 10  # images in one request

# The choices of a request have one entry in the log, and a hidden value has one name in all of them.
_SHARED_BY_CHOICES = ("findings", "redacted", "placeholders")


def new_request_id() -> str:
    return f"req_{uuid.uuid4().hex}"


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
    ignored: tuple[tuple[str, str], ...] = ()  # an API caller's knobs that can have no effect, and why
    stand_ins: Mapping[str, str] = {}  # what those in a stored conversation replaced
    placeholders: Mapping[str, str] = {}  # likewise


@dataclass
class Lifecycle:
    """What the pipeline itself keeps track of, from a request's arrival to its reply."""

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
    id: str = field(default_factory=new_request_id)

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
    def account(self) -> Account | None:
        return self.admission.account or self.caller.account

    @property
    def region(self) -> str:
        account = self.account
        return account.region if account else ""

    @property
    def no_log(self) -> bool:
        account = self.account
        return self.knobs.no_log or bool(account and account.no_log)

    @property
    def model(self) -> str:
        return self.routing.model

    @property
    def model_id(self) -> str | None:
        if self.routing.adapter:
            return self.routing.adapter.id
        return self.model or None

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
        if self.status.error:
            return self.status.error
        return next((finding.error for finding in self.findings if finding.error), None)

    @property
    def flags(self) -> tuple[str, ...]:
        """What sends it to review, each once, in the order in which it was found."""
        tags: list[str] = []
        for finding in self.findings:
            if finding.needs_review:
                tags.extend(finding.tags or [finding.kind])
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

    def fork(self, known_answer: Sequence[str] | None = None) -> None:
        """Make the other choices. Each starts from all that is known so far, and goes its own way from here.

        If a stage has answered already, every choice gets that answer.
        """
        for number in range(1, self.options.choices):
            self.lifecycle.other_choices.append(self._as_choice(number))
        if known_answer is not None:
            for choice in self.choices:
                choice.answer = iter(known_answer)
        if self.lifecycle.why_cancelled:  # the caller left while the choices were being made
            self.cancel(self.lifecycle.why_cancelled, timed_out=self.lifecycle.timed_out)

    def _as_choice(self, number: int) -> "Request":
        # Every attribute is copied, and not only the declared fields, so that stages' own notes come too.
        other = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, list | dict | set) and name not in _SHARED_BY_CHOICES:
                setattr(other, name, copy.copy(value))

        # Its trace begins with the decisions so far. The actions for settlement stay one list.
        other.lifecycle = replace(
            self.lifecycle, events=list(self.lifecycle.events), stop=threading.Event(), other_choices=[]
        )

        # With one seed, every choice would be the same.
        seed = None if self.knobs.seed is None else (self.knobs.seed + number) % 2**63
        other.knobs = self.knobs.replace(seed=seed)

        def pass_on_text(event: Event) -> None:
            if isinstance(event, Token):
                self.listener(replace(event, choice=number))

        other.listener = pass_on_text
        return other

    def restricted_to(self, writes: Collection[str]) -> "Request":
        """The same request, as a stage is handed it."""
        view = object.__new__(_Restricted)
        object.__setattr__(view, "__dict__", vars(self))
        object.__setattr__(view, "_writes", writes)
        return view


class _Restricted(Request):
    """A view that shares the request's own __dict__, so a permitted write goes straight through."""

    __slots__ = ("_writes",)
    _writes: Collection[str]

    def __setattr__(self, name: str, value: object) -> None:
        """A stage may leave a note for a later one, under a name of its own."""
        is_built_in = name in self.__dataclass_fields__ or hasattr(Request, name)
        if is_built_in and name not in self._writes:
            raise AttributeError(
                f"this stage may set only {', '.join(self._writes)}, and not request.{name}. To end a "
                "request, return a Decision with an outcome."
            )
        super().__setattr__(name, value)

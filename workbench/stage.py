"""The one shape that every stage has, and the request that passes through them."""

import hashlib
import threading
import time
import uuid
from array import array
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from workbench.conversation import Claim, Message, Passage, Prompt, Sound
from workbench.engine.messages import Piece, TokenOdds, Tuning
from workbench.knobs import Knobs
from workbench.trace import (
    ENDS_REQUEST,
    Action,
    Decision,
    Event,
    Loading,
    Outcome,
    Reply,
    Score,
    Token,
    Usage,
)
from workbench.workers.models import HostedModel
from workbench.workers.protocol import Progress

Task = Literal["chat", "embedding", "moderation", "transcription", "speech"]
# A stage that works on the answer as it streams yields text, and returns its decision at the end.
Streaming = Generator[str, None, Decision]


class Cancelled(Exception):
    """The caller has gone."""


class Allowance(NamedTuple):
    """The tightest limit on requests or on tokens, as this request left it."""

    limit: int
    remaining: int
    reset_s: float


class Beginning(NamedTuple):
    """A stored answer that was cut short, for the model to go on from if it has read the same prompt."""

    read: str
    tokens: tuple[int, ...]
    pieces: tuple[str, ...]


def digest_of(tokens: Sequence[int]) -> str:
    return hashlib.sha256(array("i", tokens)).hexdigest()


class Account(NamedTuple):
    tier: str
    region: str
    no_log: bool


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

    @property
    def needs_review(self) -> bool:
        """Redacting personal data is routine, and a blocked request for a failed guard is an outage."""
        routine = {"personal data": "redact", "guard failure": "block"}
        return self.action not in ("allow", routine.get(self.kind))


@dataclass(eq=False)
class Request:
    """What the caller sent, then what the stages have worked out so far."""

    prompt: Prompt | Sequence[str]
    knobs: Knobs
    tenant: str
    scope: str  # a private copy of the tenant's cache and rate limit
    listener: Callable[[Event], None]
    task: Task = "chat"
    choices: int = 1  # answers wanted
    top_logprobs: int | None = None  # alternatives to report for each token; None for no odds at all

    messages: list[Message] = field(default_factory=list)
    account: Account | None = None
    key_id: str = ""  # of an API call, as is the client's address
    address: str = ""
    tier: str = ""
    requests_per_minute: int | None = None
    findings: list[Finding] = field(default_factory=list)
    verdict_due: Callable[[bool], None] | None = (
        None  # applies a stage that ran alongside; given whether to wait
    )
    canary: str = ""
    priority: int = 0
    allowances: dict[str, Allowance] = field(default_factory=dict)
    model: str | None = None
    max_tokens: int = 0  # the knob's, unless overload has lowered it
    cached_only: bool = False
    degraded: list[str] = field(default_factory=list)  # each way in which it gets less than it should
    passages: list[Passage] = field(default_factory=list)
    prompt_messages: list[Message] = field(default_factory=list)  # fitted, and with the passages
    prompt_tokens: list[int] = field(default_factory=list)
    others: "list[Request]" = field(default_factory=list)  # the choices after the first
    answer: Iterator[str] | None = None
    beginning: Beginning | None = None
    support: tuple[Claim, ...] = ()
    generated: tuple[Piece, ...] = ()  # the model's answer, token by token, before any screening
    odds: list[TokenOdds] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)  # vectors, verdicts or sounds
    finish_reason: str | None = None
    usage: Usage = field(default_factory=Usage)
    summary_usage: Usage = field(default_factory=Usage)
    thinking: Usage = field(default_factory=Usage)
    saved: Usage = field(default_factory=Usage)  # what a cached answer first took
    cost: Decimal = Decimal(0)
    note: str = ""
    outcome: Outcome = "generated"
    reason: str = ""
    error: Exception | None = None  # what ended it, for a front that must pick a status
    reply: Reply | None = None

    tuning: Tuning | None = None  # an adapter on the model
    sound: Sound | None = None  # to transcribe
    speed: float = 1.0  # of speech
    batch_line: str = ""  # if set, it runs in spare capacity, and is billed once under this name
    outlived: bool = False  # the API stopped it for taking too long

    id: str = field(default_factory=lambda: f"req_{uuid.uuid4().hex}")
    events: list[Event] = field(default_factory=list)
    stop: threading.Event = field(default_factory=threading.Event)
    why_cancelled: str = ""
    at_settlement: list[Callable[[], object]] = field(default_factory=list)
    _arrived_at: float = field(default_factory=time.perf_counter)

    @property
    def question(self) -> str:
        return self.messages[-1].content

    @property
    def ended(self) -> bool:
        return self.outcome in ENDS_REQUEST

    @property
    def model_id(self) -> str | None:
        return self.tuning.id if self.tuning else self.model

    @property
    def region(self) -> str:
        return self.account.region if self.account else ""

    @property
    def no_log(self) -> bool:
        return self.knobs.no_log or bool(self.account and self.account.no_log)

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(tag for f in self.findings if f.needs_review for tag in f.tags or (f.kind,))
        )

    def elapsed(self) -> float:
        return time.perf_counter() - self._arrived_at

    def emit(self, event: Event) -> None:
        self.events.append(event)
        self.listener(event)

    def cancel(self, why: str = "The caller stopped waiting.") -> None:
        self.why_cancelled = self.why_cancelled or why
        for choice in (self, *self.others):
            choice.stop.set()

    def fork(self) -> None:
        """Make the other choices. They share all that is known so far, and go their own way from here."""
        for choice in range(1, self.choices):

            def pass_on(event: Event, choice: int = choice) -> None:
                if isinstance(event, Token):
                    self.listener(replace(event, choice=choice))

            seed = None if self.knobs.seed is None else (self.knobs.seed + choice) % 2**63
            own: dict[str, Any] = {"events": [], "odds": [], "others": [], "degraded": list(self.degraded)}
            knobs = self.knobs.replace(seed=seed)
            self.others.append(replace(self, knobs=knobs, listener=pass_on, stop=threading.Event(), **own))
        if self.why_cancelled:
            self.cancel()


class Stage:
    """Subclass this, give it a name, and write `run`."""

    name: str
    switch: str | None = None  # the knob that turns it off
    reads_answer = False  # if so it also runs on an early answer, such as a cached one
    before = "route"  # where a user's stage goes, unless its name replaces a built-in one

    def run(self, request: Request) -> Decision | Streaming | Future[Decision]:
        """A future lets the later stages start. Nothing is released or stored until it is done."""
        raise NotImplementedError

    def report_loading(self, request: Request, message: str, fraction: float | None = None) -> None:
        request.emit(Loading(request.elapsed(), self.name, message, fraction))

    def wait_for(self, model: HostedModel, request: Request) -> None:
        """Wait for a model to download and load, with its progress in the trace."""
        latest: Progress | None = None

        def watch(progress: Progress) -> None:
            nonlocal latest
            if request.stop.is_set():
                raise Cancelled
            if progress != latest:
                latest = progress
                self.report_loading(request, progress.message, progress.fraction)

        model.ready(watch)
        if latest:
            self.report_loading(request, "")

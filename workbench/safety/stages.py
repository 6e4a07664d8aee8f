"""The two screening stages: one before the model, and one between the model and the reader."""

import contextvars
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from workbench.core.trace import Action, Decision, Quote
from workbench.pipeline.request import Request
from workbench.pipeline.stage import Stage, Streaming
from workbench.safety.answers import screen_call, screened
from workbench.safety.canary_token import canary_token_of
from workbench.safety.guard import Guard
from workbench.safety.labels import Placeholders, placeholder
from workbench.safety.pii import Labeller
from workbench.safety.prompts import score_knobs, score_messages
from workbench.safety.redaction import labels_for, redact_prompt
from workbench.safety.screener import Screener
from workbench.safety.stand_ins import StandIns
from workbench.safety.texts import standing_instructions

# Their models run on this machine, and only turn the caller's own text into another form for that caller.
_CONVERSIONS = ("embedding", "speech")


class ScreenInput(Stage):
    name = "screen_input"
    switch = "screen_input"
    writes = ("messages", "knobs", "redacted")

    def __init__(self, screener: Screener) -> None:
        self._screener = screener

    def run(self, request: Request) -> Decision | Future[Decision]:
        """Redaction always comes first. Scoring can run alongside the model, unless it too may redact."""
        guard = Guard.of(request, self._screener, self)
        sent = request.question
        task = request.options.task
        if task in _CONVERSIONS:
            _find_without_redacting(guard, request)
        else:
            _redact(guard, request)

        changed = {"Sent on as": Quote(request.question)} if request.question != sent else {}
        messages = list(request.messages)
        knobs = request.knobs
        system_prompt = standing_instructions(messages, knobs) if task == "chat" else ""

        def score() -> Decision:
            at_most: Action = "block" if task in ("chat", "speech", "image") else guard.policy.on_embeddings
            if task == "chat":
                scored_knobs = score_knobs(guard, knobs)
                if scored_knobs is not knobs:
                    request.knobs = scored_knobs
            scored = score_messages(guard, messages, at_most, system_prompt)
            if scored != messages:
                request.messages = scored
                changed["Sent on as"] = Quote(request.question)
            return guard.decide(request, "The prompt", "Every layer let it pass.", changed)

        if knobs.screen_when == "before" or guard.action == "block" or not _can_overlap(guard, request):
            return score()
        thread = ThreadPoolExecutor(1)
        verdict = thread.submit(contextvars.copy_context().run, score)
        thread.shutdown(wait=False)
        return verdict


def _redact(guard: Guard, request: Request) -> None:
    redacted = redact_prompt(guard, request.messages, request.knobs, labels_for(request))
    request.messages = redacted.messages
    request.knobs = redacted.knobs
    if request.redacted:
        # A rewording may name the same people in another order, and so number them differently.
        request.knobs = request.knobs.replace(semantic_cache=False)


def _find_without_redacting(guard: Guard, request: Request) -> None:
    """Redacted, two people's addresses would get one embedding. The log still hides what is found here."""
    redact_prompt(guard, request.messages, request.knobs, StandIns(request.redacted))
    for layer, finding in guard.findings.items():
        if finding.action == "redact":
            reason = f"{finding.reason} It stays: the model runs here, and the result needs it."
            guard.findings[layer] = replace(finding, action="allow", reason=reason)


def _can_overlap(guard: Guard, request: Request) -> bool:
    """Not if a score may change what the model is to read."""
    policy = guard.policy
    rules = (policy.harm, policy.injection, *policy.category.values())
    may_redact = any(rule.redact is not None for rule in rules)
    has_descriptions = bool(request.knobs.tools or request.knobs.json_schema)
    has_calls = any(message.tool_calls for message in request.messages)
    return request.options.task == "chat" and not (may_redact or has_descriptions or has_calls)


def _labeller(request: Request) -> Labeller:
    """An address of the model's own must not read as the prompt's [EMAIL]. Its value is not kept."""
    return Placeholders(dict(request.placeholders)).label if request.placeholders else placeholder


def _quotes_the_handbook(request: Request) -> bool:
    """Only the handbook's passages belong to an article."""
    is_quoting = request.context.quotes and request.grounding.wording == "quoted"
    return bool(is_quoting and request.passages[0].article)


class ScreenOutput(Stage):
    name = "screen_output"
    switch = "screen_output"
    reads_answer = True
    writes = ("tooling",)

    def __init__(self, screener: Screener, secret: bytes) -> None:
        self._screener = screener
        self._secret = secret

    def run(self, request: Request) -> Streaming:
        return self._screen(request, request.answer or iter(()), Guard.of(request, self._screener, self))

    def _screen(self, request: Request, answer: Iterator[str], guard: Guard) -> Streaming:
        canary = canary_token_of(request, self._secret)
        stand_ins = StandIns(request.redacted)
        is_json = bool(request.knobs.json_schema)
        segments = yield from screened(
            answer,
            guard,
            canary,
            stand_ins,
            label=_labeller(request),
            keeps_stand_ins=is_json,
            is_our_own=lambda: _quotes_the_handbook(request),
        )
        calls = tuple(screen_call(call, guard, canary, stand_ins) for call in request.tooling.calls)
        request.tooling = request.tooling._replace(calls=calls)
        if request.knobs.moderate_output and not guard.failures:
            request.at_settlement(lambda: self._screener.note_released(guard.policy.name, request.trace.text))
        all_clear = "Every segment was checked before it was released."
        return guard.decide(request, "The answer", all_clear, {"Segments checked": segments})

"""The gateway's stages: admit a request, route it and reserve what it may use, and settle its bill."""

import json
import time
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

from workbench.conversation import SUMMARY_SOURCE_TOKENS, Message, estimate_tokens, read_inputs, read_messages
from workbench.engine.messages import Tuning
from workbench.errors import InvalidInput, Overloaded
from workbench.formatting import dollars
from workbench.gateway.accounts import Accounts
from workbench.gateway.backends import Backends
from workbench.gateway.overload import SHORT_ANSWER_TOKENS, Rung, step_down
from workbench.gateway.quotas import Quotas
from workbench.gateway.routing import Conditions, choose_model, may_fall_back
from workbench.gateway.spending import Credit
from workbench.gateway.stored_ledger import PICO, Charge
from workbench.gateway.tiers import Tier
from workbench.knobs import Knobs, is_tuned
from workbench.stage import Request, Stage
from workbench.trace import UNFINISHED, Decision, Evidence, Score, Usage

_TOKENS_PER_PASSAGE = 130


class Admit(Stage):
    name = "admit"

    def __init__(
        self, accounts: Accounts, quotas: Quotas, throttled: Callable[[tuple[str, str], float], str | None]
    ) -> None:
        self._accounts, self._quotas, self._throttled = accounts, quotas, throttled

    def run(self, request: Request) -> Decision:
        knobs = request.knobs
        read = read_messages if request.task == "chat" else read_inputs
        messages = [] if request.sound else read(request.prompt)
        if knobs.normalise:
            messages = [replace(message, content=_normalise(message.content)) for message in messages]
        _check_schema(knobs)
        request.account = request.account or self._accounts.open(
            request.tenant
        )  # the API has it from the key
        request.messages = messages
        request.tier = request.account.tier if knobs.tier == "account" else knobs.tier
        tier = self._accounts.terms(request.tier)
        request.priority, request.requests_per_minute = tier.priority, tier.requests_per_minute
        abuse = self._throttled((request.tenant, request.scope), time.time()) if knobs.monitor_abuse else None
        return Decision(
            "admitted",
            f"Well formed and within the limits of the {request.tier} tier.",
            {
                "Tenant": request.tenant,
                "Messages": len(messages),
                "Characters": sum(len(message.content) for message in messages),
                **self._quotas.take_request(request, tier, abuse),
            },
        )


def _share_due(request: Request) -> Decimal:
    """A batch's line is half price, and an attempt at one that will be made again is free."""
    if not request.batch_line:
        return Decimal(1)
    return Decimal(0) if request.outcome in UNFINISHED else Decimal("0.5")


def _normalise(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip()


def _check_schema(knobs: Knobs) -> None:
    if knobs.json_schema and knobs.stop:
        raise InvalidInput("stop cannot be used with a JSON schema: it would cut the document short.")
    try:
        if knobs.json_schema and not isinstance(json.loads(knobs.json_schema), dict):
            raise ValueError("it is not an object")
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f'The JSON schema must be JSON, such as {{"type": "object"}}: {error}.') from None


class Reserve(Stage):
    """Sets aside the most tokens and credit that a request can use. Settlement returns the rest."""

    name = "route"

    def __init__(self, accounts: Accounts, quotas: Quotas, credit: Credit) -> None:
        self._accounts, self._quotas, self._credit = accounts, quotas, credit

    def run(self, request: Request) -> Decision:
        request.model = request.task
        most = Usage(request.sound.tokens if request.sound else estimate_tokens(request.messages))
        evidence = self._reserve(request, self._accounts.terms(request.tier), most)
        return Decision(request.task, f"There is one {request.task} model.", evidence)

    def _reserve(self, request: Request, tier: Tier, most: Usage) -> Evidence:
        cost = self._accounts.price_book().price(str(request.model)).cost(most) * _share_due(request)
        limits = self._quotas.take_tokens(request, tier, most.total_tokens)
        if cost:
            self._credit.hold(request.id, request.tenant, int(cost * PICO), time.time())
        return {"Reserved": f"{most.total_tokens:,} tokens and {dollars(cost)} of credit", **limits}


class Route(Reserve):
    def __init__(
        self,
        accounts: Accounts,
        quotas: Quotas,
        credit: Credit,
        backends: Backends,
        adapter_of: Callable[[str, str], Tuning],
    ) -> None:
        super().__init__(accounts, quotas, credit)
        self._backends, self._adapter_of = backends, adapter_of

    def run(self, request: Request) -> Decision:
        knobs, backends, tier = request.knobs, self._backends, self._accounts.terms(request.tier)
        request.tuning = self._adapter_of(request.tenant, knobs.model) if is_tuned(knobs.model) else None
        length = estimate_tokens([Message("system", knobs.system_prompt), *request.messages])
        large_load = backends.in_flight["large"] / knobs.capacity
        conditions = Conditions(
            tier.routes_to_large, length, large_load, time.gmtime().tm_hour, backends.unwell()
        )
        routing = choose_model(request.question, knobs, conditions)
        request.model, request.max_tokens = routing.model, knobs.max_tokens
        request.degraded += [routing.reason] if routing.degraded else []
        with backends.lock:
            in_flight = backends.in_flight.total()
            _step_down(request, rung := step_down(in_flight / knobs.capacity, tier.priority))
            if not request.cached_only:
                backends.count(model := str(request.model), request.choices)
                request.at_settlement.append(lambda: backends.count(model, -request.choices))

        evidence: Evidence = {
            "Difficulty": Score(routing.difficulty, routing.threshold),
            "Load": f"{in_flight:,} of {knobs.capacity:,} in flight: {rung.name.lower().replace('_', ' ')}",
            **self._reserve(request, tier, _most_usage(request, length)),
        }
        return Decision(
            str(request.model), " ".join(dict.fromkeys([routing.reason, *request.degraded])), evidence
        )


def _step_down(request: Request, rung: Rung) -> None:
    if rung == Rung.SHED or (rung == Rung.CACHED_ONLY and not request.knobs.cache):
        raise Overloaded(f"The gateway is overloaded, and is shedding {request.tier} traffic.")
    request.cached_only = rung == Rung.CACHED_ONLY
    if rung >= Rung.SHORTER_ANSWERS and request.max_tokens > SHORT_ANSWER_TOKENS:
        request.max_tokens = SHORT_ANSWER_TOKENS
        request.degraded.append(f"Under overload, the answer is limited to {SHORT_ANSWER_TOKENS} tokens.")
    if rung == Rung.SMALL_MODEL and request.model == "large" and may_fall_back(request.knobs):
        request.model = "small"
        request.degraded.append("Under overload, the small model stands in for the large one.")


def _most_usage(request: Request, length: int) -> Usage:
    knobs = request.knobs
    length += knobs.top_k * _TOKENS_PER_PASSAGE if knobs.rag else 0
    room = max(0, knobs.context_tokens - request.max_tokens)
    summarised = min(length, SUMMARY_SOURCE_TOKENS) if knobs.overflow == "summarise" and length > room else 0
    return Usage(min(length, room) + summarised, request.max_tokens * request.choices)


class Settle(Stage):
    name = "settle"

    def __init__(self, accounts: Accounts, credit: Credit) -> None:
        self._accounts, self._credit = accounts, credit

    def run(self, request: Request) -> Decision:
        if request.thinking.total_tokens:  # thoughts are output, and are not billed again when read back
            request.usage = request.thinking + Usage(0, request.usage.completion_tokens)
        # The prompt is paid for once, however many answers it got.
        request.usage += Usage(0, sum(other.usage.completion_tokens for other in request.others))
        request.usage += request.summary_usage if request.usage.total_tokens else Usage()
        try:
            return self._price(request)
        finally:
            usage = request.usage
            tokens = usage.prompt_tokens, usage.completion_tokens, usage.cached_tokens
            owner = request.id, request.tenant, time.time(), request.model, request.outcome
            self._credit.settle(Charge(*owner, *tokens, int(request.cost * PICO), request.batch_line))
            for action in request.at_settlement:
                action()

    def _price(self, request: Request) -> Decision:
        if not (usage := request.usage).total_tokens:
            return Decision("no charge", "There are no model tokens to bill.")
        book, daily = self._accounts.price_book(), request.knobs.daily_requests
        price = book.price(str(request.model))
        request.cost = price.cost(usage) * _share_due(request)
        return Decision(
            dollars(request.cost),
            f"{usage.prompt_tokens:,} tokens in and {usage.completion_tokens:,} out, "
            f"priced as {price.stands_in_for}{', at half price in a batch' * bool(request.batch_line)}.",
            {
                "Input": f"{usage.prompt_tokens - usage.cached_tokens:,} tokens at ${price.input} a million",
                "Cached input": f"{usage.cached_tokens:,} tokens at ${price.reused} a million",
                "Output": f"{usage.completion_tokens:,} tokens at ${price.output} a million",
                "A day of these": f"{dollars(request.cost * daily)} for {daily:,} requests (assumed)",
                "Price book": f"{book.source}, as of {book.as_of}",
            },
        )

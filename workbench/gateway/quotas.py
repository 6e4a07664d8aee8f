"""Hold a request to its tier's limits: on requests when it is admitted, and on tokens once it has a model."""

import contextlib
import math
import time

from workbench.core.errors import RateLimited, StoreUnavailable
from workbench.core.trace import Evidence
from workbench.gateway.counters import CONCURRENCY, Counter, Counters, Taken
from workbench.gateway.tiers import Limits, Tier
from workbench.pipeline.request import Caller, RateLimitStatus, Request
from workbench.pipeline.stage import Cancelled

_THROTTLE = "requests_per_minute_while_throttled"
_THROTTLED_PER_MINUTE = 6


class Quotas:
    def __init__(self, counters: Counters) -> None:
        self.counters = counters
        self._taken: dict[str, list[Taken]] = {}  # by request, so that one call settles them all

    def take_request(self, request: Request, tier: Tier, abuse: str | None) -> Evidence:
        wanted = {counter: 1 for counter in _counters(request, "", tier) if not counts_tokens(counter)}
        if not abuse:
            return self._take(request, wanted)
        throttle = Counter(
            request.tenant, request.caller.scope, "", _THROTTLE, "sliding window", _THROTTLED_PER_MINUTE, 60
        )
        try:
            return {"Throttled for": abuse, **self._take(request, wanted | {throttle: 1})}
        except RateLimited as refusal:
            raise RateLimited(f"Throttled for {abuse}. {refusal}", refusal.retry_after_s) from None

    def take_tokens(self, request: Request, tier: Tier, tokens: int) -> Evidence:
        counters = [counter for counter in _counters(request, "", tier) if counts_tokens(counter)]
        if request.options.task == "chat":
            counters += _counters(request, request.model, getattr(tier, request.model))
        return self._take(request, {c: tokens if counts_tokens(c) else 1 for c in counters})

    def _take(self, request: Request, wanted: dict[Counter, int]) -> Evidence:
        if not request.knobs.rate_limit:
            return {"Limits": "switched off"}
        for counter, amount in wanted.items():
            if amount > counter.limit:
                is_drawing = request.options.task == "image"
                advice = (
                    "Ask for fewer images or steps"
                    if is_drawing
                    else "Shorten the prompt or lower max_tokens"
                )
                raise too_large_for(counter, amount, request.tier, advice)
        answers = self.counters.reserve(request.id, wanted, time.time()) if wanted else []
        if not (refusals := [answer for answer in answers if not answer.reservation.granted]):
            if request.id not in self._taken:
                request.at_settlement(lambda: self._settle(request, self._taken.pop(request.id)))
            self._taken.setdefault(request.id, []).extend(answers)
        for answer in answers:
            _note_status(request, answer)
        if refusals:
            raise refusal_by(max(refusals, key=lambda answer: answer.reservation.wait_s), request.tier)
        evidence = {
            _describe(c).capitalize(): f"{max(0, r.remaining):,.0f} of {c.limit:,} left" for c, r in answers
        }
        if queue_s := max((answer.reservation.wait_s for answer in answers), default=0):
            evidence["Queued by the limiter"] = f"{queue_s:.2f} s"
            if request.stop.wait(queue_s):
                raise Cancelled
        return evidence

    def _settle(self, request: Request, answers: list[Taken]) -> None:
        requests = 0 if request.outcome in ("rejected", "failed") else 1  # a refused call uses no quota
        used = [
            (a, request.settlement.usage.total_tokens if counts_tokens(a.counter) else requests)
            for a in answers
        ]
        with contextlib.suppress(StoreUnavailable):  # the tenant then loses a refund, and its slot lapses
            self.counters.settle(request.id, used, time.time())


def _counters(request: Request, model: str, limits: Limits) -> list[Counter]:
    return counters_of(request.caller, request.knobs.limiter, model, limits)


def counters_of(caller: Caller, limiter: str, model: str, limits: Limits) -> list[Counter]:
    ways = {
        "minute": (limiter, 60),
        "day": ("fixed window", 86_400),
        "requests": (CONCURRENCY, 0),
    }
    counters = []
    for name in Limits.model_fields:
        if limit := getattr(limits, name):
            algorithm, period_s = ways[name.rpartition("_")[2]]
            counters.append(Counter(caller.tenant, caller.scope, model, name, algorithm, limit, period_s))
    return counters


def counts_tokens(counter: Counter) -> bool:
    return "tokens" in counter.name


def _describe(counter: Counter) -> str:
    what = counter.name.replace("_per_", " a ").replace("_", " ")
    return f"{what} on the {counter.model} model" if counter.model else what


def _note_status(request: Request, answer: Taken) -> None:
    counter, reservation = answer
    resource = "tokens" if counts_tokens(counter) else "requests"
    left = max(0, int(reservation.remaining))
    known = request.admission.tightest.get(resource)
    if counter.algorithm != CONCURRENCY and (known is None or left < known.remaining):
        request.admission.tightest[resource] = RateLimitStatus(counter.limit, left, reservation.reset_s)


def too_large_for(counter: Counter, tokens: int, tier: str, advice: str) -> RateLimited:
    return RateLimited(
        f"Rate limit: this request may use {tokens:,} tokens, more than the "
        f"{tier} tier's whole {counter.limit:,} {_describe(counter)}. {advice}.",
        math.inf,
    )


def refusal_by(answer: Taken, tier: str) -> RateLimited:
    counter, reservation = answer
    left = max(0, int(reservation.remaining))
    need = (
        f" This request may use {reservation.amount:,}, and {left:,} are left."
        if counts_tokens(counter)
        else ""
    )
    if counter.algorithm == "leaky bucket":
        need = " Its queue is full."
    return RateLimited(
        f"Rate limit: the {tier} tier allows {counter.limit:,} {_describe(counter)}.{need} "
        f"Try again in {math.ceil(reservation.wait_s):,} s.",
        reservation.wait_s,
    )

"""Hold a request to its tier's limits: on requests when it is admitted, and on tokens once it has a model.

Counting requests is not enough for a language model, since one request may cost a thousand times as much
as another. So there are limits on tokens too. The two are taken at different moments: a request can be
counted at the door, before any work is spent on it, but its tokens and its model are known only once it
has been routed. Settlement then gives back the tokens that the answer did not use.
"""

import contextlib
import math
import time
from collections.abc import Iterable

from workbench.core.errors import RateLimited, StoreUnavailable
from workbench.core.trace import Evidence
from workbench.gateway.counters import Counter, Counters, Taken
from workbench.gateway.tiers import CONCURRENCY, MINUTE_S, Limits, Rule, Tier
from workbench.pipeline.request import Caller, RateLimitStatus, Request
from workbench.pipeline.stage import Cancelled

# A caller who is suspected of abuse meets this limit on top of their tier's.
_THROTTLE_NAME = "requests_per_minute_while_throttled"
_THROTTLE = Rule("requests a minute while throttled", "requests", MINUTE_S, "sliding window")
_THROTTLED_PER_MINUTE = 6


class Quotas:
    def __init__(self, counters: Counters) -> None:
        self.counters = counters
        self._taken: dict[str, list[Taken]] = {}  # by request, so that one call settles them all

    def take_request(self, request: Request, tier: Tier, abuse: str | None) -> Evidence:
        """At admission: count it against the tier's limits on requests."""
        wanted = {counter: 1 for counter in _counters(request, "", tier) if not counter.counts_tokens}
        if not abuse:
            return self._take(request, wanted)
        throttle = _counter(request.caller, "", _THROTTLE_NAME, _THROTTLE, _THROTTLED_PER_MINUTE)
        wanted[throttle] = 1
        try:
            return {"Throttled for": abuse, **self._take(request, wanted)}
        except RateLimited as refusal:
            raise RateLimited(f"Throttled for {abuse}. {refusal}", refusal.retry_after_s) from None

    def take_tokens(self, request: Request, tier: Tier, tokens: int) -> Evidence:
        """After routing: the tier's limits on tokens, and all its limits on the model that was chosen."""
        counters = [counter for counter in _counters(request, "", tier) if counter.counts_tokens]
        if request.options.task == "chat":
            counters += _counters(request, request.model, getattr(tier, request.model))
        wanted = {counter: tokens if counter.counts_tokens else 1 for counter in counters}
        return self._take(request, wanted)

    def _take(self, request: Request, wanted: dict[Counter, int]) -> Evidence:
        if not request.knobs.rate_limit:
            return {"Limits": "switched off"}

        # No wait would help a request that is larger than a whole limit, so it is told to shrink.
        for counter, amount in wanted.items():
            if amount > counter.limit:
                raise too_large_for(counter, amount, request.tier, _how_to_shrink(request))

        # Take from every limit, or from none.
        answers = self.counters.reserve(request.id, wanted, time.time()) if wanted else []
        refusals = [answer for answer in answers if not answer.reservation.granted]
        if not refusals:
            self._keep_until_settlement(request, answers)
        for answer in answers:
            _note_status(request, answer)
        if refusals:
            longest = max(refusals, key=lambda answer: answer.reservation.wait_s)
            raise refusal_by(longest, request.tier)

        evidence = {}
        for counter, reservation in answers:
            left = max(0, reservation.remaining)
            evidence[_describe(counter).capitalize()] = f"{left:,.0f} of {counter.limit:,} left"

        # A leaky bucket grants a place in its queue, and the request waits here for its turn.
        queue_s = max((answer.reservation.wait_s for answer in answers), default=0)
        if queue_s:
            evidence["Queued by the limiter"] = f"{queue_s:.2f} s"
            if request.stop.wait(queue_s):
                raise Cancelled
        return evidence

    def _keep_until_settlement(self, request: Request, answers: list[Taken]) -> None:
        if request.id not in self._taken:
            self._taken[request.id] = []
            request.at_settlement(lambda: self._settle(request))
        self._taken[request.id].extend(answers)

    def _settle(self, request: Request) -> None:
        answers = self._taken.pop(request.id)
        tokens = request.settlement.usage.total_tokens
        requests = 0 if request.outcome in ("rejected", "failed") else 1  # a refused call uses no quota
        used = [(answer, tokens if answer.counter.counts_tokens else requests) for answer in answers]
        with contextlib.suppress(StoreUnavailable):  # the tenant then loses a refund, and its slot lapses
            self.counters.settle(request.id, used, time.time())


def _counters(request: Request, model: str, limits: Limits) -> list[Counter]:
    return counters_of(request.caller, request.knobs.limiter, model, limits)


def counters_of(
    caller: Caller, limiter: str, model: str, limits: Limits, names: Iterable[str] = Limits.model_fields
) -> list[Counter]:
    """A counter for each of these limits that is set. Unless named, they are those of every request."""
    rules = limits.rules()
    counters = []
    for name in names:
        if limit := getattr(limits, name):
            counters.append(_counter(caller, model, name, rules[name], limit, limiter))
    return counters


def _counter(caller: Caller, model: str, name: str, rule: Rule, limit: int, limiter: str = "") -> Counter:
    algorithm = rule.algorithm or limiter
    return Counter(
        caller.tenant, caller.scope, model, name, algorithm, limit, rule.period_s, rule.unit, rule.title
    )


def _describe(counter: Counter) -> str:
    return f"{counter.title} on the {counter.model} model" if counter.model else counter.title


def _how_to_shrink(request: Request) -> str:
    if request.options.task == "image":
        return "Ask for fewer images or steps"
    return "Shorten the prompt or lower max_tokens"


def _note_status(request: Request, answer: Taken) -> None:
    """The x-ratelimit headers report one limit for each unit: that which has the least left."""
    counter, reservation = answer
    if counter.algorithm == CONCURRENCY:
        return
    tightest = request.admission.tightest
    left = max(0, int(reservation.remaining))
    known = tightest.get(counter.unit)
    if known is None or left < known.remaining:
        tightest[counter.unit] = RateLimitStatus(counter.limit, left, reservation.reset_s)


def too_large_for(counter: Counter, tokens: int, tier: str, advice: str) -> RateLimited:
    return RateLimited(
        f"Rate limit: this request may use {tokens:,} tokens, more than the "
        f"{tier} tier's whole {counter.limit:,} {_describe(counter)}. {advice}.",
        math.inf,
    )


def refusal_by(answer: Taken, tier: str) -> RateLimited:
    counter, reservation = answer
    sentences = [f"Rate limit: the {tier} tier allows {counter.limit:,} {_describe(counter)}."]
    if counter.algorithm == "leaky bucket":
        sentences.append("Its queue is full.")
    elif counter.counts_tokens:
        left = max(0, int(reservation.remaining))
        sentences.append(f"This request may use {reservation.amount:,}, and {left:,} are left.")
    sentences.append(f"Try again in {math.ceil(reservation.wait_s):,} s.")
    return RateLimited(" ".join(sentences), reservation.wait_s)

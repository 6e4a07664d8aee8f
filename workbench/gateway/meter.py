"""Limits and bills for the work that a tenant asks for outside the pipeline.

A search, a screening or an ingestion has no stages, so nothing admits or settles it. The meter does both,
with the same counters and the same credit: it sets aside the most that the work can use, and afterwards
keeps what was used. Work that ends in an error gave the tenant nothing, so it costs nothing.
"""

import contextlib
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

from workbench.core.errors import InvalidInput, StoreUnavailable
from workbench.core.knobs import Knobs
from workbench.core.trace import Usage
from workbench.gateway.accounts import Accounts
from workbench.gateway.counters import Counter, Counters, Taken
from workbench.gateway.quotas import counters_of, refusal_by, too_large_for
from workbench.gateway.spending import Credit
from workbench.gateway.stored_ledger import PICO, Charge
from workbench.pipeline.request import Caller

_SHORT_WAIT_S = 1.0
_MOST_WAITS = 10


@dataclass
class Work:
    tokens: int  # those set aside. Whoever does less than that lowers it.


class Meter:
    def __init__(self, accounts: Accounts, counters: Counters, credit: Credit) -> None:
        self._accounts = accounts
        self._counters = counters
        self._credit = credit

    @contextlib.contextmanager
    def call(self, caller: Caller, model: str, tokens: int, knobs: Knobs) -> Iterator[Work]:
        """One text, which is counted and priced as a request to that model would be."""
        account = caller.account or self._accounts.open(caller.tenant)
        tier = account.tier_under(knobs)
        limits = self._accounts.terms(tier)
        counters = counters_of(caller, knobs.limiter, "", limits) if knobs.rate_limit else []
        work = Work(tokens)
        with self._counted(counters, tier, work, "Shorten the text"), self._billed(caller, model, work):
            yield work

    @contextlib.contextmanager
    def bulk(self, caller: Caller, model: str, tokens: int) -> Iterator[Work]:
        """Many texts as one request. Its tokens have their own limit, or one PDF would use a day's chat."""
        tier = self._tier_of(caller)
        limits = self._accounts.terms(tier)
        limiter = Knobs().limiter
        counters = [one for one in counters_of(caller, limiter, "", limits) if not one.counts_tokens]
        counters += counters_of(caller, limiter, "", limits, ["bulk_tokens_per_day"])
        work = Work(tokens)
        advice = "Give it less text, or move the tenant to a higher tier"
        with self._counted(counters, tier, work, advice), self._billed(caller, model, work):
            yield work

    @contextlib.contextmanager
    def report(self, caller: Caller) -> Iterator[None]:
        """A report is free, but it takes a reviewer's time, of which there is far less than a model's."""
        tier = self._tier_of(caller)
        limits = self._accounts.terms(tier)
        counters = counters_of(caller, Knobs().limiter, "", limits, ["reports_per_minute", "reports_per_day"])
        with self._counted(counters, tier, Work(0)):
            yield

    def _tier_of(self, caller: Caller) -> str:
        """Opening the account here would bring back a tenant that was deleted while its files were read."""
        account = caller.account or self._accounts.find(caller.tenant)
        if account is None:
            raise InvalidInput(f"The tenant {caller.tenant!r} was deleted, so nothing was stored.")
        return account.tier

    @contextlib.contextmanager
    def _counted(self, counters: list[Counter], tier: str, work: Work, advice: str = "") -> Iterator[None]:
        if not counters:
            yield
            return
        wanted = {counter: _amount(counter, work) for counter in counters}
        for counter, amount in wanted.items():
            if amount > counter.limit:
                raise too_large_for(counter, amount, tier, advice)
        holder = uuid.uuid4().hex
        taken = self._reserve(holder, wanted, tier)
        used = [(one, 0) for one in taken]
        try:
            time.sleep(max(one.reservation.wait_s for one in taken))  # its place in a leaky bucket's queue
            yield
            used = [(one, _amount(one.counter, work)) for one in taken]
        finally:
            with contextlib.suppress(StoreUnavailable):  # the tenant then loses a refund, and its slot lapses
                self._counters.settle(holder, used, time.time())

    def _reserve(self, holder: str, wanted: dict[Counter, int], tier: str) -> list[Taken]:
        """A short wait is sat out, so that a loop which outruns its bucket slows down and does not fail."""
        waits = 0
        while True:
            answers = self._counters.reserve(holder, wanted, time.time())
            refused = [answer for answer in answers if not answer.reservation.granted]
            if not refused:
                return answers
            longest = max(refused, key=lambda answer: answer.reservation.wait_s)
            if longest.reservation.wait_s >= _SHORT_WAIT_S or waits == _MOST_WAITS:
                raise refusal_by(longest, tier)
            time.sleep(longest.reservation.wait_s)
            waits += 1

    @contextlib.contextmanager
    def _billed(self, caller: Caller, model: str, work: Work) -> Iterator[None]:
        price = self._accounts.price_book().price(model)
        id = uuid.uuid4().hex
        if most := price.cost(Usage(work.tokens)):
            self._credit.hold(id, caller.tenant, int(most * PICO), time.time())
        # With `once_for`, a failure gives back its hold and leaves no line on the bill.
        charge = Charge(id, caller.tenant, time.time(), model, "failed", 0, 0, 0, 0, once_for=id)
        try:
            yield
            cost = int(price.cost(Usage(work.tokens)) * PICO)
            charge = charge._replace(outcome="generated", prompt_tokens=work.tokens, picodollars=cost)
        finally:
            self._credit.settle(charge)


def _amount(counter: Counter, work: Work) -> int:
    return work.tokens if counter.counts_tokens else 1

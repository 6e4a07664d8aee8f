"""Tenants: their tiers, their grants of credit, and their bills."""

import math
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import sqlalchemy as sa

from workbench.core.conversation import check_name
from workbench.core.errors import InvalidInput, WorkbenchError
from workbench.core.trace import Usage
from workbench.gateway.credits import Kind, exact
from workbench.gateway.prices import PriceBook, current_price_book
from workbench.gateway.stored_ledger import CONTINUED, PICO, StoredLedger, in_dollars
from workbench.gateway.tiers import DEFAULT_TIER, Tier, current_tiers
from workbench.pipeline.request import Account
from workbench.store.database import Database
from workbench.store.schema import charges, grants, tenants

ACCOUNT_COLUMNS = (tenants.c.tier, tenants.c.region, tenants.c.no_log)
_ACCOUNT_OF = sa.select(*ACCOUNT_COLUMNS).where(tenants.c.name == sa.bindparam("tenant"))


@dataclass(frozen=True)
class Bill:
    requests: int
    usage: Usage
    cost: Decimal
    by_model: "Mapping[str, Bill]" = field(default_factory=dict)


@dataclass(frozen=True)
class Statement:
    """Where a tenant's credit has gone, in US dollars: granted - spent - expired = balance, exactly."""

    granted: Decimal
    spent: Decimal
    expired: Decimal
    balance: Decimal
    held: Decimal  # the part of the balance that is set aside for requests in flight and unfinished jobs


class Accounts:
    def __init__(self, database: Database, ledger: StoredLedger, home: Path) -> None:
        self._database = database
        self.ledger = ledger
        self._home = home
        self._last_book: PriceBook | None = None

    def price_book(self) -> PriceBook:
        self._last_book = current_price_book(self._home)
        return self._last_book

    def price_book_for_work_done(self) -> PriceBook:
        """A file that breaks while a request runs must not make it free, so the last sound one stands in."""
        try:
            return self.price_book()
        except WorkbenchError:
            if self._last_book is None:
                raise
            return self._last_book

    def terms(self, tier: str) -> Tier:
        return current_tiers(self._home).named(tier)

    def find(self, tenant: str) -> Account | None:
        with self._database.read() as connection:
            row = connection.execute(_ACCOUNT_OF, {"tenant": tenant}).first()
        return Account(*row) if row else None

    def open(self, tenant: str, tier: str | None = None, credit: object = None) -> Account:
        """A tenant's account, after changing its tier if one is given. A new one gets its starting credit."""
        if tier is None and (known := self.find(tenant)):
            return known
        starting = self.terms(tier or DEFAULT_TIER).starting_credit
        account = {
            "name": tenant,
            "tier": tier or DEFAULT_TIER,
            "balance": 0,
            "balance_from": 0,
            "balance_until": 0,
        }
        amount = _picodollars(starting if credit is None else credit)
        with self._database.write() as connection:
            made = self._database.insert(tenants).on_conflict_do_nothing().returning(tenants.c.name)
            if connection.scalar(made, account):
                first = {"tenant": tenant, "id": "starting credit", "picodollars": amount, "at": time.time()}
                connection.execute(grants.insert(), first)
            elif tier:
                connection.execute(tenants.update().filter_by(name=tenant).values(tier=tier))
            return Account(*connection.execute(_ACCOUNT_OF, {"tenant": tenant}).one())

    def grant(self, tenant: str, amount: object, days: float | None, id: str | None) -> None:
        if days is not None and not (isinstance(days, int | float) and 0 < days < math.inf):
            raise InvalidInput(f"days must be a number above 0, not {days!r}.")
        picodollars = _picodollars(amount)
        if not picodollars:
            raise InvalidInput("A grant must be of more than $0.")
        name = check_name(id or f"grant_{uuid.uuid4().hex}", "The grant's id")
        now = time.time()
        self.open(tenant)
        expires = None if days is None else now + days * 86_400
        self.ledger.grant(tenant, name, picodollars, now, expires)

    def statement(self, tenant: str) -> Statement:
        now = time.time()
        ledger = self.ledger.replayed(tenant, now)
        totals = dict.fromkeys(Kind, 0)
        for event, changes, *_ in ledger.history():
            if event.at > now:
                continue
            if event.kind == Kind.EXPIRY:
                _, change = changes[0]  # only what was left of the grant is lost
                totals[event.kind] -= int(change)
            else:
                totals[event.kind] += int(event.amount)
        return Statement(
            granted=in_dollars(totals[Kind.GRANT]),
            spent=in_dollars(totals[Kind.SPEND]),
            expired=in_dollars(totals[Kind.EXPIRY]),
            balance=in_dollars(ledger.balance(now)),
            held=in_dollars(self.ledger.held(tenant, now)),
        )

    def bill(self, tenant: str, since: float | None = None, until: float | None = None) -> Bill:
        names = ("prompt_tokens", "completion_tokens", "cached_tokens", "picodollars")
        counted = sa.func.count().filter(charges.c.outcome != CONTINUED)
        query = sa.select(charges.c.model, counted, *(sa.func.sum(charges.c[name]) for name in names))
        query = query.filter_by(tenant=tenant).group_by(charges.c.model)
        if since is not None:
            query = query.where(charges.c.at >= since)
        if until is not None:
            query = query.where(charges.c.at < until)
        with self._database.read() as connection:
            lines = {
                model or "none": Bill(requests, Usage(*map(int, tokens)), in_dollars(picodollars))
                for model, requests, *tokens, picodollars in connection.execute(query)
            }
        return Bill(
            sum(line.requests for line in lines.values()),
            sum((line.usage for line in lines.values()), Usage()),
            sum((line.cost for line in lines.values()), Decimal(0)),
            dict(sorted(lines.items())),
        )


def _picodollars(dollars: object) -> int:
    amount = exact(dollars)
    if amount > 1_000_000 or amount * PICO % 1:
        raise InvalidInput(f"Credit is at most $1,000,000 a grant, to 12 decimal places, not {dollars}.")
    return int(amount * PICO)

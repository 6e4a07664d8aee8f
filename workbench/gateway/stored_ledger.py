"""Tenants' credit in the database. Grants and charges are a `Ledger`'s events, in whole picodollars.

The gateway carries overspend as debt, so that a charge is never changed and bills add up exactly. Then,
between one grant's start or expiry and the next, every charge simply lowers the balance. A tenant's row
keeps that running balance, and it is replayed only at such a boundary, or after a late event.

A picodollar is 10^-12 dollars. One token can cost a few millionths of a cent, and whole numbers add up
without rounding.

A hold sets credit aside. It lapses unless its gateway keeps renewing it, so a dead one strands nothing.
"""

import math
from collections.abc import Collection, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import sqlalchemy as sa

from workbench.core.errors import InvalidInput, OutOfCredit
from workbench.core.formatting import dollars
from workbench.core.trace import UNFINISHED
from workbench.gateway.credits import Ledger
from workbench.store.database import Database
from workbench.store.schema import charges, grants, holds, tenants

PICO = 10**12
_MOST_GRANTED = 9_000_000 * PICO  # about what 64 bits hold
_NEVER = 1e18
_IDS_AT_ONCE = 500
CONTINUED = "continued"  # the outcome of a job's later charges, which a bill does not count as requests

# The statements that every request runs, built once.
_OF_TENANT = tenants.c.name == sa.bindparam("tenant")
_LOCK = (
    tenants.update()
    .where(_OF_TENANT)
    .values(tier=tenants.c.tier)  # a write that changes nothing, to make this tenant's writers take turns
    .returning(tenants.c.balance, tenants.c.balance_from, tenants.c.balance_until)
)
_HELD = sa.select(sa.func.coalesce(sa.func.sum(holds.c.picodollars), 0)).where(
    holds.c.tenant == sa.bindparam("tenant"),
    holds.c.id != sa.bindparam("hold"),
    holds.c.lapses_at > sa.bindparam("now"),
)
_IS_LATE = tenants.c.balance_from > sa.bindparam("earliest")
_DEBIT = (
    tenants.update()
    .where(_OF_TENANT)
    .values(
        balance=tenants.c.balance - sa.bindparam("amount"),
        balance_until=sa.case((_IS_LATE, 0.0), else_=tenants.c.balance_until),
    )
)
_THE_HOLD = holds.c.id == sa.bindparam("hold")
_SHRINK = holds.update().where(_THE_HOLD).values(picodollars=sa.bindparam("amount"))
_RELEASE = holds.delete().where(_THE_HOLD)

# The usual hold and the usual charge, with their conditions in the SQL, so that each is one round trip.
_LOCK_ONLY = sa.text("UPDATE tenants SET tier = tier WHERE name = :tenant")
_HOLD_IF_FREE = sa.text("""
    INSERT INTO holds (id, tenant, picodollars, lapses_at)
    SELECT :hold, name, :amount, :lapses_at FROM tenants
    WHERE name = :tenant AND balance_from <= :now AND :now < balance_until AND :amount <= balance - (
        SELECT coalesce(sum(picodollars), 0) FROM holds WHERE tenant = :tenant AND lapses_at > :now)
    ON CONFLICT DO NOTHING RETURNING id""")
_DEBIT_IF_NEW = sa.text("""
    UPDATE tenants SET balance = balance - :picodollars,
        balance_until = CASE WHEN balance_from > :at THEN 0 ELSE balance_until END
    WHERE name = :tenant AND NOT EXISTS (SELECT 1 FROM charges WHERE request_id = :request_id)""")
_COLUMNS = charges.c.keys()
_CHARGE_IF_NEW = sa.text(
    f"INSERT INTO charges ({', '.join(_COLUMNS)}) VALUES (:{', :'.join(_COLUMNS)}) ON CONFLICT DO NOTHING"
)
_RELEASE_ONLY = sa.text("DELETE FROM holds WHERE id = :hold")


class Charge(NamedTuple):
    request_id: str
    tenant: str
    at: float
    model: str | None
    outcome: str
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    picodollars: int
    once_for: str = ""  # for work that may be repeated: only the first attempt that finishes is booked


class Held(NamedTuple):
    picodollars: int
    until: float  # when it lapses, or a grant next starts or expires


class StoredLedger:
    def __init__(self, database: Database, lapse_s: float) -> None:
        self._database = database
        self.lapse_s = lapse_s
        hold = database.insert(holds)
        changed = {"picodollars": hold.excluded.picodollars, "lapses_at": hold.excluded.lapses_at}
        self._hold = hold.on_conflict_do_update(index_elements=["id"], set_=changed)
        self._charge = database.insert(charges).on_conflict_do_nothing().returning(charges.c.picodollars)

    def grant(self, tenant: str, id: str, picodollars: int, at: float, expires: float | None) -> None:
        with self._database.write() as connection:
            connection.execute(tenants.update().filter_by(name=tenant).values(balance_until=0))
            granted = _grants_of(connection, tenant)
            for earlier in granted:
                if earlier.id == id:
                    _check_is_repeat(earlier, _Grant(id, picodollars, at, expires))
                    return
            so_far = sum(earlier.picodollars for earlier in granted)
            if so_far + picodollars > _MOST_GRANTED:
                raise InvalidInput(f"A tenant's grants may add up to ${_MOST_GRANTED // PICO:,} at most.")
            row = {"tenant": tenant, "id": id, "picodollars": picodollars, "at": at, "expires": expires}
            connection.execute(grants.insert(), row)

    def hold(self, tenant: str, id: str, least: int, most: int, now: float) -> Held:
        """Set a hold to as much as is free, up to `most`, or refuse if that is less than `least`."""
        with self._database.write() as connection:
            balance, held, good_until = _standing(connection, tenant, id, now)
            amount = max(0, min(most, balance - held))
            lapses_at = now + self.lapse_s
            if amount >= least:
                row = {"id": id, "tenant": tenant, "picodollars": amount, "lapses_at": lapses_at}
                connection.execute(self._hold, row)
                return Held(amount, min(lapses_at, good_until))
        raise OutOfCredit(_shortfall("request", least, balance, held), math.inf)

    def hold_for_job(self, connection: sa.Connection, tenant: str, id: str, amount: int, now: float) -> None:
        """A job outlives its gateway, so its hold never lapses. It goes when the job stops."""
        balance, held, _ = _standing(connection, tenant, id, now)
        if amount > max(0, balance - held):
            raise OutOfCredit(_shortfall("job", amount, balance, held), math.inf)
        row = {"id": id, "tenant": tenant, "picodollars": amount, "lapses_at": _NEVER}
        connection.execute(self._hold, row)

    def hold_exactly(self, tenant: str, id: str, amount: int, now: float) -> None:
        values = {"tenant": tenant, "hold": id, "amount": amount, "now": now, "lapses_at": now + self.lapse_s}
        if amount > _MOST_GRANTED or not self._database.write_at_once((_LOCK_ONLY, _HOLD_IF_FREE), values):
            self.hold(tenant, id, amount, amount, now)  # which refreshes the balance, or says what is short

    def book(self, tenant: str, new: Sequence[Charge], hold: str, still_held: int = 0) -> None:
        """Record charges and shrink their hold, in one transaction that is safe to repeat."""
        rows = _rows_of(new)
        if len(rows) == 1 and not still_held:
            statements = _LOCK_ONLY, _DEBIT_IF_NEW, _CHARGE_IF_NEW, _RELEASE_ONLY
            self._database.write_at_once(statements, rows[0] | {"hold": hold})
            return
        with self._database.write() as connection:
            self.book_within(connection, tenant, new, hold, still_held)

    def book_within(
        self, connection: sa.Connection, tenant: str, new: Sequence[Charge], hold: str, still_held: int
    ) -> None:
        """The same in the caller's transaction, so that work and its charge are stored together."""
        rows = _rows_of(new)
        amount = sum(connection.scalars(self._charge, rows)) if rows else 0
        if amount:
            earliest = min(charge.at for charge in new)
            connection.execute(_DEBIT, {"tenant": tenant, "amount": amount, "earliest": earliest})
        connection.execute(_SHRINK if still_held else _RELEASE, {"hold": hold, "amount": still_held})

    def refund(self, tenant: str, request_ids: Sequence[str], now: float) -> None:
        """A charge is never changed, so its money comes back as a grant. It is safe to repeat."""
        query = sa.select(charges.c.request_id, charges.c.picodollars).filter_by(tenant=tenant)
        for start in range(0, len(request_ids), _IDS_AT_ONCE):
            some = request_ids[start : start + _IDS_AT_ONCE]
            with self._database.read() as connection:
                charged = connection.execute(query.where(charges.c.request_id.in_(some))).all()
            for request_id, picodollars in charged:
                if picodollars:
                    self.grant(tenant, f"refund of {request_id}", picodollars, now, None)

    def renew(self, hold_ids: Collection[str], now: float) -> None:
        with self._database.write() as connection:
            connection.execute(
                holds.update().where(holds.c.id.in_(hold_ids)).values(lapses_at=now + self.lapse_s)
            )
            connection.execute(holds.delete().where(holds.c.lapses_at < now - 86_400))

    def held(self, tenant: str, now: float) -> int:
        with self._database.read() as connection:
            return int(connection.execute(_HELD, {"tenant": tenant, "hold": "", "now": now}).scalar_one())

    def replayed(self, tenant: str, at: float) -> Ledger:
        """A ledger of the tenant's grants, and of its charges up to and including `at`."""
        with self._database.read() as connection:
            return _replay(connection, tenant, _grants_of(connection, tenant), math.nextafter(at, math.inf))


def in_dollars(picodollars: int | Decimal) -> Decimal:
    return Decimal(picodollars) / PICO


def _rows_of(new: Sequence[Charge]) -> list[dict[str, object]]:
    rows = []
    for charge in new:
        row = charge._asdict()
        if once_for := row.pop("once_for"):
            if charge.outcome in UNFINISHED:
                continue
            row["request_id"] = once_for  # the table's key, so a second attempt books nothing
        rows.append(row)
    return rows


def _standing(connection: sa.Connection, tenant: str, hold: str, now: float) -> tuple[int, int, float]:
    """Locks the tenant's row. Gives its balance, its other holds, and until when that balance is good."""
    balance, good_from, good_until = connection.execute(_LOCK, {"tenant": tenant}).one()
    if not good_from <= now < good_until:
        balance, good_until = _refresh_balance(connection, tenant, now)
    held = connection.execute(_HELD, {"tenant": tenant, "hold": hold, "now": now}).scalar_one()
    return balance, int(held), good_until


class _Grant(NamedTuple):
    id: str
    picodollars: int
    at: float
    expires: float | None


def _grants_of(connection: sa.Connection, tenant: str) -> list[_Grant]:
    query = sa.select(*(grants.c[name] for name in _Grant._fields)).filter_by(tenant=tenant)
    return [_Grant(*row) for row in connection.execute(query)]


def _check_is_repeat(earlier: _Grant, new: _Grant) -> None:
    """A retry comes later, so it is held to the same length of life, and not to the same expiry."""
    lives = [math.inf if one.expires is None else one.expires - one.at for one in (earlier, new)]
    if earlier.picodollars != new.picodollars or not math.isclose(*lives, abs_tol=1):
        raise InvalidInput(
            f"The id {new.id!r} belongs to a grant of {dollars(in_dollars(earlier.picodollars))} with "
            "another amount or length, so nothing was added. Give this grant an id of its own."
        )


def _boundaries(granted: list[_Grant]) -> list[float]:
    starts = {grant.at for grant in granted}
    expiries = {grant.expires for grant in granted if grant.expires is not None}
    return sorted({-_NEVER, _NEVER} | starts | expiries)


def _replay(connection: sa.Connection, tenant: str, granted: list[_Grant], before: float) -> Ledger:
    """The charges between two boundaries act as one spend, so the database can add them up."""
    ledger = Ledger("debt")
    for grant in granted:
        ledger.grant(f"grant {grant.id}", grant.picodollars, grant.at, grant.expires)
    total = sa.select(sa.func.sum(charges.c.picodollars)).filter_by(tenant=tenant)
    passed = [boundary for boundary in _boundaries(granted) if boundary < before]
    for start, end in pairwise([*passed, before]):
        if spent := connection.scalar(total.where(charges.c.at >= start, charges.c.at < end)):
            ledger.spend(f"charges from {start}", int(spent), start)
    return ledger


def _refresh_balance(connection: sa.Connection, tenant: str, now: float) -> tuple[int, float]:
    granted = _grants_of(connection, tenant)
    start, end = next(pair for pair in pairwise(_boundaries(granted)) if now < pair[1])
    balance = int(_replay(connection, tenant, granted, end).balance(start))
    fresh = {"balance": balance, "balance_from": start, "balance_until": end}
    connection.execute(tenants.update().filter_by(name=tenant).values(fresh))
    return balance, end


def _shortfall(work: str, needed: int, balance: int, held: int) -> str:
    in_flight = f", of which {dollars(in_dollars(held))} is held for other requests or jobs" if held else ""
    return (
        f"Out of credit: this {work} may cost {dollars(in_dollars(needed))}, and the balance is "
        f"{dollars(in_dollars(balance))}{in_flight}. Add some with `workbench credits grant`."
    )

"""A ledger of credit that expires, fed by events that may arrive in any order.

A grant adds credit for a span of time. A spend takes from the grants that expire soonest, since that leaves
the least to expire unused. So one number cannot hold a balance: what expires on Friday depends on which
grants paid for Monday's spends, and a grant that is reported late changes that answer.

The balance at a moment is defined as a replay of all events in timestamp order. Replaying for every
question would take quadratic time, so the ledger keeps its replay, with what each event changed. An
event in order adds one step. A late one undoes the steps after it, which are redone when next needed.

An expiry is an event like the others, queued when its grant arrives. So the past is only ever looked up.
"""

import bisect
import decimal
import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import IntEnum
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

from workbench.core.errors import InvalidInput

Amount = int | Decimal
Overspend = Literal["reject", "drain", "debt"]

_EXACT = decimal.Context(prec=decimal.MAX_PREC)
_MOST_DIGITS = 100  # on either side of the point


class Kind(IntEnum):
    """In the order in which they apply at one instant: a grant is valid at its start, not at its expiry."""

    EXPIRY = 0
    GRANT = 1
    SPEND = 2


class Event(NamedTuple):
    """Sorts into replay order. Ties fall to the id, s9 before s10, so that arrival order never matters."""

    at: float
    kind: Kind
    expires: float
    id_length: int
    id: str
    amount: Amount


class Step(NamedTuple):
    event: Event
    changes: tuple[tuple[str, Amount], ...]  # to what is left of each grant
    debt: Amount  # after the event
    balance: Amount


@dataclass(frozen=True)
class Receipt:
    """What became of a spend, given the events known when it was asked for. True if it was accepted."""

    accepted: bool
    paid: Amount
    unpaid: Amount  # refused, forgiven or owed, by the ledger's `overspend`
    paid_from: dict[str, Amount]

    def __bool__(self) -> bool:
        return self.accepted


class Ledger:
    """A spend beyond the balance is rejected whole, drains what there is, or is carried as debt."""

    def __init__(self, overspend: Overspend = "reject") -> None:
        if overspend not in get_args(Overspend):
            raise InvalidInput(f"overspend must be reject, drain or debt, not {overspend!r}.")
        self._overspend = overspend
        self._known: dict[str, Event] = {}  # by id, so that a repeat is recognised

        # The replay has got somewhere in time. Every event is on one side of that point.
        self._past: list[Step] = []
        self._future: list[Event] = []  # a heap

        # The grants, as they stand at that point.
        self._left: dict[str, Amount] = {}
        self._soonest: list[tuple[float, Event]] = []  # a heap by expiry; an empty grant goes when on top
        self._in_soonest: set[str] = set()

    def grant(self, id: str, amount: Amount | float, at: float, expires: float | None = None) -> None:
        """Add credit that is valid from `at` up to, but not at, `expires`."""
        self.record(grant_event(id, amount, at, expires))

    def spend(self, id: str, amount: Amount | float, at: float) -> Receipt:
        self.record(spend_event(id, amount, at))
        return self.receipt(str(id))

    def balance(self, at: float) -> Amount:
        """The credit left, less any debt, once everything up to and including `at` has happened."""
        self._replay_until(_moment(at, "at", may_be_endless=True))
        steps = len(self._past)
        if steps and self._past[-1].event.at > at:  # most questions are about now, and need no search
            steps = bisect.bisect_right(self._past, at, key=attrgetter("event.at"))
        return self._past[steps - 1].balance if steps else 0

    def receipt(self, id: str) -> Receipt:
        """A spend's result as things stand now, which a late event may have changed."""
        event = self._known.get(id)
        if event is None:
            raise InvalidInput(f"The ledger has no event with the id {id!r}.")
        if event.kind != Kind.SPEND:
            return Receipt(False, 0, 0, {})
        self._replay_until(event.at)
        step = self._past[-1]
        if step.event is not event:
            step = self._past[bisect.bisect_left(self._past, event, key=attrgetter("event"))]
        with decimal.localcontext(_EXACT):
            paid_from = {grant: -change for grant, change in step.changes}
            paid = sum(paid_from.values())
            accepted = paid == event.amount or self._overspend != "reject"
            return Receipt(accepted, paid, event.amount - paid, paid_from)

    def record(self, event: Event) -> None:
        """Take an event in without working out its result. One that is already known is ignored."""
        if event.id in self._known:
            _check_is_repeat(self._known[event.id], event)
            return
        self._known[event.id] = event
        if event.at == event.expires:  # a grant that is never valid
            return

        # A late event winds the replay back to just before its place.
        while self._past and self._past[-1].event > event:
            self._undo()
        heapq.heappush(self._future, event)
        if event.expires < math.inf:
            expiry = Event(event.expires, Kind.EXPIRY, event.expires, event.id_length, event.id, event.amount)
            heapq.heappush(self._future, expiry)

    def history(self) -> Sequence[Step]:
        """Every event in replay order, expiries included, with what it changed."""
        self._replay_until(math.inf)
        return tuple(self._past)

    def _replay_until(self, at: float) -> None:
        if not self._future or self._future[0].at > at:
            return
        with decimal.localcontext(_EXACT):
            while self._future and self._future[0].at <= at:
                self._past.append(self._apply(heapq.heappop(self._future)))

    def _apply(self, event: Event) -> Step:
        debt: Amount = 0
        balance: Amount = 0
        if self._past:
            debt = self._past[-1].debt
            balance = self._past[-1].balance

        # An expiry takes whatever is left of its grant.
        if event.kind == Kind.EXPIRY:
            lost = self._left[event.id]
            return Step(event, (self._change(event.id, -lost),), debt, balance - lost)

        # A grant pays off any debt first.
        if event.kind == Kind.GRANT:
            repaid = min(debt, event.amount)
            kept = self._change(event.id, event.amount - repaid)
            return Step(event, (kept,), debt - repaid, balance + event.amount)

        # A spend that the grants cannot cover is rejected, forgiven or owed.
        if event.amount > balance and self._overspend == "reject":
            return Step(event, (), debt, balance)
        changes, unpaid = self._take(event.amount)
        forgiven = unpaid if self._overspend == "drain" else 0
        return Step(event, changes, debt + unpaid - forgiven, balance - event.amount + forgiven)

    def _take(self, amount: Amount) -> tuple[tuple[tuple[str, Amount], ...], Amount]:
        """From the grants that expire soonest. Gives the change to each, and what they could not pay."""
        changes = []
        unpaid = amount
        while unpaid and self._soonest:
            _, grant = self._soonest[0]
            taken = min(unpaid, self._left[grant.id])
            if taken:
                changes.append(self._change(grant.id, -taken))
                unpaid -= taken
            else:  # it is used up, or has expired
                heapq.heappop(self._soonest)
                self._in_soonest.remove(grant.id)
        return tuple(changes), unpaid

    def _undo(self) -> None:
        step = self._past.pop()
        with decimal.localcontext(_EXACT):
            for grant, change in step.changes:
                self._change(grant, -change)
        heapq.heappush(self._future, step.event)

    def _change(self, grant: str, by: Amount) -> tuple[str, Amount]:
        self._left[grant] = self._left.get(grant, 0) + by
        # The grant is new, or an undo has refilled one that had left the heap.
        if by > 0 and grant not in self._in_soonest:
            self._in_soonest.add(grant)
            heapq.heappush(self._soonest, (self._known[grant].expires, self._known[grant]))
        return grant, by


def _check_is_repeat(earlier: Event, new: Event) -> None:
    """A spend that is retried may bear a later time. Any other difference makes it another event."""
    if new.kind == Kind.SPEND:
        new = new._replace(at=earlier.at)
    if new != earlier:
        raise InvalidInput(
            f"The id {new.id!r} belongs to another event: a {earlier.kind.name.lower()} of {earlier.amount} "
            f"at {earlier.at}. Give this one an id of its own."
        )


def grant_event(id: str, amount: Amount | float, at: float, expires: float | None = None) -> Event:
    ends = math.inf if expires is None else _moment(expires, "expires", may_be_endless=True)
    if ends < _moment(at, "at"):
        raise InvalidInput(
            f"{id} expires at {ends}, before it starts at {at}. expires is a time, not a length."
        )
    return Event(at, Kind.GRANT, ends, len(str(id)), str(id), exact(amount))


def spend_event(id: str, amount: Amount | float, at: float) -> Event:
    return Event(_moment(at, "at"), Kind.SPEND, math.inf, len(str(id)), str(id), exact(amount))


def exact(amount: object) -> Amount:
    """A float is read as it is written: 0.1 is a tenth, not the binary fraction nearest to it."""
    if type(amount) is int and amount >= 0:
        return amount
    try:
        number = Decimal(str(amount))
    except decimal.InvalidOperation:
        raise InvalidInput(f"An amount must be a whole or decimal number, not {amount!r}.") from None
    if not number.is_finite() or number < 0:
        raise InvalidInput(f"An amount must be finite, and zero or more, not {amount}.")
    if max(number.adjusted(), -int(number.as_tuple().exponent)) > _MOST_DIGITS:
        raise InvalidInput(f"An amount may have at most {_MOST_DIGITS} digits on either side of the point.")
    return number


def _moment(time: float, name: str, *, may_be_endless: bool = False) -> float:
    try:
        if math.isfinite(time) or (may_be_endless and math.isinf(time)):
            return time
    except TypeError:
        pass
    raise InvalidInput(f"{name} must be a number, such as Unix time in seconds, not {time!r}.")

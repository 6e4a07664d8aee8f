"""Two ways for a gateway to spend a tenant's credit: ask the database each time, or take a slice.

Checking the balance and then charging afterwards is not enough: a hundred requests could all pass the check
before the first is charged. So a request holds the most that it can cost, as a hotel does with a card, and
settlement swaps the hold for the real charge.

Strict is never wrong, and waits for the tenant's row twice per request. Leased takes one large hold,
its slice, and serves requests from that in memory. It pays for its speed at the edges: credit can sit
unused in one gateway's slice while another refuses, and a gateway that dies takes its unbooked charges
with it.
"""

import contextlib
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from workbench.core.errors import StoreUnavailable
from workbench.gateway.stored_ledger import Charge, Held, StoredLedger
from workbench.gateway.unbooked import Unbooked

_NO_SLICE = Held(0, 0.0)


class Credit(Protocol):
    def hold(self, request_id: str, tenant: str, picodollars: int, now: float) -> None:
        """Set aside the most that a request can cost, or raise OutOfCredit."""

    def settle(self, charge: Charge) -> None:
        """Swap the request's hold, if it has one, for its charge. With the database away, that waits."""

    def keep_alive(self, now: float) -> None:
        """Renew the holds, and book the charges that are waiting. Call it about once a second."""

    def close(self) -> None:
        """Book what is waiting, and give back what is held."""


class StrictCredit:
    def __init__(self, ledger: StoredLedger, unbooked_in: Path | None = None) -> None:
        self._ledger = ledger
        self._unbooked = Unbooked(ledger, unbooked_in)
        self._held_since: dict[str, float] = {}

    def hold(self, request_id: str, tenant: str, picodollars: int, now: float) -> None:
        self._ledger.hold_exactly(tenant, request_id, picodollars, now)
        self._held_since[request_id] = now

    def settle(self, charge: Charge) -> None:
        # Dated at its hold, so that a grant which expires mid-stream still pays.
        held_since = self._held_since.pop(charge.request_id, charge.at)
        charge = charge._replace(at=held_since)
        try:
            self._ledger.book(charge.tenant, [charge], charge.request_id)
        except StoreUnavailable:
            self._unbooked.add([charge])

    def keep_alive(self, now: float) -> None:
        ageing = [id for id, since in self._held_since.copy().items() if now - since > 0.5]
        if ageing:
            self._ledger.renew(ageing, now)
        self._unbooked.book()

    def close(self) -> None:
        self._unbooked.book()


@dataclass
class _Lease:
    """One tenant's slice at this gateway. A request gets in if the slice covers it, and all that is owed."""

    tenant: str
    id: str = field(default_factory=lambda: f"lease_{uuid.uuid4().hex}")
    slice: Held = _NO_SLICE
    in_flight: dict[str, tuple[int, float]] = field(default_factory=dict)  # each request's hold and its time
    unbooked: list[Charge] = field(default_factory=list)
    promised: int = 0  # the sum of those holds
    spent: int = 0  # and of those charges
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def unspent(self) -> int:
        return self.slice.picodollars - self.spent


class LeasedCredit:
    def __init__(self, ledger: StoredLedger, slice_picodollars: int, unbooked_in: Path | None = None) -> None:
        self._ledger = ledger
        self._unbooked = Unbooked(ledger, unbooked_in)
        self._slice = slice_picodollars
        self._leases: dict[str, _Lease] = {}

    def hold(self, request_id: str, tenant: str, picodollars: int, now: float) -> None:
        lease = self._lease_of(tenant)
        with lease.lock:
            needed = lease.promised + picodollars
            if now >= lease.slice.until or needed > lease.unspent:
                # Only now is the database asked: book what was spent, and take a new slice.
                self._book(lease, lease.unspent)
                lease.slice = self._ledger.hold(tenant, lease.id, needed, needed + self._slice, now)
            lease.in_flight[request_id] = (picodollars, now)
            lease.promised = needed

    def settle(self, charge: Charge) -> None:
        lease = self._lease_of(charge.tenant)
        with lease.lock:
            promised, at = lease.in_flight.pop(charge.request_id, (0, charge.at))
            lease.unbooked.append(charge._replace(at=at))
            lease.promised -= promised
            lease.spent += charge.picodollars

    def keep_alive(self, now: float) -> None:
        with self._saving_if_away():
            self._renew(now)

    def close(self) -> None:
        with self._saving_if_away():
            for lease in self._leases.copy().values():
                with lease.lock:
                    self._book(lease, 0)

    @contextlib.contextmanager
    def _saving_if_away(self) -> Iterator[None]:
        """Charges that the database cannot take go to disk, so that they outlive this process."""
        try:
            yield
        except StoreUnavailable:
            for lease in self._leases.copy().values():
                self._unbooked.add(list(lease.unbooked))
            raise
        self._unbooked.book()

    def _renew(self, now: float) -> None:
        for lease in self._leases.copy().values():
            with lease.lock:
                if lease.unbooked or lease.in_flight:
                    self._book(lease, lease.unspent)
                    wanted = lease.promised + self._slice
                    lease.slice = self._ledger.hold(lease.tenant, lease.id, 0, wanted, now)
                else:
                    self._book(lease, 0)  # an idle gateway gives its slice back

    def _lease_of(self, tenant: str) -> _Lease:
        return self._leases.get(tenant) or self._leases.setdefault(tenant, _Lease(tenant))

    def _book(self, lease: _Lease, keep: int) -> None:
        """Write its charges, and shrink its slice to `keep`, in one transaction."""
        kept = lease.slice._replace(picodollars=max(0, keep))
        if lease.unbooked or kept != lease.slice:
            self._ledger.book(lease.tenant, lease.unbooked, lease.id, kept.picodollars)
            lease.slice = kept
            lease.unbooked = []
            lease.spent = 0

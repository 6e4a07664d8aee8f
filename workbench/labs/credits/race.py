"""Strict against leased credit: several gateways spend one tenant's balance, on a real database.

Each mode meets three kinds of traffic. With every gateway flat out, it shows its speed. With all gateways
but one gone quiet, it shows how much credit can be stranded in their slices. With a gateway that dies, it
shows how many requests are served and never billed.
"""

import math
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from workbench.core.errors import OutOfCredit
from workbench.core.formatting import counted
from workbench.core.takeaway import Takeaway, clearly_differ
from workbench.gateway.accounts import Accounts
from workbench.gateway.spending import Credit, LeasedCredit, StrictCredit
from workbench.gateway.stored_ledger import PICO, Charge, StoredLedger, in_dollars
from workbench.labs.background import experiment, for_tab, report
from workbench.labs.credits.knobs import CreditKnobs
from workbench.store.database import Database

_PRICE = PICO // 1000  # of every request, so that all amounts can be counted in requests


@dataclass(frozen=True)
class Lane:
    """All but the speed are counted in requests."""

    mode: str
    requests_per_s: float
    overspent: int  # served beyond the credit
    stranded: int  # credit that was left when a gateway first refused
    unbilled: int  # served, but never charged, by gateways that died


class _Gateways:
    """Gateways with a connection pool and a memory each, as if they were processes."""

    def __init__(self, mode: str, knobs: CreditKnobs, databases: list[Database], home: Path) -> None:
        ledgers = [StoredLedger(database, lapse_s=60) for database in databases]
        self.gateways: list[Credit] = [
            StrictCredit(ledger) if mode == "strict" else LeasedCredit(ledger, knobs.slice * _PRICE)
            for ledger in ledgers
        ]
        self._tenant = f"race {uuid.uuid4().hex}"
        self._accounts = Accounts(databases[0], ledgers[0], home)
        self._accounts.open(self._tenant, "free", in_dollars(knobs.budget * _PRICE))
        self.served = 0
        self.served_at_first_refusal = math.inf
        self._lock = threading.Lock()

    def serve(self, gateway: Credit, most: float = math.inf) -> None:
        """Until the gateway refuses, or has served so many."""
        while most > 0:
            most -= 1
            id = uuid.uuid4().hex
            try:
                gateway.hold(id, self._tenant, _PRICE, time.time())
            except OutOfCredit:
                self.served_at_first_refusal = min(self.served_at_first_refusal, self.served)
                return
            with self._lock:
                self.served += 1
            gateway.settle(Charge(id, self._tenant, time.time(), "small", "generated", 0, 0, 0, _PRICE))

    def billed(self) -> int:
        return self._accounts.bill(self._tenant).requests


@for_tab("Race")
def run_lane(mode: str, knobs: CreditKnobs, database_url: str | None = None) -> Lane:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        home = Path(scratch)
        databases = [
            stack.enter_context(closing(Database(home, database_url))) for _ in range(knobs.gateways)
        ]

        # The best for a lease: every gateway spends as fast as it can, until the credit is gone.
        flat_out = _Gateways(mode, knobs, databases, home)
        began = time.perf_counter()
        with ThreadPoolExecutor(knobs.gateways) as threads:
            list(threads.map(flat_out.serve, flat_out.gateways))
        for gateway in flat_out.gateways:
            gateway.close()
        speed = flat_out.served / (time.perf_counter() - began)

        # The worst for a lease: every other gateway takes its slice, serves one request and goes quiet.
        skewed = _Gateways(mode, knobs, databases, home)
        for gateway in skewed.gateways[1:]:
            skewed.serve(gateway, 1)
        skewed.serve(skewed.gateways[0])

        # And the worst moment to die: with a slice used up, and its charges not yet booked.
        crashed = _Gateways(mode, knobs, databases, home)
        crashed.serve(crashed.gateways[0], knobs.slice + 1)

        overspent = max(0, flat_out.served - knobs.budget, skewed.served - knobs.budget)
        stranded = knobs.budget - int(skewed.served_at_first_refusal)
        return Lane(mode, speed, overspent, stranded, crashed.served - crashed.billed())


@for_tab("Race")
@experiment
def race_the_gateways(_bench: object, knobs: CreditKnobs | None = None) -> Iterator[list[Lane]]:
    """It runs on a scratch SQLite database, so that it leaves nothing in the home."""
    knobs = knobs or CreditKnobs()
    lanes: list[Lane] = []
    for mode in ("strict", "leased"):
        report(f"Spending in {mode} mode")
        lanes.append(run_lane(mode, knobs))
        yield list(lanes)


def about_race(lanes: list[Lane]) -> Takeaway:
    strict, leased = lanes
    if clearly_differ(leased.requests_per_s, strict.requests_per_s):
        speed = f"{leased.requests_per_s / strict.requests_per_s:.1f} times"
    else:
        speed = "about"
    faults = {
        "more is served than was paid for": leased.overspent,
        "a tenant is refused with credit left": leased.stranded,
    }
    return Takeaway(
        f"Leases served {speed} as many requests per second. At worst, the tenant was refused while idle "
        f"gateways held its credit for {counted(leased.stranded, 'request')}, and a crash left "
        f"{leased.unbilled:,} unbilled.",
        "With a lease, most requests never wait for the database. A larger slice is faster, but more "
        "credit can be stuck in an idle gateway, and more charges lost in a crash.",
        next((fault for fault, count in faults.items() if count), "nothing"),
    )

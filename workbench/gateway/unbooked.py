"""Charges that the database was not there to take. Each waits in a file, so that it outlives the process.

Any workbench with the same home and database books them. Booking one twice does no harm.
"""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, unquote

from workbench.gateway.stored_ledger import Charge, StoredLedger


class Unbooked:
    def __init__(self, ledger: StoredLedger, folder: Path | None) -> None:
        self._ledger = ledger
        self._folder = folder
        self._waiting: dict[str, Charge] = {}  # in memory too, as the disk may be what failed

    def add(self, charges: Iterable[Charge]) -> None:
        for charge in charges:
            if charge.request_id in self._waiting:
                continue
            self._waiting[charge.request_id] = charge
            if self._folder:
                path = self._folder / quote(charge.request_id, safe="")
                with contextlib.suppress(OSError):
                    self._folder.mkdir(parents=True, exist_ok=True)
                    path.write_text(json.dumps(charge._asdict()))

    def book(self) -> None:
        files = {unquote(path.name): path for path in self._folder.glob("*")} if self._folder else {}
        for id, path in files.items():
            with contextlib.suppress(OSError, ValueError):  # just booked by another, or still being written
                self._waiting.setdefault(id, Charge(**json.loads(path.read_bytes())))
        for id, charge in self._waiting.copy().items():
            self._ledger.book(charge.tenant, [charge], id)
            self._waiting.pop(id, None)
            if id in files:
                files[id].unlink(missing_ok=True)

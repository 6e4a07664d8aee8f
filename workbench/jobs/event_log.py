"""A stream that outlives its connection: its events are numbered, and a reader says where it left off.

An answer can take a minute, and a phone can lose its connection in that time. To ask again would pay for
every token twice, and might bring different words. So the request writes to a log and not to the socket,
and a client that comes back reads on from the last number that it saw.

With Redis, any gateway can read a log. Events are sealed with the tenant's key, and kept only until ten
minutes after the last. A writer holds a lease, so that readers can tell if it has died.
"""

import base64
import hashlib
import json
import threading
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from workbench.core.errors import NotFound
from workbench.jobs.files import opened
from workbench.privacy.vault import Key, Vault
from workbench.store.database import Database

KEPT_S = 600
ON_REQUEST = "The caller cancelled it."


class Page(NamedTuple):
    events: list[Any]
    has_writer: bool


class LogStore(Protocol):
    def append(self, name: str, events: list[str], keep_s: float) -> None:
        """Also renews the lease."""

    def release(self, name: str) -> None: ...

    def read(self, name: str, start: int) -> Page | None: ...

    def delete(self, name: str) -> None: ...

    def delete_all(self, prefix: str) -> None: ...


@dataclass
class _Log:
    events: list[str] = field(default_factory=list)
    expires_at: float = 0
    has_writer: bool = True


class LocalLogs:
    def __init__(self) -> None:
        self._logs: dict[str, _Log] = {}

    def append(self, name: str, events: list[str], keep_s: float) -> None:
        log = self._logs.setdefault(name, _Log(expires_at=time.time() + keep_s))
        log.events += events
        log.expires_at = time.time() + keep_s

    def release(self, name: str) -> None:
        if log := self._logs.get(name):
            log.has_writer = False

    def read(self, name: str, start: int) -> Page | None:
        log = self._logs.get(name)
        if log is None or log.expires_at <= time.time():
            return None
        has_writer = log.has_writer  # before the events, or the last of them could be missed
        return Page(log.events[start:], has_writer)

    def delete(self, name: str) -> None:
        self._logs.pop(name, None)

    def delete_all(self, prefix: str) -> None:
        for name in list(self._logs):
            if name.startswith(prefix):
                self.delete(name)

    def expire(self, now: float) -> None:
        for name, log in list(self._logs.items()):
            if log.expires_at <= now:
                self.delete(name)


class Writer:
    def __init__(self, store: LogStore, name: str, key: Key, keep_s: float) -> None:
        self._store = store
        self._name = name
        self._key = key
        self._keep_s = keep_s
        self._lock = threading.Lock()
        self.is_open = True

    def append(self, *events: Any) -> None:
        sealed = [self._sealed(event) for event in events]
        with self._lock:
            if self.is_open:
                self._store.append(self._name, sealed, self._keep_s)

    def close(self) -> None:
        with self._lock:
            self.is_open = False
            self._store.release(self._name)

    def _sealed(self, event: Any) -> str:
        sealed = self._key.seal(json.dumps(event).encode(), self._name)
        return base64.b64encode(sealed).decode()


class Reader:
    def __init__(self, store: LogStore, name: str, key: Key | None) -> None:
        self._store = store
        self._name = name
        self._key = key

    def after(self, number: int) -> Page | None:
        """Events are numbered from 0. None if there is no such log, or no longer."""
        page = self._store.read(self._name, max(0, number + 1))
        if page is None:
            return None
        return page._replace(events=[self._opened(event) for event in page.events])

    def delete(self) -> None:
        self._store.delete(self._name)

    def _opened(self, event: str) -> Any:
        return json.loads(opened(self._key, base64.b64decode(event), self._name))


class EventLogs:
    def __init__(self, store: LogStore, database: Database, vault: Vault) -> None:
        self._store = store
        self._database = database
        self._vault = vault
        self._writers: set[Writer] = set()

    def writer(self, tenant: str, id: str, keep_s: float = KEPT_S) -> Writer:
        with self._database.write() as connection:
            key = self._vault.keys_to_write_with(connection, [tenant]).get(tenant)
            if not key:
                raise NotFound(f"There is no tenant {tenant!r}.")
        writer = Writer(self._store, _name(tenant, id), key, keep_s)
        self._writers.add(writer)
        return writer

    def reader(self, tenant: str, id: str) -> Reader:
        with self._database.read() as connection:
            key = self._vault.keys(connection, [tenant]).get(tenant)
        return Reader(self._store, _name(tenant, id), key)

    def forget(self, tenant: str) -> None:
        self._store.delete_all(_name(tenant, ""))

    def tick(self, now: float) -> None:
        """A writer with nothing to say yet must still keep its lease."""
        for writer in list(self._writers):
            writer.append()
            if not writer.is_open:
                self._writers.discard(writer)
        if isinstance(self._store, LocalLogs):
            self._store.expire(now)


def _name(tenant: str, id: str) -> str:
    return f"{hashlib.sha256(tenant.encode()).hexdigest()[:32]}:{id}"

"""One cache for several gateways, of which Redis can read nothing.

An answer is sealed with its tenant's key, together with its prompt and embedding. It gets a Redis key of
its own, so that Redis removes it when it expires, whether or not a gateway is running. That key's name is
appended to a stream, of which each tenant and scope has one.

Before a lookup, a gateway reads what is new into its own index, so search stays local and plain Redis is
enough. If the place that it had read up to is gone, the stream was cleared or has moved on, and it starts
afresh.
"""

import base64
import contextlib
import json
import math
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
from cachetools import LRUCache
from pydantic import TypeAdapter

from workbench.cache.entry import Entry
from workbench.cache.store import AnswerCache
from workbench.core.errors import StoreUnavailable
from workbench.privacy.vault import Key, Vault
from workbench.store.database import Database
from workbench.store.redis import connect, reaching

_PREFIX = "workbench:cache:2:"  # the number is the format of an entry
_PLAIN_TEXT_PREFIX = "workbench:cache:1:"
_SWEEP_EVERY_S = 600
_PAGE = 500
_RECORD = TypeAdapter(tuple[Entry, str])  # with its embedding, in base64


class SharedCache(AnswerCache):
    def __init__(self, url: str, max_entries: int, eviction: str, database: Database, vault: Vault) -> None:
        super().__init__(max_entries, eviction)
        self._redis: Any = connect(url)
        self._database = database
        self._vault = vault
        self._read_up_to: LRUCache[str, str] = LRUCache(maxsize=100_000)
        self._reading = threading.Lock()
        self._swept_at = -math.inf
        with contextlib.suppress(StoreUnavailable):  # a gateway can start while Redis is away
            self.tick(time.time())

    def put(self, entry: Entry, vector: np.ndarray | None) -> None:
        """It reaches this gateway's index as it does the others', at the next lookup."""
        key = self._key_to_write_with(entry.partition.tenant)
        if key is None:  # the tenant has been deleted
            return
        stream = self._stream_of(entry.partition.tenant, entry.partition.scope)
        name = f"{stream}:{uuid.uuid4().hex}"
        packed = b"" if vector is None else vector.astype("<f4").tobytes()
        sealed = key.seal(_RECORD.dump_json((entry, base64.b64encode(packed).decode())), name)
        lifetime_ms = math.ceil(1000 * (entry.expires_at - entry.stored_at))
        with reaching(), self._redis.pipeline() as batch:
            batch.set(name, base64.b64encode(sealed), px=lifetime_ms)
            batch.xadd(stream, {"name": name})
            # The stream lasts as long as its longest-lived entry: set a lifetime, or only lengthen it.
            batch.pexpire(stream, lifetime_ms, nx=True)
            batch.pexpire(stream, lifetime_ms, gt=True)
            batch.xlen(stream)
            length = batch.execute()[-1]
        if length > self._max_entries:
            self._drop_oldest(stream, length - self._max_entries)

    def catch_up(self, tenant: str, scope: str) -> None:
        stream = self._stream_of(tenant, scope)
        with self._reading:
            place = self._read_up_to.get(stream)
        records = self._read(stream, place)  # not under the lock, so that an outage makes nobody queue
        with self._reading:
            if self._read_up_to.get(stream) != place:  # another thread has read on meanwhile
                place = self._read_up_to.get(stream)
                records = self._read(stream, place)

            # A read begins at the last record that was seen. If that is gone, start afresh.
            if place and (not records or records[0][0] != place):
                super().clear(lambda *owner: owner == (tenant, scope))
                del self._read_up_to[stream]

            # Learn what is new, a page at a time.
            while records:
                self._learn(tenant, [fields["name"] for id, fields in records if id != place])
                place = records[-1][0]
                self._read_up_to[stream] = place
                records = self._read(stream, place) if len(records) == _PAGE else []

    def clear(self, belongs: Callable[[str, str], bool]) -> None:
        super().clear(belongs)
        with reaching():
            for name in self._redis.scan_iter(f"{_PREFIX}*", count=1_000):
                pseudonym = name.removeprefix(_PREFIX).partition(":")[0]
                owner = self._vault.behind(pseudonym)
                if owner and belongs(*json.loads(owner)):
                    self._redis.delete(name)

    def tick(self, now: float) -> None:
        """Entries in format 1 are plain text. A gateway that has yet to be upgraded goes on writing them."""
        super().tick(now)
        if now - self._swept_at > _SWEEP_EVERY_S:
            with reaching():
                for name in self._redis.scan_iter(f"{_PLAIN_TEXT_PREFIX}*", count=1_000):
                    self._redis.delete(name)
            self._swept_at = now

    def _learn(self, tenant: str, names: list[str]) -> None:
        if not names:
            return
        key = self._key_of(tenant)
        with reaching():
            values = self._redis.mget(names)
        for name, value in zip(names, values, strict=True):
            if key is None or value is None:  # the tenant was deleted, or the entry has expired
                continue
            record = key.open(base64.b64decode(value), name)
            if record is None:  # it is from a gateway with another database
                continue
            entry, packed = _RECORD.validate_json(record)
            vector = np.frombuffer(base64.b64decode(packed), "<f4") if packed else None
            super().put(entry, vector)

    def _drop_oldest(self, stream: str, count: int) -> None:
        with reaching():
            oldest = self._redis.xrange(stream, count=count)
            with self._redis.pipeline() as batch:
                for id, fields in oldest:
                    batch.xdel(stream, id)
                    batch.delete(fields["name"])
                batch.execute()

    def _read(self, stream: str, place: str | None) -> Any:
        with reaching():
            return self._redis.xrange(stream, place or "-", count=_PAGE)

    def _stream_of(self, tenant: str, scope: str) -> str:
        return _PREFIX + self._vault.pseudonym(json.dumps([tenant, scope]))

    def _key_of(self, tenant: str) -> Key | None:
        with self._database.read() as connection:
            return self._vault.keys(connection, [tenant]).get(tenant)

    def _key_to_write_with(self, tenant: str) -> Key | None:
        """Only a tenant's first answer has to wait for its turn to write to the database."""
        if key := self._key_of(tenant):
            return key
        with self._database.write() as connection:
            return self._vault.keys_to_write_with(connection, [tenant]).get(tenant)

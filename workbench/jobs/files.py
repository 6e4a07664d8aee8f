"""A tenant's files: what jobs read and write. They are in the database, where any gateway finds them.

Each is kept in chunks that are sealed like the log, so none is ever whole in memory or readable at rest.
"""

import functools
import io
import math
import time
import uuid
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import sqlalchemy as sa

from workbench.core.conversation import check_name
from workbench.core.errors import InvalidInput, NotFound, WorkbenchError
from workbench.jobs.queue import ENDED
from workbench.privacy.vault import Key, Vault
from workbench.store.database import Database
from workbench.store.legal_hold import ON_HOLD, deleting
from workbench.store.schema import file_chunks, files, jobs, tenants

MAX_FILE_BYTES = 200 * 2**20
_MOST_BYTES = 2 * 2**30  # for a tenant
_MOST_FILES = 10_000  # likewise
_CHUNK_BYTES = 2**20
_NO_LOG_LIFE_S = 86_400
_PURGE_EVERY_S = 600


class File(NamedTuple):
    id: str
    name: str
    purpose: str
    at: float
    size: int
    expires_at: float | None = None  # if that was asked for, or its tenant keeps no log


_FILES = sa.select(*(files.c[name] for name in File._fields))


class Files:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database = database
        self._vault = vault
        self._purged_at = 0.0

    def add(
        self, tenant: str, name: str, purpose: str, data: bytes | IO[bytes], life_s: float | None = None
    ) -> File:
        source = io.BytesIO(data) if isinstance(data, bytes) else data
        held = self.newest_first(tenant)
        size = source.seek(0, io.SEEK_END)
        if len(held) >= _MOST_FILES or size + sum(one.size for one in held) > _MOST_BYTES:
            raise InvalidInput(
                f"A tenant may keep {_MOST_FILES:,} files, of {_MOST_BYTES // 2**30} GB in all. Delete some."
            )
        source.seek(0)
        pieces = iter(functools.partial(source.read, _CHUNK_BYTES), b"")
        with self._database.write() as connection:
            return self.write(
                connection, tenant, check_name(name, "The file's name"), purpose, pieces, life_s
            )

    def write(
        self,
        connection: sa.Connection,
        tenant: str,
        name: str,
        purpose: str,
        pieces: Iterable[bytes],
        life_s: float | None = None,
    ) -> File:
        """Within the caller's transaction."""
        id = f"file-{time.time_ns():016x}{uuid.uuid4().hex[:16]}"
        size = write_chunks(connection, self.key(connection, tenant), tenant, id, pieces)
        no_log = connection.scalar(sa.select(tenants.c.no_log).filter_by(name=tenant))
        if no_log:
            life_s = min(life_s or _NO_LOG_LIFE_S, _NO_LOG_LIFE_S)
        now = time.time()
        expires_at = None if life_s is None else now + life_s
        file = File(id, name, purpose, now, size, expires_at)
        connection.execute(files.insert(), file._asdict() | {"tenant": tenant, "data": b""})
        return file

    def key(self, connection: sa.Connection, tenant: str) -> Key:
        key = self._vault.keys_to_write_with(connection, [tenant]).get(tenant)
        if not key:
            raise NotFound(f"There is no tenant {tenant!r}.")
        return key

    def newest_first(self, tenant: str) -> list[File]:
        with self._database.read() as connection:
            rows = connection.execute(_FILES.filter_by(tenant=tenant).order_by(files.c.id.desc()))
            return [File(*row) for row in rows]

    def get(self, tenant: str, id: str) -> File:
        return File(*self._one(_FILES, tenant, id))

    def chunks(self, tenant: str, id: str) -> Iterator[bytes]:
        size, unsealed = self._one(sa.select(files.c.size, files.c.data), tenant, id)
        if unsealed:  # in stored format 1, and waiting for the home's own log key: see unsealed.py
            yield bytes(unsealed)
            return
        with self._database.read() as connection:
            key = self._vault.keys(connection, [tenant]).get(tenant)
        for number in range(math.ceil(size / _CHUNK_BYTES)):
            with self._database.read() as connection:
                sealed = connection.scalar(
                    sa.select(file_chunks.c.sealed).filter_by(file_id=id, number=number)
                )
            if sealed is None:
                raise NotFound(f"The file {id} has just been deleted.")
            yield opened(key, sealed, f"{id}/{number}")

    def open(self, tenant: str, id: str) -> IO[bytes]:
        return _reader(self.chunks(tenant, id))

    def delete(self, tenant: str, id: str) -> None:
        self.get(tenant, id)
        with deleting(self._database, tenant) as connection:
            _delete(connection, id)

    def forget_input(self, connection: sa.Connection, tenant: str, id: str) -> None:
        """A no-log tenant's goes as soon as its job has ended, unless another job needs it."""
        keeps_no_log = files.c.tenant.in_(sa.select(tenants.c.name).where(tenants.c.no_log))
        _purge(
            connection,
            sa.and_(
                files.c.tenant == tenant, files.c.id == id, keeps_no_log, files.c.expires_at.is_not(None)
            ),
        )

    def tick(self, now: float) -> None:
        if now - self._purged_at > _PURGE_EVERY_S:
            with self._database.write() as connection:
                _purge(connection, files.c.expires_at <= now)
            self._purged_at = now

    def _one(self, query: Any, tenant: str, id: str) -> Any:
        with self._database.read() as connection:
            row = connection.execute(query.filter_by(tenant=tenant, id=check_name(id, "The id"))).first()
        if row is None:
            raise NotFound(f"There is no file {id}.")
        return row


def write_chunks(connection: sa.Connection, key: Key, tenant: str, id: str, pieces: Iterable[bytes]) -> int:
    """Seal and store a file's bytes, and return how many there were."""
    size = 0
    chunks = iter(functools.partial(_reader(pieces).read, _CHUNK_BYTES), b"")
    for number, chunk in enumerate(chunks):
        sealed = key.seal(chunk, f"{id}/{number}")
        row = {"file_id": id, "number": number, "tenant": tenant, "sealed": sealed}
        connection.execute(file_chunks.insert(), row)
        size += len(chunk)
    return size


def opened(key: Key | None, sealed: bytes, label: str) -> bytes:
    data = None if key is None else key.open(sealed, label)
    if data is None:
        raise WorkbenchError(
            "This was sealed with another log key. Restore log.key, or give every gateway one "
            "WORKBENCH_LOG_KEY."
        )
    return data


def _purge(connection: sa.Connection, due: sa.ColumnElement[bool]) -> None:
    query = sa.select(files.c.id, files.c.tenant).where(due, files.c.tenant.not_in(ON_HOLD))
    for id, tenant in connection.execute(query).all():
        unfinished = sa.select(jobs.c.asked).where(jobs.c.tenant == tenant, jobs.c.status.not_in(ENDED))
        if not any(id in asked.values() for asked in connection.scalars(unfinished).all()):
            _delete(connection, id)


def _delete(connection: sa.Connection, id: str) -> None:
    # A hold may have been placed since a purge chose this file.
    deleted = connection.execute(files.delete().where(files.c.id == id, files.c.tenant.not_in(ON_HOLD)))
    if deleted.rowcount:
        connection.execute(file_chunks.delete().filter_by(file_id=id))


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(rest))
        buffer[:count] = rest[:count]
        self._rest = rest[count:]
        return count


def _reader(pieces: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Pieces(pieces))

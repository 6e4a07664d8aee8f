"""A tenant's files: what jobs read and write. They are in the database, where any gateway finds them."""

import time
import uuid
from typing import Any, NamedTuple

import sqlalchemy as sa

from workbench.conversation import check_name
from workbench.errors import InvalidInput, NotFound
from workbench.store.database import Database
from workbench.store.schema import files

MAX_FILE_BYTES = 200 * 2**20
_MOST_BYTES, _MOST_FILES = 2 * 2**30, 10_000  # for a tenant


class File(NamedTuple):
    id: str
    name: str
    purpose: str
    at: float
    size: int


_FILES = sa.select(*(files.c[name] for name in File._fields))


class Files:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, tenant: str, name: str, purpose: str, data: bytes) -> File:
        held = self.newest_first(tenant)
        if len(held) >= _MOST_FILES or len(data) + sum(file.size for file in held) > _MOST_BYTES:
            raise InvalidInput(
                f"A tenant may keep {_MOST_FILES:,} files, of {_MOST_BYTES // 2**30} GB in all. Delete some."
            )
        with self._database.write() as connection:
            return write_file(connection, tenant, check_name(name, "The file's name"), purpose, data)

    def newest_first(self, tenant: str) -> list[File]:
        with self._database.read() as connection:
            rows = connection.execute(_FILES.filter_by(tenant=tenant).order_by(files.c.id.desc()))
            return [File(*row) for row in rows]

    def get(self, tenant: str, id: str) -> File:
        return File(*self._one(_FILES, tenant, id))

    def read(self, tenant: str, id: str) -> bytes:
        return bytes(self._one(sa.select(files.c.data), tenant, id).data)

    def delete(self, tenant: str, id: str) -> None:
        self.get(tenant, id)
        with self._database.write() as connection:
            connection.execute(files.delete().filter_by(id=id))

    def _one(self, query: Any, tenant: str, id: str) -> Any:
        with self._database.read() as connection:
            row = connection.execute(query.filter_by(tenant=tenant, id=check_name(id, "The id"))).first()
        if row is None:
            raise NotFound(f"There is no file {id}.")
        return row


def write_file(connection: sa.Connection, tenant: str, name: str, purpose: str, data: bytes) -> File:
    file = File(f"file-{time.time_ns():016x}{uuid.uuid4().hex[:16]}", name, purpose, time.time(), len(data))
    connection.execute(files.insert(), file._asdict() | {"tenant": tenant, "data": data})
    return file

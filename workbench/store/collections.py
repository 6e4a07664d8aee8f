"""One collection's rows. Each change is one transaction, so a crash leaves the collection as it was."""

import json
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from workbench.core.errors import InvalidInput, WorkbenchError
from workbench.store.database import Database
from workbench.store.legal_hold import deleting, is_held
from workbench.store.schema import collections, documents, passages, tenants

Row = dict[str, Any]
EVERYONE = ""  # the owner of a shared collection: no tenant can have this name
_LISTED = [column for column in documents.c if column.name not in ("text", "outline")]


class Conflict(WorkbenchError):
    """Storing these changes would mix two embedders' vectors."""


@dataclass
class Changes:
    """Documents are named by their location."""

    indexing: str | None = None
    put: list[tuple[Row, list[Row]]] = field(default_factory=list)  # each document, with its passages
    replaced: list[str] = field(default_factory=list)  # of those, the ones that had another text before
    confirmed: list[str] = field(default_factory=list)  # read again, and found unchanged
    removed: list[str] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)  # removed, and not to come back with their folder
    folders: dict[str, bool] = field(default_factory=dict)  # whether each is watched from now on
    embedder: str = ""  # that made these vectors
    replaces_edition: int | None = None  # if they replace all those of another embedder, as read then
    began: float = field(default_factory=time.time)


class StoredCollection:
    def __init__(self, database: Database, tenant: str, name: str) -> None:
        self._database = database
        self._tenant = tenant
        self._name = name
        self._is_mine = (collections.c.tenant == tenant) & (collections.c.name == name)

    def head(self) -> Any:
        """Its `indexing`, `embedder` and a `revision` that every change raises. None if never made."""
        return next(iter(self._read(sa.select(collections).where(self._is_mine))), None)

    def is_held(self) -> bool:
        """Whether its tenant is under legal hold."""
        return is_held(self._database, self._tenant)

    def siblings(self) -> list[str]:
        query = sa.select(collections.c.name).where(collections.c.tenant == self._tenant)
        return sorted(row.name for row in self._read(query))

    def listing(self, locations: Collection[str] | None = None) -> Sequence[Any]:
        """Without their text, and with the forgotten ones."""
        query = sa.select(*_LISTED).join(collections).where(self._is_mine).order_by(documents.c.location)
        return self._read(query if locations is None else query.where(documents.c.location.in_(locations)))

    def fresh_since(self, at: float) -> tuple[int, int]:
        """A fingerprint of the documents that were indexed after a time."""
        query = sa.select(sa.func.count(), sa.func.sum(documents.c.id)).join_from(documents, collections)
        count, total = self._read(
            query.where(self._is_mine, ~documents.c.forgotten, documents.c.indexed_at > at)
        )[0]
        return count, total or 0

    def contents(self, location: str | None = None) -> list[tuple[Any, list[Any]]]:
        """Each document with its passages. One that changes between the two reads has none."""
        chosen = self._is_mine & ~documents.c.forgotten
        chosen &= documents.c.location == location if location else sa.true()
        query = sa.select(documents).join(collections).where(chosen).order_by(documents.c.location)
        found: dict[int, tuple[Any, list[Any]]] = {row.id: (row, []) for row in self._read(query)}
        query = sa.select(passages).select_from(passages.join(documents).join(collections)).where(chosen)
        for row in self._read(query.order_by(passages.c.position)):
            if row.document_id in found:
                found[row.document_id][1].append(row)
        return list(found.values())

    def apply(self, changes: Changes, default_indexing: str) -> None:
        loses_text = changes.replaced or changes.removed or changes.forgotten
        transaction = deleting(self._database, self._tenant) if loses_text else self._database.write()
        with transaction as connection:
            collection_id = self._revise(connection, changes, default_indexing)
            mine = documents.c.collection_id == collection_id
            for location in changes.confirmed:
                confirm = documents.update().where(
                    mine, documents.c.location == location, ~documents.c.forgotten
                )
                connection.execute(confirm.values(indexed_at=time.time()))
            # What was forgotten while these changes were being made stays forgotten.
            lately = mine & documents.c.forgotten & (documents.c.indexed_at > changes.began)
            spared = set(connection.scalars(sa.select(documents.c.location).where(lately)))
            put = [(row, rows) for row, rows in changes.put if row["location"] not in spared]
            put += [(_tombstone(location), []) for location in changes.forgotten]
            for location in (*changes.removed, *(row["location"] for row, _ in put)):
                connection.execute(documents.delete().where(mine, documents.c.location == location))
            for document, rows in put:
                insert = documents.insert().values(collection_id=collection_id, **document)
                its = {"document_id": connection.scalar(insert.returning(documents.c.id))}
                if rows:
                    connection.execute(
                        passages.insert(), [row | its | {"position": n} for n, row in enumerate(rows)]
                    )

    def _revise(self, connection: sa.Connection, changes: Changes, default_indexing: str) -> int:
        """Updates the collection's own row, whose lock makes writers take turns, and returns its id."""
        made = {"tenant": self._tenant, "name": self._name, "revision": 0, "indexing": default_indexing}
        made["embedder"] = changes.embedder
        connection.execute(self._database.insert(collections).on_conflict_do_nothing(), made)
        owner = sa.select(tenants.c.name).filter_by(name=self._tenant).with_for_update(read=True)
        if self._tenant != EVERYONE and connection.scalar(owner) is None:
            raise InvalidInput(f"The tenant {self._tenant!r} was deleted, so nothing was stored.")
        head = connection.execute(sa.select(collections).where(self._is_mine).with_for_update()).one()
        is_switch = bool(changes.embedder) and changes.embedder != head.embedder
        if (is_switch or changes.replaces_edition is not None) and changes.replaces_edition != head.edition:
            raise Conflict(
                f"Another workbench changed {self._name!r} meanwhile, and an embedding_model differs. "
                "Nothing was stored: try again, or give both the same model."
            )
        folders = dict.fromkeys(json.loads(head.folders), True) | changes.folders
        # A document that is only confirmed changes no answer, so the cache can keep its entries.
        altered = bool(changes.indexing or changes.put or changes.removed or changes.forgotten)
        revised = {
            "revision": head.revision + 1,
            "edition": head.edition + (altered or is_switch),
            "embedder": changes.embedder or head.embedder,
            "indexing": changes.indexing or head.indexing,
            "folders": json.dumps([folder for folder, watched in folders.items() if watched]),
        }
        connection.execute(collections.update().where(self._is_mine).values(revised))
        return int(head.id)

    def _read(self, query: Any) -> Sequence[Any]:
        with self._database.read() as connection:
            return connection.execute(query).all()


def _tombstone(location: str) -> Row:
    blank = dict.fromkeys(("origin", "source", "title", "date", "digest", "text", "outline"), "")
    return {**blank, "location": location, "indexed_at": time.time(), "forgotten": True}

"""Collections of documents: the shared handbook, and each tenant's own.

The database is the truth. An index is only a copy in this process, rebuilt whenever the collection's
revision shows that some process has changed it.
"""

import functools
import hashlib
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from cachetools import LRUCache

from workbench.core.articles import handbook_articles
from workbench.core.errors import InvalidInput
from workbench.core.indexing import Indexing
from workbench.gateway.meter import Meter
from workbench.pipeline.request import Caller
from workbench.rag.chunking import fitting
from workbench.rag.embedding import tokenizer_of
from workbench.rag.expansion import HANDBOOK_QUESTIONS, Expansion, Report
from workbench.rag.index import PassageIndex, stale_before
from workbench.rag.ingestion import Ingested, Ingestion, Paying, Progress, folders_of, indexing_of
from workbench.rag.sources import Source, Upload, items_in, location_of
from workbench.store.collections import EVERYONE, Changes, Conflict, StoredCollection
from workbench.store.database import Database
from workbench.workers.models import Embedder

HANDBOOK = "handbook"
_TRIES = 4
_INDEXING = "Indexing the handbook"
_REPORT_EVERY_S = 0.25


def quietly(doing: str, share: float) -> None:
    pass


def handbook_files() -> list[Upload]:
    """Only their sentences, since an answer quotes what is found, and a table's row is no answer."""
    return [Upload(f"{name}.md", article.prose.encode()) for name, article in handbook_articles().items()]


class Library:
    def __init__(self, database: Database, embedder: Embedder, meter: Meter, home: Path) -> None:
        self._home = home
        self._database = database
        self._embedder = embedder
        self._meter = meter
        self._indexes: LRUCache[tuple[str, str], tuple[object, PassageIndex]] = LRUCache(maxsize=64)
        self._arriving: dict[tuple[str, str], tuple[str, Callable[[], PassageIndex]]] = {}
        self._handbook: PassageIndex | None = None
        self._handbook_share = 0.0  # of its indexing that is done
        self._lock, self._making_handbook, self._embedding_again = (threading.Lock() for _ in range(3))

    def ingest(
        self, sources: Sequence[Source], tenant: str, name: str, indexing: Indexing | None, progress: Progress
    ) -> Ingested:
        ingestion = self._begin(self._writable(tenant, name), indexing, progress)
        ingestion.add(sources)
        with self._searchable_meanwhile(tenant, name, ingestion):
            return ingestion.finish(self._paid_by(tenant))

    def reindex(self, tenant: str, name: str, indexing: Indexing | None, progress: Progress) -> Ingested:
        collection = self._writable(tenant, name)
        self._head(collection, name)  # which refuses one that does not exist
        ingestion = self._begin(collection, indexing, progress)
        ingestion.refresh()
        return ingestion.finish(self._paid_by(tenant))

    def forget(self, source: str | os.PathLike[str], tenant: str, name: str) -> list[str]:
        """A document by its path, address or name, or all that is under a folder. Returns their sources."""
        collection = self._writable(tenant, name)
        place = location_of(source)
        known = [row for row in collection.listing() if not row.forgotten]
        folders = [path for path in folders_of(collection.head()) if PurePath(path).is_relative_to(place)]
        matches = [
            row for row in known if PurePath(row.location).is_relative_to(place) or row.origin in folders
        ]
        if not matches and not folders:
            matches = [row for row in known if str(source) in (row.source, PurePath(row.source).name)]
            if not matches:
                raise InvalidInput(f"The collection {name!r} has no document {source}.")
            if len(matches) > 1:
                paths = ", ".join(row.location for row in matches)
                raise InvalidInput(f"Several documents are named {source}. Give one's path: {paths}.")
        changes = Changes(forgotten=[row.location for row in matches], folders=dict.fromkeys(folders, False))
        collection.apply(changes, Indexing().model_dump_json())
        self._arriving.pop((tenant, name), None)
        return [row.source for row in matches]

    def digests(self, tenant: str, name: str) -> dict[str, str]:
        """The SHA-256 of each document's file, by its source."""
        listing = StoredCollection(self._database, tenant, name).listing()
        return {row.source: row.digest for row in listing if not row.forgotten}

    def forget_indexes(self, tenant: str) -> None:
        with self._lock:
            for indexes in (self._indexes, self._arriving):
                for key in [key for key in list(indexes) if key[0] == tenant]:
                    indexes.pop(key, None)

    def names(self, tenant: str) -> list[str]:
        return StoredCollection(self._database, tenant, "").siblings()

    def listing(self, tenant: str, name: str) -> list[tuple[str, str, bool]]:
        """Each document's source and date, and whether it is stale. It needs no model."""
        if name == HANDBOOK:
            index = self.index(tenant, name)
            return [
                (s, document.date, False) for s, document in zip(index.sources, index.documents, strict=True)
            ]
        collection = StoredCollection(self._database, tenant, name)
        head = self._head(collection, name)
        before = stale_before(indexing_of(head), time.time())
        return [(r.source, r.date, r.indexed_at <= before) for r in collection.listing() if not r.forgotten]

    def version(self, tenant: str, name: str) -> object:
        """Changes whenever a search could find something else, which includes a document going stale."""
        if name == HANDBOOK:
            return _handbook_digest()
        if arriving := self._arriving.get((tenant, name)):
            return arriving[0]
        collection = StoredCollection(self._database, tenant, name)
        head = collection.head()
        return head and (head.edition, collection.fresh_since(stale_before(indexing_of(head), time.time())))

    def index(self, tenant: str, name: str, progress: Progress = quietly) -> PassageIndex:
        if name == HANDBOOK:
            return self._handbook or self._wait_for_handbook(progress)
        if arriving := self._arriving.get((tenant, name)):
            return arriving[1]()
        collection = StoredCollection(self._database, tenant, name)
        head = self._head(collection, name)
        with self._lock:
            known = self._indexes.get((tenant, name))
        if known is None or known[0] != (head.id, head.revision):
            with self._embedding_again if head.embedder != self._embedder.identity else nullcontext():
                head, contents = self._own_vectors(collection, name, progress)
            index = PassageIndex(contents, indexing_of(head), self._embedder.facts.dimensions)
            known = (head.id, head.revision), index
            with self._lock:
                self._indexes[tenant, name] = known
        return known[1]

    @contextmanager
    def _searchable_meanwhile(self, tenant: str, name: str, ingestion: Ingestion) -> Iterator[None]:
        """Words need no model, so this process can search by them while the vectors are being made."""
        index = functools.cache(lambda: PassageIndex(*ingestion.preview(), self._embedder.facts.dimensions))
        if ingestion.has_much_to_embed:
            self._arriving[tenant, name] = uuid.uuid4().hex, index
        try:
            yield
        finally:
            self._arriving.pop((tenant, name), None)

    def _paid_by(self, tenant: str) -> Paying:
        return functools.partial(self._meter.bulk, Caller(tenant), "embedding")

    def _begin(
        self, collection: StoredCollection, indexing: Indexing | None, progress: Progress
    ) -> Ingestion:
        if indexing is not None and not isinstance(indexing, Indexing):
            raise InvalidInput("indexing must be an Indexing, such as Indexing(chunk_tokens=128).")
        return Ingestion(collection, self._embedder, tokenizer_of(self._embedder), indexing, progress)

    def _head(self, collection: StoredCollection, name: str) -> Any:
        head = collection.head()
        if head is None:
            known = ", ".join([HANDBOOK, *collection.siblings()])
            raise InvalidInput(f"There is no collection {name!r}. Ingest a file into it, or use: {known}.")
        return head

    def _writable(self, tenant: str, name: str) -> StoredCollection:
        if name == HANDBOOK:
            raise InvalidInput('The handbook is read-only. Name a collection of your own, such as "mine".')
        return StoredCollection(self._database, tenant, name)

    def _own_vectors(self, collection: StoredCollection, name: str, progress: Progress) -> tuple[Any, Any]:
        """Its head and its contents, embedded again from the stored text if another embedder made them."""
        for _ in range(_TRIES):
            head = self._head(collection, name)
            if head.embedder != self._embedder.identity:
                with suppress(Conflict):
                    self._begin(collection, None, progress).finish()
                continue
            contents = collection.contents()
            if self._head(collection, name).embedder == head.embedder:  # no other process has switched it
                return head, contents
        raise Conflict(f"Another workbench keeps embedding {name!r} with a different embedding_model.")

    def _wait_for_handbook(self, progress: Progress) -> PassageIndex:
        """The first caller indexes it, and the others hear how far that has come."""

        def report(share: float) -> None:
            self._handbook_share = share
            progress(_INDEXING, share)

        while not self._making_handbook.acquire(timeout=_REPORT_EVERY_S):
            progress(_INDEXING, self._handbook_share)
        try:
            self._handbook = self._handbook or self._index_handbook(report)
            return self._handbook
        finally:
            self._making_handbook.release()

    def _index_handbook(self, report: Report) -> PassageIndex:
        """Embeds the articles that are new or changed since this home last saw them."""
        collection = StoredCollection(self._database, EVERYONE, HANDBOOK)
        facts = self._embedder.facts
        indexing = fitting(facts.max_tokens)

        # The passages are about half of the work, and their stored questions are the rest.
        def on_passages(_doing: str, share: float) -> None:
            report(share / 2)

        def on_questions(share: float) -> None:
            report((1 + share) / 2)

        ingestion = self._begin(collection, indexing, on_passages)
        files = handbook_files()
        ingestion.add(files)
        ingestion.finish()
        shipped = {item.location for file in files for item in items_in(file)}
        _, contents = self._own_vectors(collection, HANDBOOK, on_passages)
        contents = [pair for pair in contents if pair[0].location in shipped]
        index = PassageIndex(contents, indexing, facts.dimensions)
        index.passages = [replace(one, article=PurePath(one.source).stem) for one in index.passages]
        index.expansion = Expansion(index.passages, self._embedder, self._home / "vectors", on_questions)
        return index


@functools.cache
def _handbook_digest() -> str:
    articles = b"".join(file.data for file in handbook_files())
    return hashlib.sha256(articles + HANDBOOK_QUESTIONS.read_bytes()).hexdigest()

"""Bring a collection up to date: read what has changed, embed what is new, then store it all at once."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from tokenizers import Tokenizer

from workbench.core.errors import InvalidInput
from workbench.core.indexing import Indexing
from workbench.core.notices import collecting
from workbench.rag.chunking import chunks_of, fitting
from workbench.rag.document import Document, Section
from workbench.rag.readers import READERS, read_document
from workbench.rag.sources import Gone, Item, LeftOut, Source, Upload, is_out_of_reach, items_in, location_of
from workbench.store.collections import Changes, Row, StoredCollection
from workbench.workers.models import Embedder

Progress = Callable[[str, float], object]  # what is being done, and the share that is done
Paying = Callable[[int], AbstractContextManager[object]]  # around the work, given its tokens
_BETWEEN_REPORTS = 32
_READING_SHARE = 0.3


@dataclass
class Ingested:
    documents: int = 0  # new or changed
    unchanged: int = 0
    removed: int = 0
    passages: int = 0  # of the new or changed documents
    embedded: int = 0  # of those passages, the ones whose text is new
    problems: list[str] = field(default_factory=list)  # each file that was left out, and why
    warnings: list[str] = field(default_factory=list)  # what was lost of a file that went in
    passed_over: int = 0  # of the problems, those that are only hidden files or other kinds in a folder

    @property
    def has_faults(self) -> bool:
        return len(self.problems) > self.passed_over

    def __str__(self) -> str:
        return (
            f"Documents: {self.documents:,} new or changed, {self.unchanged:,} unchanged, {self.removed:,} "
            f"removed. Passages: {self.passages:,}, of which {self.embedded:,} had to be embedded."
            + (f" Problems: {len(self.problems):,}." if self.problems else "")
        )


def stored_document(row: Any) -> Document:
    sections = (
        Section(start, end, tuple(names), page) for start, end, names, page in json.loads(row.outline)
    )
    return Document(row.title, row.date, row.text, tuple(sections))


def folders_of(head: Any) -> list[str]:
    return json.loads(head.folders) if head else []


def indexing_of(head: Any) -> Indexing:
    return Indexing(**json.loads(head.indexing)) if head else Indexing()


class Ingestion:
    def __init__(
        self,
        collection: StoredCollection,
        embedder: Embedder,
        tokenizer: Tokenizer,
        indexing: Indexing | None,
        progress: Progress,
    ) -> None:
        self._collection = collection
        self._embedder = embedder
        self._tokenizer = tokenizer
        self._progress = progress
        self._exists = bool(head := collection.head())
        self._before = indexing_of(head) if head else fitting(embedder.facts.max_tokens)
        self._has_other_vectors = bool(head) and head.embedder != embedder.identity
        # Only what the caller named changes, so that a new age limit does not undo a chunk size.
        self._indexing = self._before.replace(**indexing.model_dump(exclude_unset=True) if indexing else {})
        self._changes = Changes(self._indexing.model_dump_json() if self._indexing != self._before else None)
        self._changes.embedder = embedder.identity
        self._changes.replaces_edition = head.edition if self._has_other_vectors else None
        self._report = Ingested()
        self._is_held = collection.is_held()
        self._unembedded: list[tuple[str, list[Row], dict[bytes, str]]] = []  # by source: rows, and new texts
        self._tokens_due = 0

    @property
    def has_much_to_embed(self) -> bool:
        return sum(len(new) for _, _, new in self._unembedded) > _BETWEEN_REPORTS

    def preview(self) -> tuple[list[tuple[Any, list[Any]]], Indexing]:
        """The collection as it will be. A new passage has a blank vector, so only its words find it."""
        changes = self._changes
        blank = bytes(4 * self._embedder.facts.dimensions)
        replaced = {*changes.removed, *(document["location"] for document, _ in changes.put)}
        stored = [] if self._has_other_vectors else self._collection.contents()
        arriving = [
            (SimpleNamespace(**document), [SimpleNamespace(**{"vector": blank} | row) for row in rows])
            for document, rows in changes.put
        ]
        return [pair for pair in stored if pair[0].location not in replaced] + arriving, self._indexing

    def add(self, sources: Sequence[Source]) -> None:
        items: dict[str, Item] = {}
        for item in (item for source in sources for item in items_in(source, self._leave_out)):
            if item.location in items and not item.origin:
                self._report.problems.append(
                    f"Two uploads are named {item.name}, so the second was left out."
                )
            items.setdefault(item.location, item)
        if not items:
            nothing = f"There is no file to read. The kinds are {', '.join(READERS)}."
            raise InvalidInput(" ".join([nothing, *self._report.problems]))
        places = (location_of(source) for source in sources if not isinstance(source, Upload))
        self._changes.folders = dict.fromkeys(filter(os.path.isdir, places), True)
        self._read(items, self._changes.folders, refreshing=False)

    def refresh(self) -> None:
        """Look again at every file, folder and address that the collection was made from."""
        known = self._collection.listing()
        watched = folders_of(self._collection.head())
        # A missing folder loses nothing, since it may only be a disk that is not plugged in.
        folders = list(filter(os.path.isdir, watched))
        self._report.problems += [f"The folder {path} is missing." for path in watched if path not in folders]
        origins = [*(row.origin for row in known if row.origin == row.location), *folders]
        forgotten = {row.location for row in known if row.forgotten}
        found = (item for origin in origins for item in items_in(origin, self._leave_out))
        items = {item.location: item for item in found if item.location not in forgotten}
        self._read(items, folders, refreshing=True)

    def finish(self, paying: Paying = nullcontext) -> Ingested:
        """A refusal to pay comes before the first vector is made, and leaves the collection as it was."""
        changes = self._changes
        report = self._report
        if self._has_other_vectors or set(self._indexing.differences(self._before)) - {"max_age_days"}:
            done = {*changes.removed, *(document["location"] for document, _ in changes.put)}
            for row, _ in self._collection.contents():
                if row.location not in done:
                    kept = {name: getattr(row, name) for name in ("location", "source", "origin", "digest")}
                    at = time.time() if row.location in changes.confirmed else row.indexed_at
                    self._cut(stored_document(row), kept | {"indexed_at": at})
                    report.unchanged -= row.location in changes.confirmed
        with paying(self._tokens_due) if self._tokens_due else nullcontext():
            self._embed()
            if self._exists or changes.put:
                self._collection.apply(changes, self._indexing.model_dump_json())
        report.removed = len(changes.removed)
        return report

    def _read(self, items: dict[str, Item], folders: Collection[str], *, refreshing: bool) -> None:
        listing = self._collection.listing() if folders or refreshing else []
        known = {row.location: row for row in listing}
        for location, row in known.items():
            if row.origin not in folders or location in items:
                continue
            if is_out_of_reach(location, row.origin):
                self._report.problems.append(f"The folder of {row.source} cannot be read, so it was kept.")
            else:
                self._remove(row)
        for number, item in enumerate(items.values()):
            self._progress(f"Reading {item.name}", _READING_SHARE * number / len(items))
            try:
                self._add(item)
            except InvalidInput as error:
                if refreshing and isinstance(error, Gone) and item.location in known:
                    self._remove(known[item.location])
                else:
                    self._report.problems.append(str(error))

    def _leave_out(self, one: LeftOut) -> None:
        self._report.problems.append(one.why)
        self._report.passed_over += not one.is_fault

    def _remove(self, row: Any) -> None:
        if self._is_held:
            self._report.problems.append(f"{row.source} is gone, but a legal hold keeps its stored text.")
        else:
            self._changes.removed.append(row.location)

    def _add(self, item: Item) -> None:
        kind, data, modified = item.fetch()
        if kind in READERS and not data.strip():
            raise Gone(f"{item.name} is empty.")
        digest = hashlib.sha256(data).hexdigest()
        stored = [row for row in self._collection.listing([item.location]) if not row.forgotten]
        is_same_file = any(row.digest == digest for row in stored)
        if stored and self._is_held and not is_same_file:
            raise InvalidInput(
                f"{item.name} has changed, but a legal hold keeps its stored text. Add it under another name."
            )
        facts = {"location": item.location, "source": item.name, "origin": item.origin, "digest": digest}
        # Even the same file is read again: its warnings still hold, and a newer reader may read it better.
        with collecting() as notices:
            document = read_document(item.name, kind, data, modified)
        self._report.warnings += [f"{item.name}: {text}" for text in notices]
        if is_same_file and (self._is_held or self._is_stored(item.location, document)):
            self._changes.confirmed.append(item.location)
            self._report.unchanged += 1
            return
        self._cut(document, facts | {"indexed_at": time.time()})
        if stored:
            self._changes.replaced.append(item.location)

    def _is_stored(self, location: str, document: Document) -> bool:
        return any(row.text == document.text for row, _ in self._collection.contents(location))

    def _cut(self, document: Document, facts: dict[str, Any]) -> None:
        chunks = list(chunks_of(document, self._indexing, self._tokenizer))
        digests = [hashlib.sha256(chunk.embedded.encode()).digest() for chunk in chunks]
        contents = self._collection.contents(facts["location"])
        stored = {row.digest: row.vector for _, rows in contents for row in rows}
        vectors = {} if self._has_other_vectors else stored
        new = {digest: c.embedded for digest, c in zip(digests, chunks, strict=True) if digest not in vectors}
        rows: list[Row] = [
            {"section": c.section, "start": c.start, "end": c.end, "tokens": c.tokens, "digest": d}
            | ({"vector": vectors[d]} if d in vectors else {})
            for c, d in zip(chunks, digests, strict=True)
        ]
        self._unembedded.append((facts["source"], rows, new))
        about = {"title": document.title, "date": document.date, "outline": json.dumps(document.sections)}
        self._changes.put.append(({**facts, **about, "text": document.text}, rows))
        self._report.documents += 1
        self._report.passages += len(rows)
        self._report.embedded += len(new)
        reads = self._embedder.facts.max_text_tokens
        # A change of embedder is the operator's doing, so a text that was stored is not paid for again.
        unpaid = {digest: c for digest, c in zip(digests, chunks, strict=True) if digest not in stored}
        self._tokens_due += sum(min(chunk.embedded_tokens, reads) for chunk in unpaid.values())
        if too_long := sum(chunk.embedded_tokens > reads for chunk in chunks):
            self._report.warnings.append(
                f"{facts['source']}: {too_long:,} of {len(chunks):,} passages are longer than the "
                f"{reads} tokens that the embedder reads. Only keyword search can find their ends."
            )

    def _embed(self) -> None:
        total = sum(len(new) for _, _, new in self._unembedded)
        done = 0
        for source, rows, new in self._unembedded:
            waiting = sorted(new, key=lambda digest: len(new[digest]))
            vectors: dict[bytes, bytes] = {}
            for start in range(0, len(waiting), _BETWEEN_REPORTS):
                doing = f"Embedding {source}: {start:,} of {len(waiting):,} passages"
                self._progress(doing, _READING_SHARE + (1 - _READING_SHARE) * (done + start) / total)
                batch = waiting[start : start + _BETWEEN_REPORTS]
                embedded = self._embedder.embed([new[digest] for digest in batch], "document").astype("<f4")
                vectors |= {digest: vector.tobytes() for digest, vector in zip(batch, embedded, strict=True)}
            for row in rows:
                row["vector"] = row.get("vector") or vectors[row["digest"]]
            done += len(waiting)

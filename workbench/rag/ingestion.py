"""Bring a collection up to date: read what has changed, embed what is new, then store it all at once.

This is the write side of retrieval, and it has three phases.

1. Read and cut (`add` or `refresh`). Each file is parsed and cut into passages. That needs no model.
2. Embed (`finish`), which is nearly all of the cost. A passage is known by a hash of its text, so one that
   was embedded before keeps its vector, and editing a paragraph does not embed its whole document again.
3. Store, in one transaction. A failure half-way leaves the collection as it was.

Vectors from two embedders cannot be compared, so a change of embedder means embedding everything again. The
documents' text is stored for that reason, and so that they can be cut again at another size.
"""

import hashlib
import json
import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple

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


class _Unembedded(NamedTuple):
    """A document that has been cut, and is waiting for vectors."""

    source: str
    rows: list[Row]
    new: dict[bytes, str]  # the texts that have no vector yet, by digest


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

        # The collection as it is.
        head = collection.head()
        self._exists = bool(head)
        self._is_held = collection.is_held()
        self._before = indexing_of(head) if head else fitting(embedder.facts.max_tokens)
        self._has_other_vectors = bool(head) and head.embedder != embedder.identity

        # Only what the caller named changes, so that a new age limit does not undo a chunk size.
        named = indexing.model_dump(exclude_unset=True) if indexing else {}
        self._indexing = self._before.replace(**named)
        self._changes = Changes(self._indexing.model_dump_json() if self._indexing != self._before else None)
        self._changes.embedder = embedder.identity
        self._changes.replaces_edition = head.edition if self._has_other_vectors else None

        # The work so far.
        self._report = Ingested()
        self._unembedded: list[_Unembedded] = []
        self._tokens_due = 0

    @property
    def has_much_to_embed(self) -> bool:
        return sum(len(document.new) for document in self._unembedded) > _BETWEEN_REPORTS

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
        for source in sources:
            for item in items_in(source, self._leave_out):
                if item.location not in items:
                    items[item.location] = item
                elif not item.origin:
                    problem = f"Two uploads are named {item.name}, so the second was left out."
                    self._report.problems.append(problem)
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
        is_cut_differently = set(self._indexing.differences(self._before)) - {"max_age_days"}
        if self._has_other_vectors or is_cut_differently:
            self._cut_the_rest_again()
        with paying(self._tokens_due) if self._tokens_due else nullcontext():
            self._embed()
            if self._exists or self._changes.put:
                self._collection.apply(self._changes, self._indexing.model_dump_json())
        self._report.removed = len(self._changes.removed)
        return self._report

    def _cut_the_rest_again(self) -> None:
        """From their stored text, since their files may be gone."""
        changes = self._changes
        done = {*changes.removed, *(document["location"] for document, _ in changes.put)}
        for row, _ in self._collection.contents():
            if row.location in done:
                continue
            facts = {name: getattr(row, name) for name in ("location", "source", "origin", "digest")}
            if row.location in changes.confirmed:  # its file was read just now, and counted as unchanged
                facts["indexed_at"] = time.time()
                self._report.unchanged -= 1
            else:
                facts["indexed_at"] = row.indexed_at
            self._cut(stored_document(row), facts)

    def _read(self, items: dict[str, Item], folders: Collection[str], *, refreshing: bool) -> None:
        listing = self._collection.listing() if folders or refreshing else []
        known = {row.location: row for row in listing}

        # Remove what has left its folder.
        for location, row in known.items():
            if row.origin not in folders or location in items:
                continue
            if is_out_of_reach(location, row.origin):
                self._report.problems.append(f"The folder of {row.source} cannot be read, so it was kept.")
            else:
                self._remove(row)

        # Read what is there.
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
        if not one.is_fault:
            self._report.passed_over += 1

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
        reusable = {} if self._has_other_vectors else stored

        rows: list[Row] = []
        new: dict[bytes, str] = {}
        for chunk, digest in zip(chunks, digests, strict=True):
            row: Row = {
                "section": chunk.section,
                "start": chunk.start,
                "end": chunk.end,
                "tokens": chunk.tokens,
                "digest": digest,
            }
            if digest in reusable:
                row["vector"] = reusable[digest]
            else:
                new[digest] = chunk.embedded
            rows.append(row)
        self._unembedded.append(_Unembedded(facts["source"], rows, new))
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
        total = sum(len(document.new) for document in self._unembedded)
        done = 0
        for source, rows, new in self._unembedded:
            # A batch is padded to its longest text, so texts of like length go together.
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

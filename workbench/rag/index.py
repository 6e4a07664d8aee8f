"""A collection in memory: its passages, their vectors and words, and what can be filtered on."""

import fnmatch
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.core.conversation import Passage
from workbench.core.indexing import Indexing
from workbench.core.knobs import Knobs
from workbench.rag.bm25 import Bm25
from workbench.rag.expansion import Expansion
from workbench.rag.ingestion import stored_document
from workbench.rag.table_headers import TableHeaders
from workbench.rag.vectors import VectorIndex


class PassageIndex:
    def __init__(
        self, contents: Sequence[tuple[Any, Sequence[Any]]], indexing: Indexing, dimensions: int
    ) -> None:
        self.indexing = indexing

        # For each document.
        self.documents = [stored_document(row) for row, _ in contents]
        self.sources = [row.source for row, _ in contents]
        self._indexed_at = np.array([row.indexed_at for row, _ in contents])

        # For each passage. Its place in these is called its row.
        self.passages: list[Passage] = []
        self.tokens = [row.tokens for _, rows in contents for row in rows]
        self.document_of = np.repeat(np.arange(len(contents)), [len(rows) for _, rows in contents])
        headed = []  # each text under its headings, which keyword search reads too
        for source, document, (_, rows) in zip(self.sources, self.documents, contents, strict=True):
            tables = TableHeaders(document.text)
            for row in rows:
                section = document.sections[row.section]
                text = tables.above(row.start) + document.text[row.start : row.end]
                where = document.title, section.page, document.date, row.start, row.end
                self.passages.append(Passage(text, source, section.name, 0.0, *where))
                headed.append(" ".join(dict.fromkeys([document.title, *section.headings, text])))

        # The ways to search them.
        packed = b"".join(row.vector for _, rows in contents for row in rows)
        self.vectors = np.frombuffer(packed, "<f4").reshape(-1, dimensions)  # [passages, dimensions]
        self.words = Bm25(headed)
        self.expansion: Expansion | None = None
        self.dense = functools.cache(functools.partial(VectorIndex, vectors=self.vectors))

    def nearest(self, vector: np.ndarray, k: int, kind: str, allowed: np.ndarray) -> list[int]:
        """An approximate index may never reach the few passages that a narrow filter allows."""
        rows = self.dense(kind).search(vector, k, allowed=allowed)
        return rows if len(rows) == k else self.dense("flat").search(vector, k, allowed=allowed)

    def stale(self, now: float) -> np.ndarray:
        """For each document."""
        return self._indexed_at <= stale_before(self.indexing, now)

    def allowed(self, knobs: Knobs, now: float) -> np.ndarray:
        """For each passage, whether its document is fresh and passes the filters."""
        keep = ~self.stale(now)
        patterns = [pattern.lower() for pattern in knobs.only_sources]
        for at, (source, document) in enumerate(zip(self.sources, self.documents, strict=True)):
            names = source.lower(), document.title.lower()
            is_named = any(_matches(name, pattern) for name in names for pattern in patterns)
            # Only as much of the date is compared as the knob gives, so "2024" takes in that whole year.
            until = document.date[: len(knobs.dated_until)]
            is_in_range = knobs.dated_from <= document.date and until <= knobs.dated_until
            if (patterns and not is_named) or not is_in_range:
                keep[at] = False
        return np.asarray(keep[self.document_of])


def _matches(name: str, pattern: str) -> bool:
    """A name such as "notes [old].md" is not a pattern that matches itself."""
    return name == pattern or fnmatch.fnmatchcase(name, pattern)


def stale_before(indexing: Indexing, now: float) -> float:
    return now - 86_400 * indexing.max_age_days if indexing.max_age_days else -math.inf

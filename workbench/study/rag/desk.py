"""A visitor's documents on the RAG page. Each visitor is a tenant, so nobody else can search them."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from workbench.conversation import check_text
from workbench.errors import InvalidInput
from workbench.formatting import duration
from workbench.indexing import Indexing
from workbench.knobs import Knobs
from workbench.rag.index import PassageIndex
from workbench.rag.ingestion import Ingested, Progress
from workbench.rag.library import HANDBOOK, handbook_files, quietly
from workbench.rag.search import Search, search
from workbench.rag.sources import Upload
from workbench.study.projection import Point, flatten
from workbench.study.rag.knobs import RagKnobs
from workbench.trace import Reply

if TYPE_CHECKING:
    from workbench.bench import Workbench

UPLOADS, _RECUT = "uploads", "handbook, recut"
_MOST_POINTS = 3_000
SAMPLES = {
    "A fact": "Which paper came up with iteration-level scheduling?",
    "Other words": "Why is my first token slow?",
    "Exact term": "What does EAGLE add?",
    "Off topic": "Who painted the Mona Lisa?",
}


class Found(NamedTuple):
    search: Search
    points: list[Point]
    query: Point


class Desk:
    def __init__(self, bench: "Workbench", tenant: str, knobs: RagKnobs) -> None:
        self.bench, self.tenant, self._library = bench, tenant, bench.internals.parts.library
        self._indexing = Indexing(**knobs.of(Indexing))
        recut = self._indexing != Indexing()
        self.collection = UPLOADS if knobs.corpus == "my uploads" else _RECUT if recut else HANDBOOK
        quiet = Knobs(cache=False, monitor_abuse=False, max_tokens=64, collection=self.collection)
        self.knobs = quiet.replace(**knobs.of(Knobs))

    def upload(self, files: Sequence[Upload], progress: Progress) -> Ingested:
        return self.bench.ingest(
            files, UPLOADS, tenant=self.tenant, indexing=self._indexing, progress=progress
        )

    def remove(self, source: str) -> None:
        self.bench.forget(source, UPLOADS, tenant=self.tenant)

    def prepare(self, progress: Progress = quietly) -> PassageIndex:
        """Cut and embed the documents as the knobs say, unless that is how they already are."""
        exists = self.collection in (HANDBOOK, *self._library.names(self.tenant))
        if not exists and self.collection == _RECUT:
            self.bench.ingest(
                handbook_files(),
                _RECUT,
                tenant=self.tenant,
                indexing=self._indexing.replace(max_age_days=0),
                progress=progress,
            )
        elif not exists:
            raise InvalidInput("You have no documents yet. Upload some on the Chunks tab.")
        index = self._library.index(self.tenant, self.collection, progress)
        if set(index.indexing.differences(self._indexing)) - {"max_age_days"}:
            self.bench.reindex(
                self.collection, tenant=self.tenant, indexing=self._indexing, progress=progress
            )
            index = self._library.index(self.tenant, self.collection)
        if not index.passages:
            raise InvalidInput("You have no documents left. Upload some on the Chunks tab.")
        return index

    def find(self, index: PassageIndex, query: str) -> Found:
        models = self.bench.internals.parts.models
        found = search(index, check_text(query, "The question"), self.knobs, models)
        places, (x, y) = flatten(index.vectors, models.embedder.embed([query])[0])
        groups = {c.row: "shortlisted" if c.left_out else "in the prompt" for c in found.candidates}
        rows = sorted({*range(0, len(places), 1 + len(places) // _MOST_POINTS), *groups})
        points = [
            Point(
                places[row, 0], places[row, 1], index.passages[row].label, groups.get(row, "other passages")
            )
            for row in rows
        ]
        return Found(found, points, Point(x, y, query, ""))


def about_search(found: Search) -> str:
    if not found.passages:
        return (
            "A search always has a nearest passage, but here none is relevant, so the prompt gets none. "
            "Without such a floor, the model would be handed noise and would cite it."
        )
    best = next(candidate for candidate in found.candidates if not candidate.left_out)
    ranks = ", ".join(
        f"{best.ranks[step]} by {name}"
        for step, name in (("dense", "meaning"), ("bm25", "keyword"))
        if step in best.ranks
    )
    times = f"Searching took {duration(found.phases['embed'] + found.phases['search'])}"
    times += f" and reranking {duration(found.phases['rerank'])}" if "rerank" in found.phases else ""
    return (
        f"The best passage ranked {ranks}. {times}: cheap searches that fail in different ways make a "
        "shortlist, and the costly model reads only that."
    )


def about_chunks(index: PassageIndex) -> str:
    size, stale = sum(index.tokens) / len(index.tokens), int(index.stale(time.time()).sum())
    return (
        f"The documents became {len(index.tokens):,} chunks of {size:.0f} tokens on average. Small chunks "
        "match precisely but lose their context, and large ones blur their vector and fill the prompt."
    ) + (f" {stale} of the documents are stale: upload them again." if stale else "")


def about_answers(unaided: Reply, grounded: Reply) -> str:
    if not grounded.citations:
        return (
            "Nothing relevant was found, and the reply says so. Admitting to no source is part of the design."
        )
    supported = sum(claim.supported for claim in grounded.support)
    return (
        f"Retrieval grew the prompt from {unaided.usage.prompt_tokens:,} tokens to "
        f"{grounded.usage.prompt_tokens:,}, and the passages support {supported} of the answer's "
        f"{len(grounded.support)} sentences. A citation shows only what the model was given, so what it "
        "wrote still has to be checked."
    )

"""A visitor's own documents, which the Playground and the RAG lab share. Each visitor is a tenant."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from workbench.core.indexing import Indexing
from workbench.rag.sources import Upload

if TYPE_CHECKING:
    from workbench.bench import Workbench
    from workbench.rag.ingestion import Progress

UPLOADS = "uploads"


class Added(NamedTuple):
    names: list[str]
    notes: list[str]
    problems: list[str]
    warnings: list[str]


def add_uploads(
    bench: "Workbench",
    tenant: str,
    files: Sequence[Upload],
    progress: "Progress",
    indexing: Indexing | None = None,
) -> Added:
    """An upload never replaces another: a different file of the same name gets a number."""
    library = bench.instruments.library
    taken = library.digests(tenant, UPLOADS)
    named = {}
    notes = []
    for name, data in files:
        digest = hashlib.sha256(data).hexdigest()
        free = _free_name(name, digest, taken)
        taken[free] = digest
        if free != name:
            notes.append(f"You have another {name}, so this one is {free}.")
        named[free] = Upload(free, data)
    report = bench.ingest(list(named.values()), UPLOADS, tenant=tenant, indexing=indexing, progress=progress)
    stored = library.digests(tenant, UPLOADS)
    return Added([name for name in named if name in stored], notes, report.problems, report.warnings)


def _free_name(name: str, digest: str, taken: Mapping[str, str]) -> str:
    """The first of name, name (2) and so on that is unused, or that holds this very file."""
    path = PurePath(name)
    free = name
    number = 1
    while free in taken and taken[free] != digest:
        number += 1
        free = f"{path.stem} ({number}){path.suffix}"
    return free

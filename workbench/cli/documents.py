"""The commands for collections of documents."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from tqdm import tqdm

from workbench.cli.accounts import Tenant, open_workbench
from workbench.cli.terminal import printable
from workbench.core.errors import InvalidInput
from workbench.core.indexing import Indexing

if TYPE_CHECKING:
    from workbench.rag.ingestion import Ingested, Progress

documents = typer.Typer(help="Ingest, re-index and search your own documents.", no_args_is_help=True)

Collection = Annotated[str, typer.Option(help="The collection's name.")]


@documents.command()
def ingest(
    sources: Annotated[list[str], typer.Argument(help="Files, folders or web addresses.")],
    collection: Collection = "mine",
    tenant: Tenant = "demo",
    chunk_by: Annotated[str | None, typer.Option(help="structure or tokens.")] = None,
    chunk_tokens: int | None = None,
    overlap_tokens: int | None = None,
    max_age_days: Annotated[float | None, typer.Option(help="Stale after this long. With 0, never.")] = None,
) -> None:
    """Add or update documents. Exits with 1 if one could not be read; the rest still go in."""
    names = "chunk_by", "chunk_tokens", "overlap_tokens", "max_age_days"
    values: tuple[Any, ...] = chunk_by, chunk_tokens, overlap_tokens, max_age_days
    indexing = Indexing(
        **{name: value for name, value in zip(names, values, strict=True) if value is not None}
    )
    with open_workbench() as bench, _progress_bar() as progress:
        report = bench.ingest(sources, collection, tenant=tenant, indexing=indexing, progress=progress)
    raise typer.Exit(_tell(collection, report))


@documents.command()
def reindex(
    collection: Annotated[str | None, typer.Option(help="By default, all of the tenant's.")] = None,
    tenant: Tenant = "demo",
) -> None:
    """Read the files, folders and addresses again, and embed only what changed. For a nightly job."""
    with open_workbench() as bench, _progress_bar() as progress:
        names = [collection] if collection else bench.internals.services.library.names(tenant)
        reports = {name: bench.reindex(name, tenant=tenant, progress=progress) for name in names}
    if not reports:
        raise InvalidInput(f"{tenant} has no collections.")
    raise typer.Exit(max([_tell(name, report) for name, report in reports.items()]))


@documents.command()
def forget(source: str, collection: Collection = "mine", tenant: Tenant = "demo") -> None:
    """Remove a document by its path, address or name, or all of a folder's."""
    with open_workbench() as bench:
        bench.forget(source, collection, tenant=tenant)
    print("Forgotten.")


@documents.command("list")
def list_documents(collection: Collection = "mine", tenant: Tenant = "demo") -> None:
    """Print each document's date, whether it is fresh, and its source."""
    with open_workbench() as bench:
        for source, date, stale in bench.internals.services.library.listing(tenant, collection):
            print(f"{date}  {'stale' if stale else 'fresh'}  {printable(source)}")


@documents.command()
def search(query: str, collection: Collection = "mine", tenant: Tenant = "demo", k: int = 3) -> None:
    """Print the best passages."""
    with open_workbench() as bench:
        for passage in bench.search(query, collection, k, tenant=tenant):
            print(printable(f"{passage.score:.2f}  {passage.label}\n{passage.text}\n"))


@documents.command()
def prewarm(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="One question a line, in UTF-8.")],
    collection: Collection = "mine",
    tenant: Tenant = "demo",
) -> None:
    """Answer popular questions into the Redis cache, for API calls that retrieve from this collection."""
    from workbench.api.parameters import operators_knobs

    try:
        questions = [line for line in file.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise InvalidInput(f"{file.name} is not UTF-8 text. Save it as UTF-8 and try again.") from None
    with open_workbench() as bench:
        if bench.settings.redis_url is None:
            raise InvalidInput("Set WORKBENCH_REDIS_URL: without it, the cache would end with this command.")
        knobs = operators_knobs(bench.settings).replace(rag=True, collection=collection)
        print(f"{bench.prewarm(questions, knobs, tenant=tenant):,} of {len(questions):,} answers are cached.")


@contextlib.contextmanager
def _progress_bar() -> Iterator["Progress"]:
    layout = "{percentage:3.0f}% {desc}"
    with tqdm(total=1, bar_format=layout, leave=False, disable=None) as bar:

        def show(doing: str, share: float) -> None:
            bar.n = share
            bar.set_description_str(printable(doing))

        yield show


def _tell(collection: str, report: "Ingested") -> int:
    print(f"{collection}: {report}")
    for line in (*report.problems, *report.warnings):
        print(printable(line), file=sys.stderr)
    return int(report.has_faults)

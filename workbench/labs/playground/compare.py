"""Run one prompt under two settings, fairly: neither side may gain from the other's work, or from luck."""

import contextlib
import uuid
from collections.abc import Generator
from typing import TYPE_CHECKING, NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.core.knobs import SPECS, Knobs
from workbench.core.trace import Reply, Token
from workbench.pipeline.stream import Stream

if TYPE_CHECKING:
    from workbench.bench import Workbench


class Side(NamedTuple):
    knobs: Knobs
    reply: Reply
    ttfts_s: tuple[float, ...]  # that reply's, and a second timing


def with_equal_reranking(
    bench: "Workbench", prompt: str, a: Knobs, b: Knobs, tenant: str
) -> tuple[Knobs, Knobs]:
    """A time budget reads more passages on a lucky run. So find how many fit, and give both as many."""
    shared = {"rag", "collection", "rerank_budget_ms", "rerank_depth"}
    if not a.rag or shared & {*a.differences(b)} or a.rerank == b.rerank == "never":
        return a, b
    from workbench.rag.search import search  # with FAISS and SQLAlchemy, which the first paint can do without

    services = bench.internals.services
    with contextlib.suppress(WorkbenchError), services.models.reranker.afresh():  # the requests will say why
        index = services.library.index(tenant, a.collection)
        found = search(index, prompt, a.replace(rerank="always"), services.models)
        depth = max(1, sum(candidate.reranked is not None for candidate in found.candidates))
        a, b = (
            k.replace(rerank_depth=depth, rerank_budget_ms=SPECS["rerank_budget_ms"].high) for k in (a, b)
        )
    return a, b


def run_side(
    bench: "Workbench", prompt: str, knobs: Knobs, *, tenant: str, scope: str, twice: bool = False
) -> Generator[Stream, None, None]:
    """The requests of one side, in turn. The last is the one to judge it by.

    Each side has its own scope, so it cannot hit the other's cache or drain its bucket. A run that had
    to wait for a model to load is repeated, since the other side would not have paid for that.
    """
    for _attempt in ("cold", "warm"):
        fresh_scope = f"{scope}/{uuid.uuid4().hex}"
        waited = False
        bench.instruments.forget_scores()  # or the encoders would remember the other side's texts
        for _ in range(2 if twice else 1):
            with bench.stream(prompt, knobs, tenant=tenant, scope=fresh_scope) as stream:
                yield stream
                reply = stream.result()
            if reply.outcome == "failed":
                return
            waited |= any(reply.trace.loading(stage) for stage in reply.trace.stages)
        if not waited:
            return


def time_again(
    bench: "Workbench", prompt: str, knobs: Knobs, *, tenant: str, scope: str, twice: bool = False
) -> float | None:
    """The time to first token alone, so the answer is stopped there."""
    with contextlib.closing(
        run_side(bench, prompt, knobs, tenant=tenant, scope=scope, twice=twice)
    ) as streams:
        for _ in range(twice):
            next(streams)
        return next((event.at for event in next(streams, ()) if isinstance(event, Token)), None)

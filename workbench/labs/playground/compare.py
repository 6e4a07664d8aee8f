"""Run one prompt under two settings, fairly: neither side may gain from the other's work, or from luck."""

import contextlib
import uuid
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.core.knobs import SPECS, Knobs
from workbench.core.trace import Reply, Trace
from workbench.labs.background import experiment, pause, report
from workbench.pipeline.stream import Stream

if TYPE_CHECKING:
    from workbench.bench import Workbench

_LOOK_EVERY_S = 0.05


class Matchup(NamedTuple):
    """The inputs of a comparison."""

    prompt: str
    knobs: tuple[Knobs, Knobs]  # side A's, then side B's
    tenants: tuple[str, str]
    twice: bool = False  # each side asks twice, and is judged by its second request


class Side(NamedTuple):
    knobs: Knobs
    reply: Reply
    ttfts_s: tuple[float, ...]  # that reply's, and a second timing


@dataclass(frozen=True)
class Compared:
    matchup: Matchup
    sides: tuple[Side, ...] = ()  # those that have answered
    answering: Trace | None = None  # the next side's request, as far as it has got


@experiment
def compare_sides(bench: "Workbench", matchup: Matchup, scope: str) -> Iterator[Compared]:
    """In the order A, B, B, A, so that a machine which is speeding up or slowing down favours neither."""
    prompt, pair, tenants, twice = matchup
    compared = Compared(matchup)
    yield compared
    report("Getting ready")
    pair = with_equal_reranking(bench, prompt, *pair, tenants[0])

    # A answers, then B.
    for name, knobs, tenant in zip("AB", pair, tenants, strict=True):
        report(f"Asking {name}")
        streams = run_side(bench, prompt, knobs, tenant=tenant, scope=scope, twice=twice)
        with contextlib.closing(streams):
            for stream in streams:
                while not stream.wait(_LOOK_EVERY_S):
                    yield replace(compared, answering=stream.trace)
        reply = stream.result()
        timings = () if reply.trace.ttft_s is None else (reply.trace.ttft_s,)
        compared = Compared(matchup, (*compared.sides, Side(knobs, reply, timings)))
        yield compared
    sides = list(compared.sides)
    if not all(side.ttfts_s for side in sides):
        return

    # B is timed again, then A.
    for number in (1, 0):
        report(f"Timing {'AB'[number]} a second time")
        side = sides[number]
        again_s = time_again(bench, prompt, side.knobs, tenant=tenants[number], scope=scope, twice=twice)
        if again_s is not None:
            sides[number] = side._replace(ttfts_s=(*side.ttfts_s, again_s))
    yield Compared(matchup, tuple(sides))


def with_equal_reranking(
    bench: "Workbench", prompt: str, a: Knobs, b: Knobs, tenant: str
) -> tuple[Knobs, Knobs]:
    """A time budget reads more passages on a lucky run. So find how many fit, and give both as many."""
    must_agree = {"rag", "collection", "rerank_budget_ms", "rerank_depth"}
    if not a.rag or must_agree.intersection(a.differences(b)) or a.rerank == b.rerank == "never":
        return a, b
    from workbench.rag.search import search  # with FAISS and SQLAlchemy, which the first paint can do without

    models = bench.instruments.models
    try:
        with models.reranker.afresh():
            index = bench.instruments.library.index(tenant, a.collection)
            found = search(index, prompt, a.replace(rerank="always"), models)
    except WorkbenchError:
        return a, b  # the requests will fail too, and say why
    reranked = sum(candidate.reranked is not None for candidate in found.candidates)
    fixed = {"rerank_depth": max(1, reranked), "rerank_budget_ms": SPECS["rerank_budget_ms"].high}
    return a.replace(**fixed), b.replace(**fixed)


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
    streams = run_side(bench, prompt, knobs, tenant=tenant, scope=scope, twice=twice)
    with contextlib.closing(streams):
        if twice:
            filling_the_cache = next(streams)
            while not filling_the_cache.wait(0):
                pause(_LOOK_EVERY_S)
        timed = next(streams, None)
        if timed is None:
            return None
        while not timed.wait(0) and timed.trace.ttft_s is None:
            pause(_LOOK_EVERY_S)
        return timed.trace.ttft_s

"""Run prompts under every combination of some knobs, so that only the knobs differ between the rows."""

import itertools
import math
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from tqdm import tqdm

from workbench.core.conversation import Prompt, read_messages
from workbench.core.errors import InvalidInput
from workbench.core.knobs import Knobs
from workbench.core.knobset import already_told, notice_knobs
from workbench.core.trace import Loading, Reply
from workbench.pipeline.moot import ignored_by_all
from workbench.rag.ingestion import Progress

if TYPE_CHECKING:
    from workbench.bench import Workbench

_MOST_REQUESTS = 100_000
_MOST_COLD_STARTS = 4


def sweep(
    bench: "Workbench",
    prompts: Iterable[Prompt] | str,
    grid: Mapping[str, Any],
    base: Knobs,
    repeats: int,
    tenant: str,
    progress: Progress | None,
) -> pd.DataFrame:
    """Everything is checked first, so that a slip in the last value cannot waste an hour."""
    prompts = [prompts] if isinstance(prompts, str) else list(prompts)
    axes = _axes(grid)
    questions = [read_messages(prompt)[-1].content for prompt in prompts]
    if not isinstance(repeats, int) or repeats < 1:
        raise InvalidInput(f"repeats must be a whole number, 1 or more, not {repeats!r}.")
    total = math.prod(map(len, axes.values())) * len(prompts) * repeats
    if not 0 < total <= _MOST_REQUESTS:
        raise InvalidInput(f"That sweep has {total:,} requests, and needs from 1 to {_MOST_REQUESTS:,}.")
    points = [base.replace(**dict(zip(axes, one, strict=True))) for one in itertools.product(*axes.values())]
    notice_knobs(ignored_by_all(points, bench.settings))

    rows: list[dict[str, Any]] = []
    with tqdm(total=total, unit="request", file=sys.stdout, disable=bool(progress)) as bar, already_told():
        for repeat, knobs in itertools.product(range(repeats), points):  # in turns, to share any drift
            settings = {name: getattr(knobs, name) for name in axes}
            doing = knobs.describe(axes)
            first = len(rows)
            for at, reply in _ask_warm(bench, prompts, knobs, tenant):
                del rows[first + at :]  # after a cold start, the prompts begin again
                rows.append(settings | {"prompt": questions[at], "repeat": repeat} | _figures(reply))
                bar.n = len(rows)
                bar.set_description(doing)
                if progress:
                    progress(doing, len(rows) / total)
    return pd.DataFrame(rows).astype({"ttft_s": float, "tpot_s": float, "itl_max_s": float})


def _axes(grid: Mapping[str, Any]) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping) or not grid:
        raise InvalidInput('The grid must be a dict of knobs and their values, such as {"top_k": [1, 2, 4]}.')
    return {
        str(name): list(itertools.islice(_each(values), _MOST_REQUESTS + 1)) for name, values in grid.items()
    }


def _each(values: object) -> Iterable[Any]:
    return values if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _ask_warm(
    bench: "Workbench", prompts: Sequence[Prompt], knobs: Knobs, tenant: str
) -> Iterator[tuple[int, Reply]]:
    """One at a time, from an empty cache. If a model had to load, the prompts are asked again."""
    for starts_left in range(_MOST_COLD_STARTS, -1, -1):
        scope = f"sweep/{uuid.uuid4().hex}"
        bench.instruments.forget_scores()
        try:
            for at, prompt in enumerate(prompts):
                reply = bench.ask(prompt, knobs, tenant=tenant, scope=scope)
                was_cold = reply.outcome != "failed" and any(isinstance(e, Loading) for e in reply.trace)
                if was_cold and starts_left:
                    break
                yield at, reply
            else:
                return
        finally:
            bench.reset(tenant, scope=scope)


def _figures(reply: Reply) -> dict[str, Any]:
    return {
        "outcome": reply.outcome,
        **{name: getattr(reply.trace, name) for name in ("ttft_s", "tpot_s", "itl_max_s", "total_s")},
        "cost": float(reply.cost),
        **vars(reply.usage),
        "safety": reply.trace.safety,
        "answered_by": reply.model,
        "text": reply.text,
    }

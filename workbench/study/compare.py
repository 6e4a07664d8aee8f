"""Run one prompt under two settings, fairly."""

import uuid
from collections.abc import Generator
from typing import TYPE_CHECKING

from workbench.knobs import Knobs
from workbench.stream import Stream

if TYPE_CHECKING:
    from workbench.bench import Workbench


def run_side(
    bench: "Workbench",
    prompt: str,
    knobs: Knobs,
    *,
    tenant: str = "demo",
    scope: str = "compare",
    twice: bool = False,
) -> Generator[Stream, None, None]:
    """The requests of one side, in turn. The last is the one to judge it by.

    Each side has its own scope, so it cannot hit the other's cache or drain its bucket. A run that had
    to wait for a model to load is repeated, since the other side would not have paid for that.
    """
    for _attempt in ("cold", "warm"):
        fresh_scope, waited = f"{scope}/{uuid.uuid4().hex}", False
        for _ in range(2 if twice else 1):
            with bench.stream(prompt, knobs, tenant=tenant, scope=fresh_scope) as stream:
                yield stream
                reply = stream.result()
            if reply.outcome == "failed":
                return
            waited |= any(reply.trace.loading(stage) for stage in reply.trace.stages)
        if not waited:
            return

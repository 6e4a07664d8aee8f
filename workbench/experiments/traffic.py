"""Sending requests from an experiment, so that a stop leaves none in flight."""

import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING

from workbench.core.errors import WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.trace import Reply
from workbench.experiments.running import is_wanted
from workbench.pipeline.stream import Stream

if TYPE_CHECKING:
    from workbench.bench import Workbench

_POLL_S = 0.1


def await_streams(streams: Sequence[Stream]) -> list[Reply]:
    """Wait for requests to end. After a stop, cancel them, and wait until they are settled."""
    for stream in streams:
        while is_wanted() and not stream.wait(_POLL_S):
            pass
    for stream in streams:
        stream.cancel()  # which does nothing to one that has ended
    return [stream.result() for stream in streams]


def ask_afresh(bench: "Workbench", prompt: str, knobs: Knobs) -> Reply:
    """As a prompt that no encoder has met, whatever was asked before it."""
    bench.instruments.forget_scores()
    reply = bench.ask(prompt, knobs, scope=uuid.uuid4().hex)
    if reply.outcome != "generated":
        raise WorkbenchError(reply.reason)
    return reply

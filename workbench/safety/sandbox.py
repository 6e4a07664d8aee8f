"""Check generated Python, then run it where it can do no harm.

The check reads the code, and any disguise defeats it. So it is only there to refuse the obvious early. What
holds is the sandbox: Monty, an interpreter in a process of its own, in which no file, socket or process can
be opened unless the host hands one over, and this host hands over nothing. It knows only part of Python.
"""

import ast
import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import psutil

from workbench.core.conversation import check_text
from workbench.core.knobset import KnobSet, knob
from workbench.core.python_source import parse_statements
from workbench.safety.code import tag_code

Ending = Literal["finished", "refused", "error", "out of time", "out of memory", "too much output"]
_GRACE_S = 3
_LONGEST_ERROR = 500
_at_once = threading.BoundedSemaphore(4)  # so that a roomful cannot take all the memory


class SandboxKnobs(KnobSet):
    # fmt: off
    check_first: bool = knob(
        True, "sandbox", "Check the code first",
        "Refuse code that uses eval, a shell, a subprocess or the network, without running it.")
    time_limit_s: float = knob(
        2.0, "sandbox", "Time limit", "Stop the code after this long.", "s", 0.1, ge=0.1, le=10)
    memory_limit_mb: int = knob(
        64, "sandbox", "Memory limit", "Stop the code when it holds this much.", "MB", 8, ge=8, le=512)
    output_limit: int = knob(
        4000, "sandbox", "Output limit", "Stop the code when it has printed this much.", "characters", 200,
        ge=200, le=40_000)
    # fmt: on


@dataclass(frozen=True)
class Ran:
    ending: Ending
    output: str = ""
    error: str = ""
    tags: tuple[str, ...] = ()  # what the check found
    seconds: float = 0.0


def run_code(code: str, knobs: SandboxKnobs | None = None) -> Ran:
    """As in a notebook, the value of a last expression is printed."""
    import pydantic_monty as monty  # few processes need it

    knobs = knobs or SandboxKnobs()

    # Check.
    tags = tuple(tag_code(check_text(code, "The code")))
    if tags and knobs.check_first:
        return Ran("refused", error=f"It was not run, as it uses {', '.join(tags)}.", tags=tags)

    # Run. Time, memory and output each have a limit, since any of them could exhaust the host.
    printed = _Printed(knobs.output_limit)
    began = time.perf_counter()
    limits = monty.ResourceLimits(
        max_feed_duration_secs=knobs.time_limit_s,
        max_memory=knobs.memory_limit_mb * 2**20,
        max_total_sleep_secs=0,
    )
    ending: Ending = "finished"
    problem = ""
    try:
        with (
            _at_once,
            # With a minimum, a killed worker is replaced as the pool closes, and that one is never reaped.
            monty.Monty(min_processes=0, request_timeout=knobs.time_limit_s + _GRACE_S) as pool,
            pool.checkout(limits=limits) as session,
        ):
            printed.stop = psutil.Process(session.worker_pid).kill
            session.feed_run(_printing_its_value(code), print_callback=printed.add)
    except monty.MontyError as error:
        cause = error.exception()
        ending = "error"
        problem = f"{type(cause).__name__}: {cause}"[:_LONGEST_ERROR]
        if getattr(error, "timed_out", False) or isinstance(cause, TimeoutError):
            ending = "out of time"
        elif isinstance(cause, MemoryError):
            ending = "out of memory"
    if printed.overflowed:
        ending = "too much output"
        problem = f"It printed more than {knobs.output_limit:,} characters."
    return Ran(ending, printed.text, problem, tags, time.perf_counter() - began)


class _Printed:
    def __init__(self, limit: int) -> None:
        self.text = ""
        self.overflowed = False
        self._limit = limit
        self.stop: Callable[[], object] = lambda: None

    def add(self, stream: str, text: str) -> None:
        room = self._limit - len(self.text)
        self.text += text[:room]
        if len(text) > room:
            self.overflowed = True
        if self.overflowed:
            with contextlib.suppress(psutil.NoSuchProcess):
                self.stop()


def _printing_its_value(code: str) -> str:
    """Only printed text leaves the sandbox. A value could be tiny there, and endless written out here."""
    with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError, IndexError):
        last = parse_statements(code).body[-1]
        if isinstance(last, ast.Expr) and (source := ast.get_source_segment(code, last)):
            # The parser counts columns in bytes of UTF-8, and not in characters.
            before = b"".join(code.encode().splitlines(keepends=True)[: last.lineno - 1])
            opening = code.encode()[: len(before) + last.col_offset].decode()
            return f"{opening}_value = ({source})\nif _value is not None: print(_value)"
    return f"{code}\nNone"

"""What was passed over, such as a file's column or a knob with no effect. Nothing is left out in silence."""

import contextlib
import inspect
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

_collected: ContextVar[list[str] | None] = ContextVar("notices", default=None)


class Notice(UserWarning):
    """A program can silence these, or make errors of them, with the `warnings` module's filters."""


def notice(text: str) -> None:
    """It goes to whoever is collecting, such as a page, and otherwise out as a warning."""
    if (collected := _collected.get()) is None:
        warnings.warn(text, Notice, stacklevel=_depth_of_the_users_call())
    elif text not in collected:
        collected.append(text)


def print_notices_plainly() -> None:
    """For a command, whose user has no use for the file and line that Python adds to a warning."""
    usual = warnings.formatwarning

    def formatted(message: Warning | str, category: type[Warning], *place: Any) -> str:
        return f"Note: {message}\n" if category is Notice else usual(message, category, *place)

    warnings.formatwarning = formatted  # type: ignore[assignment]


def _depth_of_the_users_call() -> int:
    """Python shows a warning once for each line of code, so it must be laid at the user's line."""
    frame = inspect.currentframe()
    depth = 0
    while frame and frame.f_globals.get("__name__", "").startswith("workbench."):
        frame = frame.f_back
        depth += 1
    return depth


@contextlib.contextmanager
def collecting() -> Iterator[list[str]]:
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)

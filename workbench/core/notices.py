"""What was passed over, such as a file's column or a knob with no effect. Nothing is left out in silence."""

import contextlib
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar("notices", default=None)


def notice(text: str) -> None:
    """It goes to whoever is collecting, such as a page, and otherwise out as a warning."""
    if (collected := _collected.get()) is None:
        warnings.warn(text, stacklevel=2)
    elif text not in collected:
        collected.append(text)


@contextlib.contextmanager
def collecting() -> Iterator[list[str]]:
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)

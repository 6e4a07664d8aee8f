"""Simulations take turns.

A simulation is pure Python, so it holds the interpreter's lock while it runs. Several at once would finish
no sooner, and a roomful would starve the threads that draw the pages.
"""

import contextlib
import threading
from collections.abc import Iterator

from workbench.labs.background import report

_SIMULATOR = threading.Lock()


@contextlib.contextmanager
def turn_on_the_simulator() -> Iterator[None]:
    """Wait for the simulator, and hold it. An experiment that is stopped while it waits ends here."""
    while not _SIMULATOR.acquire(timeout=0.1):
        report("Waiting for another simulation to end")
    try:
        yield
    finally:
        _SIMULATOR.release()

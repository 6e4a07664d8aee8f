"""A request in flight, as its caller sees it."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from queue import Empty, SimpleQueue
from typing import Self

from workbench.core.errors import WorkbenchError
from workbench.core.trace import Done, Event, Reply, Trace
from workbench.pipeline.request import Request

_WAKE_S = 0.5  # an endless wait would ignore Ctrl-C on Windows


class Stream:
    """Iterate for the events, ending with Done. Closing or dropping it stops the request.

    The request runs on its own thread, so a slow reader cannot distort its timings, and a reader
    that goes away cannot keep it from being settled.
    """

    def __init__(self, request: Request, events: SimpleQueue[Event], thread: threading.Thread) -> None:
        self._request = request
        self._events = events
        self._thread = thread
        self._exhausted = False
        self.cancel: Callable[[], object] = weakref.finalize(self, request.cancel)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        with self._cancelling_if_interrupted():
            while not self._exhausted and (self._thread.is_alive() or not self._events.empty()):
                with contextlib.suppress(Empty):
                    event = self._events.get(timeout=_WAKE_S)
                    self._exhausted = isinstance(event, Done)
                    return event
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def trace(self) -> Trace:
        """All that has happened so far, read or not."""
        return self._request.trace

    def wait(self, seconds: float) -> bool:
        """Wait at most so long for the request to end, and say whether it has."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def result(self) -> Reply:
        """Wait for the end, and return the reply."""
        with self._cancelling_if_interrupted():
            while not self.wait(_WAKE_S):
                pass
        if self._request.reply is None:
            raise WorkbenchError("The pipeline crashed. Its traceback is above.")
        return self._request.reply

    def close(self) -> Reply:
        """Stop the request if it is still running, and wait until it is settled."""
        self.cancel()
        return self.result()

    @contextlib.contextmanager
    def _cancelling_if_interrupted(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.cancel()  # a notebook keeps the traceback, so this stream would not be dropped
            raise

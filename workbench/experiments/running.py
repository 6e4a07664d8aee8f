"""Run an experiment in the background, where a page or a notebook can watch it and stop it.

An experiment is a plain function, or a generator that yields its result so far each time that grows. It
owns no thread and no flags: `Experiment` gives it a thread, and keeps what it yields and how it ended.

Python cannot kill a thread, so stopping is cooperative. A stopped experiment ends at its next `yield`,
`report` or `pause`, by an exception that unwinds it, and so its `finally` and `with` blocks still run.
"""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from workbench.core.errors import WorkbenchError
from workbench.core.knobset import already_told
from workbench.core.notices import collecting, notice

Result = TypeVar("Result")

_POLL_S = 0.1

# How `report`, however deep in the work it is called, finds the experiment that it belongs to.
_current: "ContextVar[Experiment[Any] | None]" = ContextVar("experiment", default=None)


class _Stopped(BaseException):
    """It is no Exception, so that work which catches its own errors cannot swallow it."""


class Experiment(Generic[Result]):
    """One execution of some work. It starts when it is made."""

    latest: Result | None = None  # the result so far
    doing = "Starting"  # what the work last reported

    def __init__(self, work: Callable[[], Result | Iterator[Result]] | None = None) -> None:
        self.failure = ""
        self.notices: list[str] = []  # what a lab's work passed over. `result` tells its caller.
        self.unwatched_s = math.inf  # it stops when nobody has looked for this long, as when a tab is closed
        self._function = work
        self._watched_at = time.monotonic()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        """Asking counts as watching it."""
        self._watched_at = time.monotonic()
        return self._thread.is_alive()

    @property
    def ended(self) -> bool:
        """Asking does not count as watching it."""
        return not self._thread.is_alive()

    @property
    def stopped_early(self) -> bool:
        return self._stop.is_set()

    @property
    def succeeded(self) -> bool:
        """Whether it ran to its end, and so `latest` is a whole result."""
        return self.ended and self.latest is not None and not (self.failure or self.stopped_early)

    def stop(self) -> None:
        """Returns once the work has ended."""
        if self._thread.is_alive():
            self._stop.set()
            self._thread.join()

    def wait(self, seconds: float) -> None:
        self._thread.join(seconds)

    def result(self) -> Result:
        """Wait for the end. After a stop, this is the result as far as it got."""
        try:
            self._thread.join()
        finally:
            self.stop()  # if Ctrl-C ended the wait, the work must not go on unseen
        for text in self.notices:
            notice(text)
        if self.failure:
            raise WorkbenchError(self.failure)
        if self.latest is None:
            raise WorkbenchError("The experiment was stopped before it had a result.")
        return self.latest

    def report(self, doing: str) -> None:
        """For the work to say what it is doing. Work that is no longer wanted ends here."""
        self._end_if_unwanted()
        self.doing = doing

    def _wanted(self) -> bool:
        if time.monotonic() - self._watched_at > self.unwatched_s:
            self._stop.set()
        return not self._stop.is_set()

    def _end_if_unwanted(self) -> None:
        if not self._wanted():
            raise _Stopped

    def _run(self) -> None:
        _current.set(self)
        try:
            with self._giving_notices():
                self._work()
        except _Stopped:
            pass
        except WorkbenchError as error:
            self.failure = str(error) or type(error).__name__
        except BaseException as error:  # a bug, or a reader's own code: what it left behind is no result
            logging.getLogger("workbench").exception("An experiment crashed")
            self.failure = f"The experiment crashed: {type(error).__name__}: {error}"

    @contextlib.contextmanager
    def _giving_notices(self) -> Iterator[None]:
        """A user's own work warns at its own lines, as it would outside an experiment.

        A lab's work sets the knobs of its requests itself, so its user need not hear of those. Its other
        notices wait for whoever takes the result, which may be a page.
        """
        author = getattr(self._function or self, "__module__", None) or ""
        if not author.startswith("workbench."):
            yield
            return
        with already_told(), collecting() as self.notices:
            yield

    def _work(self) -> None:
        """Drive the function. Work that is written as a subclass overrides this, and sets `latest` itself."""
        if self._function is None:
            raise WorkbenchError("This experiment was given no function to run.")
        made = self._function()
        if not isinstance(made, Generator):
            self.latest = made  # type: ignore[assignment]
            return
        with contextlib.closing(made):
            for result in made:
                self.latest = result
                self._end_if_unwanted()


# For the work to call. Outside an experiment, as in a test or a script, it is always wanted.


def report(doing: str) -> None:
    """Say what the work is doing now. Work that is no longer wanted ends here."""
    if experiment := _current.get():
        experiment.report(doing)


def note_progress(doing: str) -> None:
    """Say what the work is doing now, from a place where it must not be ended."""
    if experiment := _current.get():
        experiment.doing = doing


def is_wanted() -> bool:
    """For work that has something to finish or to yield after a stop, before it ends."""
    experiment = _current.get()
    return experiment is None or experiment._wanted()


def pause(seconds: float) -> None:
    """Sleep. Work that is no longer wanted ends here, at once."""
    stop_signal().wait(seconds)
    if not is_wanted():
        raise _Stopped


def stop_signal() -> threading.Event:
    """It is set by a stop. Hand it to a call that blocks, or to a thread of the work's own."""
    experiment = _current.get()
    return experiment._stop if experiment else threading.Event()


def await_experiment(inner: Experiment[Result]) -> Result:
    """Its result. Meanwhile its progress is the caller's, and to stop the caller is to stop it too."""
    try:
        while inner.running:
            report(inner.doing)
            inner.wait(_POLL_S)
    finally:
        inner.stop()
    return inner.result()

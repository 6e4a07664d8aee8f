"""Run one stage on one request: time it, turn its error into a decision, and apply that.

What a stage returns says how it runs:

    a Decision    it is done
    a generator   it works on the answer as that streams, and returns its decision at the end
    a Future      it works alongside the later stages, and its decision is a verdict that comes late

A verdict takes a slow check off the time to first token. The model may start without it, but no text is
released until it is in, so a block is as safe as if the check had come first.
"""

import logging
import reprlib
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from typing import NamedTuple

from workbench.core.errors import (
    InvalidInput,
    NotDownloaded,
    OutOfCredit,
    Overloaded,
    RateLimited,
    Refused,
    WorkbenchError,
)
from workbench.core.trace import ENDS_REQUEST, Decision, StageBegan, StageEnded, Token
from workbench.pipeline.request import Request, Status
from workbench.pipeline.stage import Cancelled, Stage, Streaming, cancelled

_REFUSALS: dict[type, str] = {
    RateLimited: "rate limited",
    OutOfCredit: "out of credit",
    Overloaded: "overloaded",
}
_GRACE_S = 2.0  # a request that is over waits this long for a verdict, to record it
_POLL_S = 0.05


class _Verdict(NamedTuple):
    decision: Decision
    error: Exception | None
    at: float


class Verdicts:
    """The stages that run alongside the later ones. They have their say in the pipeline's order."""

    def __init__(self) -> None:
        self.due: deque[StageRun] = deque()

    def apply(self, *, wait: bool) -> None:
        while self.due and (wait or self.due[0].decided.is_set()):
            self.due.popleft().apply_verdict()


class StageRun:
    def __init__(self, stage: Stage, request: Request, verdicts: Verdicts) -> None:
        self.stage = stage
        self._request = request
        self._verdicts = verdicts
        self._began_at = request.elapsed()
        self._waited_s = 0.0
        self._has_ended = False
        self._half_read: Iterator[str] | None = None  # the answer that it was given, while it is reading that
        self.has_had_its_say = False  # so it does not run again on an answer that comes late

    def begin(self, *, even_if_stopped: bool = False) -> None:
        request = self._request
        request.emit(StageBegan(self._began_at, self.stage.name))
        if request.answer:
            request.answer = self._timed(request.answer)
        try:
            if request.stop.is_set() and request.answer is None and not even_if_stopped:
                raise Cancelled
            result: object = self.stage.run(request.restricted_to(self.stage.writes))
        except BaseException as error:  # even sys.exit() must not keep the request from being settled
            result = error
        if isinstance(result, Future):
            self._run_alongside(result)
        elif isinstance(result, Generator):
            request.answer = self._stream(result)
        else:
            self.end(result)

    def end(self, result: object) -> None:
        """Takes a decision, or an error in its place. An earlier stage's verdict has the first say."""
        decision, error = self._decide(result)
        at = self._request.elapsed()
        if decision.outcome in ENDS_REQUEST or self._request.stop.is_set():
            self._verdicts.apply(wait=True)
        self._apply(decision, error, at)

    def close(self) -> None:
        """A stage may leave an answer half read. The model must then stop, and still report what it used."""
        answer = self._half_read
        if answer is not None:
            self._request.stop.set()
            deque(answer, maxlen=0)  # reads it to the end, and keeps nothing
        if not self._has_ended:
            self._apply(Decision.skip("No later stage read its answer."), None, self._began_at)

    def apply_verdict(self) -> None:
        """On the request's own thread. The wait has no limit, for as long as somebody wants the answer."""
        request = self._request
        grace_s = _GRACE_S
        while grace_s > 0 and not self.decided.wait(_POLL_S):
            if request.ended or request.lifecycle.why_cancelled:
                grace_s -= _POLL_S
        if not self.decided.is_set():
            self._verdict = self._verdict_on(Cancelled())
        self._apply(*self._verdict)

    def _verdict_on(self, result: object) -> _Verdict:
        decision, error = self._decide(result)
        return _Verdict(decision, error, self._request.elapsed())

    def _run_alongside(self, future: Future[Decision]) -> None:
        def on_done(_: object) -> None:
            """On the future's thread, so it only notes the verdict. The request's own thread applies it."""
            error = RuntimeError("its future was cancelled.") if future.cancelled() else future.exception()
            self._verdict = self._verdict_on(error or future.result())
            self.decided.set()
            if self._verdict.decision.outcome in ENDS_REQUEST:
                self._request.stop.set()  # the model stops at once

        self.has_had_its_say = True
        self.decided = threading.Event()
        self._verdicts.due.append(self)
        future.add_done_callback(on_done)

    def _stream(self, stream: Streaming) -> Iterator[str]:
        try:
            result: object = yield from stream
        except GeneratorExit:
            raise
        except BaseException as error:
            result = error
        self.end(result)
        self.close()

    def _timed(self, answer: Iterator[str]) -> Iterator[str]:
        """A stage's time leaves out what it spends waiting for the one that feeds it."""
        self._half_read = answer
        while True:
            asked_at = time.perf_counter()
            text = next(answer, None)
            self._waited_s += time.perf_counter() - asked_at
            if text is None:
                self._half_read = None
                return
            yield text

    def _apply(self, decision: Decision, error: Exception | None, at: float) -> None:
        request = self._request
        self._has_ended = True
        if not request.ended and (decision.outcome or decision.answer is not None):
            # A page shows the stage's reason beside the request's, and the advice is to be read once.
            reason = str(error) if isinstance(error, NotDownloaded) else decision.reason
            request.status = Status(decision.outcome or request.outcome, reason, error)
            if decision.answer is not None and request.ended:
                request.emit(Token(request.elapsed(), decision.answer))
            elif decision.answer is not None:
                request.answer = iter([decision.answer])
                self.has_had_its_say = True
        if request.ended:
            request.stop.set()
        own_s = at - self._began_at - self._waited_s
        request.emit(StageEnded(at, self.stage.name, own_s, decision))

    def _decide(self, result: object) -> tuple[Decision, Exception | None]:
        if isinstance(result, Decision):
            return result, None
        if isinstance(result, Cancelled):
            return cancelled(self._request), None
        if isinstance(result, InvalidInput | Refused):
            return Decision(_REFUSALS.get(type(result), "rejected"), str(result), outcome="rejected"), result
        if isinstance(result, NotDownloaded):
            return Decision("failed", "Its model is not downloaded yet.", outcome="failed"), result
        if isinstance(result, WorkbenchError):
            return Decision("failed", str(result), outcome="failed"), result
        if not isinstance(result, BaseException):
            result = TypeError(f"it returned {reprlib.repr(result)}, and a stage must return a Decision.")
        logging.getLogger("workbench").error("The %s stage failed", self.stage.name, exc_info=result)
        reason = f"The {self.stage.name} stage failed: {type(result).__name__}: {result}"
        return Decision("failed", reason, outcome="failed"), RuntimeError(reason)

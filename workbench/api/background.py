"""A response that goes on without its client. The answer goes to a log, and a stream only reads that.

It has a stored record from the moment that it is admitted, and the finished response replaces that.
"""

import contextlib
import logging
import threading
import time
from collections.abc import Callable

from workbench.api.background_state import GATEWAY_STOPPED, backgrounds_of
from workbench.api.errors import ApiError, failure
from workbench.api.exchange import Exchange
from workbench.api.parameters import noting_ignored
from workbench.api.plan import Json, Plan
from workbench.api.response_events import ResponseEvents
from workbench.api.response_request import ResponseRequest
from workbench.core.errors import StoreUnavailable, WorkbenchError
from workbench.core.trace import Done, Event, StageEnded, Token
from workbench.jobs.event_log import KEPT_S, ON_REQUEST, Writer
from workbench.pipeline.request import Request

_RETRY_S = 0.5

_Shape = Callable[[Request, list[Token]], Json]


class BackgroundRun:
    """It listens on the request's own thread, so that a gateway which closes still stores each answer."""

    def __init__(self, exchange: Exchange, asked: ResponseRequest, plan: Plan) -> None:
        self._services = exchange.services
        self._runner = exchange.bench.internals
        self._work = backgrounds_of(exchange).work
        self._path = exchange.http.url.path
        self._asked = asked
        options = noting_ignored(plan.options, plan.prompt, plan.knobs, exchange.settings)
        request = Request(plan.prompt, plan.knobs, exchange.caller, self._hear, options, id=exchange.id)
        if request.no_log or not asked.store:
            message = (
                "A background response must be stored to be fetched, which store=false and no-log forbid."
            )
            raise ApiError(400, message, "invalid_value", "background")
        self._request = request
        self._id = f"resp_{request.id}"
        self._events = ResponseEvents(asked, plan._replace(shape=self._patiently(plan.shape)), request)
        self._opening = list(self._events.opening())
        self._retention_s = 0.0
        self._log: Writer | None = None
        self._is_accepted = False
        self._why_not_accepted: WorkbenchError | None = None
        self._decided = threading.Event()
        self._lifetime = threading.Timer(exchange.settings.background_lifetime_s, self._expire)
        self._lifetime.daemon = True
        self._share = exchange.share.hand_over()  # its body stays in memory after the call has ended

    def start(self) -> Json:
        """Returns once it is admitted, so that a bad request or a rate limit is still a proper error."""
        try:
            self._retention_s = 86_400 * self._services.recorder.retention_days(self._request)
            self._runner.start(self._request)
        except Exception:
            self._share.release_from_a_thread()
            raise
        self._decided.wait()
        if not self._is_accepted:
            raise self._why_not_accepted or failure(self._request)
        queued: Json = self._opening[0]["response"]
        return queued

    def _hear(self, event: Event) -> None:
        if isinstance(event, Token):
            self._write(*self._events.written(event))
        elif isinstance(event, StageEnded) and event.stage == "admit" and not event.decision.outcome:
            self._accept()
        elif isinstance(event, Done):
            self._decided.set()
            try:
                if self._is_accepted:
                    self._finish(event)
            finally:
                self._share.release_from_a_thread()

    def _accept(self) -> None:
        """Before any model runs, so that a response which cannot be stored costs nothing."""
        tenant = self._request.tenant
        try:
            self._log = self._services.event_logs.writer(tenant, self._id, min(KEPT_S, self._retention_s))
            self._log.append(*self._opening)
            self._work.begin(tenant, self._id, self._stop)
            self._store(self._opening[-1]["response"], self._lifetime.interval + self._retention_s)
        except WorkbenchError as error:
            self._why_not_accepted = error
            self._request.cancel(str(error))
            self._work.abandon(self._id)
            self._close_log()
            return
        self._is_accepted = True
        self._lifetime.start()
        self._decided.set()

    def _finish(self, done: Done) -> None:
        request = self._request
        self._services.calls.add(request.tenant, self._path, 200, done.reply)
        try:
            closing = list(self._events.closing())  # which stores the response, unless it failed
            response = closing[-1]["response"]
            has_failed = response["status"] == "failed"
            if has_failed:
                self._store(response, self._retention_s)
            self._write(*closing)
            if not (has_failed and request.settlement.cost):
                self._work.end(self._id)
        except StoreUnavailable:
            logging.getLogger("workbench").warning("The end of %s could not be stored.", self._id)
        finally:
            self._lifetime.cancel()
            self._work.abandon(self._id)  # if it was not ended, any charge for it will be refunded
            self._close_log()

    def _patiently(self, shape: _Shape) -> _Shape:
        """The answer has been paid for, so it waits for a database that is away, until it is stopped."""

        def shape_and_store(request: Request, tokens: list[Token]) -> Json:
            while True:
                try:
                    return shape(request, tokens)
                except StoreUnavailable:
                    if request.lifecycle.why_cancelled:
                        raise
                time.sleep(_RETRY_S)

        return shape_and_store

    def _store(self, response: Json, keep_s: float) -> None:
        """A response with no answer. Its instructions are left out, as they have not been redacted."""
        record = {"response": response | {"instructions": None}, "input": []}
        self._services.recorder.responses.put(self._request.tenant, self._id, record, time.time() + keep_s)

    def _write(self, *events: Json) -> None:
        """A log with a gap must not go on. The response does, and can be fetched whole."""
        try:
            if self._log:
                self._log.append(*events)
        except StoreUnavailable:
            self._close_log()

    def _close_log(self) -> None:
        if self._log:
            with contextlib.suppress(StoreUnavailable):
                self._log.close()

    def _stop(self, was_asked: bool) -> None:
        self._request.cancel(ON_REQUEST if was_asked else GATEWAY_STOPPED)

    def _expire(self) -> None:
        self._request.cancel("The response reached its lifetime.", timed_out=True)

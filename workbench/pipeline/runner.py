"""Run each request on a thread of its own, and see that all are settled before the services are closed."""

import threading
from collections.abc import Callable

from workbench.core.errors import WorkbenchError
from workbench.pipeline.plug_in import Orders
from workbench.pipeline.request import Request
from workbench.pipeline.run import Pipeline
from workbench.pipeline.services import Services


class Runner:
    def __init__(self, services: Services, orders: Orders) -> None:
        self.services = services
        self._pipeline = Pipeline(services, orders)
        self._in_flight: dict[Request, threading.Thread] = {}
        self._lock = threading.Lock()
        self._closed = False
        self._preempting_spare = False
        self.live = 0  # the requests in flight that someone is waiting for
        services.upkeep.lanes["housekeeping"].append(
            lambda now: services.monitor.probes.tick(now, self.start)
        )

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    def start(self, request: Request, pipeline: Pipeline | None = None) -> threading.Thread:
        arguments = request, pipeline or self._pipeline
        thread = threading.Thread(target=self._run, args=arguments, name=request.id, daemon=True)
        with self._lock:
            if self._closed:
                raise WorkbenchError("This workbench is closed. Make a new one.")
            thread.start()
            self._in_flight[request] = thread
            self._count(request, 1)
        return thread

    def drain(self, chosen: Callable[[Request], bool], why: str) -> None:
        """Stop some of the requests in flight, and wait until they are settled."""
        with self._lock:
            running = {request: thread for request, thread in self._in_flight.items() if chosen(request)}
        for request in running:
            request.cancel(why)
        for thread in running.values():
            thread.join(timeout=10)

    def close(self) -> None:
        self.services.job_worker.close()  # first, so that a job does not take the closing for its own failure
        with self._lock:
            self._closed = True
        self.drain(lambda request: True, "The workbench was closed.")
        self.services.close()

    def _run(self, request: Request, pipeline: Pipeline) -> None:
        try:
            pipeline.run(request)
        finally:
            with self._lock:
                del self._in_flight[request]
                self._count(request, -1)

    def _count(self, request: Request, change: int) -> None:
        """Batches stand aside from the moment that a live request arrives, before it reaches an engine."""
        if not request.options.batch_line:
            self.live += change
        has_both_kinds = 0 < self.live < len(self._in_flight)
        if has_both_kinds != self._preempting_spare:
            self._preempting_spare = has_both_kinds
            self.services.models.preempt_spare(has_both_kinds)

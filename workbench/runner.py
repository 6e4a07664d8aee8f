"""Run each request on a thread of its own, and see that all are settled before the parts are closed."""

import threading
from collections.abc import Callable, Sequence

from workbench.errors import WorkbenchError
from workbench.parts import Parts
from workbench.pipeline import Pipeline
from workbench.stage import Request, Stage


class Runner:
    def __init__(self, parts: Parts, stages: Sequence[Stage] = ()) -> None:
        self.parts = parts
        self._pipeline = Pipeline(parts, stages)
        self._in_flight: dict[Request, threading.Thread] = {}
        self._lock = threading.Lock()
        self._closed = False
        parts.chores.append(lambda now: parts.monitor.canaries.keep_up(now, self.start))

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
        return thread

    def see_off(self, chosen: Callable[[Request], bool], why: str) -> None:
        """Stop some of the requests in flight, and wait until they are settled."""
        with self._lock:
            running = {request: thread for request, thread in self._in_flight.items() if chosen(request)}
        for request in running:
            request.cancel(why)
        for thread in running.values():
            thread.join(timeout=10)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self.see_off(lambda request: True, "The workbench was closed.")
        self.parts.close()

    def _run(self, request: Request, pipeline: Pipeline) -> None:
        try:
            pipeline.run(request)
        finally:
            with self._lock:
                del self._in_flight[request]

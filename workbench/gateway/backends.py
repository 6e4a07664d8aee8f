"""The chat models as the gateway sees them: how busy each is, whether it is healthy, and a guarded call."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator

from workbench.core.errors import Disobeyed, ModelUnavailable, NotDownloaded, Overloaded, Stalled, WorkerDied
from workbench.core.knobs import Knobs
from workbench.engine.messages import Finished, Output, Piece, Refusing, Submit
from workbench.gateway.breaker import CircuitBreaker
from workbench.workers.models import Models


class Backends:
    def __init__(
        self, models: Models, make_breaker: Callable[[str], CircuitBreaker], usual_timeout_s: float
    ) -> None:
        self._models = models.chat
        self._usual_timeout_s = usual_timeout_s
        self.breakers = {name: make_breaker(name) for name in models.chat}
        self.in_flight = Counter(dict.fromkeys(models.chat, 0))  # those that have been routed
        self.admitted = 0  # and all, at whatever stage
        self.lock = threading.RLock()  # the router holds it from reading the load to adding to it

    def unhealthy(self) -> frozenset[str]:
        now = time.monotonic()
        return frozenset(
            name
            for name, model in self._models.items()
            if model.recovering or self.breakers[name].wait_s(now)
        )

    def admit(self, change: int) -> int:
        """Gives the count before the change."""
        with self.lock:
            self.admitted += change
            return self.admitted - change

    def count(self, model: str, change: int) -> None:
        with self.lock:
            self.in_flight[model] += change

    def call(
        self, model: str, submit: Submit, stop: threading.Event, knobs: Knobs
    ) -> Iterator[Piece | Finished | Refusing]:
        """One attempt, behind the model's breaker and under a watchdog."""
        breaker = self.breakers[model]
        with self.lock:
            now = time.monotonic()
            if not breaker.admit(now):
                raise Overloaded(
                    f"The {model} model keeps failing, so its breaker is open.", breaker.wait_s(now)
                )
        try:
            with contextlib.closing(self._outputs(model, submit, stop)) as outputs:
                yield from _watched(outputs, model, knobs.stall_timeout_s)
        except ModelUnavailable as error:
            # A dead worker is already being replaced, and one impatient caller must not stop everyone.
            impatient = isinstance(error, Stalled) and knobs.stall_timeout_s < self._usual_timeout_s
            if not (impatient or isinstance(error, WorkerDied | Disobeyed | NotDownloaded)):
                self._record(breaker, succeeded=False)
            raise
        if not stop.is_set():
            self._record(breaker, succeeded=True)

    def _outputs(self, model: str, submit: Submit, stop: threading.Event) -> Generator[Output, None, None]:
        return self._models[model].generate(submit, stop)

    def _record(self, breaker: CircuitBreaker, *, succeeded: bool) -> None:
        with self.lock:
            breaker.record(succeeded, time.monotonic())


def _watched(
    outputs: Iterator[Output], model: str, timeout_s: float
) -> Iterator[Piece | Finished | Refusing]:
    """The watchdog. It limits a silence and not the whole call, since a long answer is not a fault.

    A model yields None whenever it has been polled and has nothing to report.
    """
    silent_since = None
    for output in outputs:
        if isinstance(output, Piece | Finished | Refusing):
            yield output
        if output:
            silent_since = None
            continue
        now = time.monotonic()
        if silent_since is None:
            silent_since = now
        if now - silent_since >= timeout_s:
            raise Stalled(f"The {model} model made no progress for {timeout_s:g} s.")

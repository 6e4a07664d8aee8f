"""Breaking the platform on purpose, to see how it copes."""

import copy
import random
import threading
from collections.abc import Callable, Generator
from queue import SimpleQueue
from typing import Literal

import psutil

from workbench.core.errors import ModelUnavailable, WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.trace import Event
from workbench.engine.messages import Output, Submit
from workbench.gateway.backends import Backends
from workbench.gateway.breaker import CircuitBreaker
from workbench.pipeline.request import Caller, Request
from workbench.pipeline.run import Pipeline
from workbench.pipeline.runner import Runner
from workbench.pipeline.stream import Stream
from workbench.workers.client import POLL_S, Worker
from workbench.workers.models import ChatModel, Models

Fault = Literal["errors", "slowness"]
MakeBreaker = Callable[[str], CircuitBreaker]


class Faults:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def check_killable(self, model: str) -> None:
        self._worker_of(model)

    def kill_worker(self, model: str) -> None:
        """End a model's process without warning, as the kernel does when memory runs out. All feel it."""
        if pid := self._worker_of(model).pid:
            psutil.Process(pid).kill()

    def load_s(self, model: str) -> float | None:
        """How long a model last took to load, which is what a killed worker costs. None if it is remote."""
        served = self._runner.services.models.chat[model]
        return served.worker.load_s.get(model) if isinstance(served, ChatModel) else None

    def isolated(self, make_breaker: MakeBreaker, stall_timeout_s: float) -> "FaultyPath":
        """A way to the models with breakers of its own, whose faults meet only the requests sent by it."""
        return FaultyPath(self._runner, make_breaker, stall_timeout_s)

    def _worker_of(self, model: str) -> Worker:
        served = self._runner.services.models.chat[model]
        if not isinstance(served, ChatModel):
            raise WorkbenchError(f"The {model} model runs on another server, so there is no worker to kill.")
        return served.worker


class FaultyPath:
    """All else is shared with the running system: the stages, the limits, the credit and the models."""

    def __init__(self, runner: Runner, make_breaker: MakeBreaker, stall_timeout_s: float) -> None:
        self._runner = runner
        self._backends = _FaultyBackends(runner.services.models, make_breaker, stall_timeout_s)
        services = copy.copy(runner.services)
        services.backends = self._backends
        self._pipeline = Pipeline(services)

    def inject(self, model: str, fault: Fault, share: float) -> None:
        """From now on, this share of the calls to a model fail at once, or hang."""
        self._backends.injected = (model, fault, share)

    def heal(self) -> None:
        self._backends.injected = None

    def breaker(self, model: str) -> CircuitBreaker:
        return self._backends.breakers[model]

    def stream(self, prompt: str, knobs: Knobs, caller: Caller) -> Stream:
        events: SimpleQueue[Event] = SimpleQueue()
        request = Request(prompt, knobs, caller, events.put)
        return Stream(request, events, self._runner.start(request, self._pipeline))


class _FaultyBackends(Backends):
    def __init__(self, models: Models, make_breaker: MakeBreaker, stall_timeout_s: float) -> None:
        super().__init__(models, make_breaker, stall_timeout_s)
        self.injected: tuple[str, Fault, float] | None = None
        self._random = random.Random(0)

    def _outputs(self, model: str, submit: Submit, stop: threading.Event) -> Generator[Output, None, None]:
        fault = self._fault_for(model)
        if fault == "errors":
            raise ModelUnavailable("The drill injected an error.")
        if fault == "slowness":
            while not stop.wait(POLL_S):
                yield None  # no token, so the caller's stall timeout runs on
        yield from super()._outputs(model, submit, stop)

    def _fault_for(self, model: str) -> Fault | None:
        injected = self.injected
        if injected is None:
            return None
        faulty_model, fault, share = injected
        is_hit = model == faulty_model and self._random.random() < share
        return fault if is_hit else None

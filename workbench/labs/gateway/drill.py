"""A fire drill: steady traffic through the live pipeline, while the large model is made to fail.

The drill has its own breakers, and its errors and hangs meet only its own requests. All else is shared
with the running system: the stages, the limits, the credit and the models.
"""

import copy
import random
import sys
import threading
import time
import uuid
from collections.abc import Generator
from dataclasses import dataclass
from queue import SimpleQueue
from typing import TYPE_CHECKING

import psutil

from workbench.core.errors import ModelUnavailable, WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.metrics import Sample
from workbench.core.trace import Event
from workbench.engine.messages import Output, Submit
from workbench.gateway.backends import Backends
from workbench.gateway.breaker import CircuitBreaker
from workbench.labs.background import Experiment
from workbench.labs.gateway.knobs import GatewayKnobs
from workbench.pipeline.request import Caller, Request
from workbench.pipeline.stream import Stream
from workbench.workers.client import POLL_S
from workbench.workers.models import ChatModel, Models

if TYPE_CHECKING:
    from workbench.bench import Workbench

REQUESTS = 20
GAP_S = 0.8
FAULT_FROM_S = 2.5
FAULT_UNTIL_S = 9.0
STALL_S = 2.0
_SUBJECTS = ("rivers", "trains", "bread", "chess", "rain", "music", "bees")


@dataclass(frozen=True)
class DrillReport:
    knobs: GatewayKnobs
    samples: tuple[Sample, ...]  # the requests that have ended
    breaker: tuple[tuple[float, str], ...]  # each change of its state
    now: float
    load_s: float | None = None  # how long the large model last took to load


class _FaultyBackends(Backends):
    def __init__(self, models: Models, knobs: GatewayKnobs) -> None:
        super().__init__(
            models, lambda model: CircuitBreaker(3 if knobs.breaker else sys.maxsize, 3), STALL_S
        )
        self._knobs = knobs
        self._rng = random.Random(0)
        self.faulty = False

    def _outputs(self, model: str, submit: Submit, stop: threading.Event) -> Generator[Output, None, None]:
        hit = self.faulty and model == "large" and self._rng.random() < self._knobs.severity
        if hit and self._knobs.fault == "errors":
            raise ModelUnavailable("The drill injected an error.")
        while hit and self._knobs.fault == "slowness" and not stop.wait(POLL_S):
            yield None
        yield from super()._outputs(model, submit, stop)


class Drill(Experiment[DrillReport]):
    def __init__(self, bench: "Workbench", knobs: GatewayKnobs | None = None) -> None:
        from workbench.pipeline.run import (
            Pipeline,  # slow to import, and a page draws before it runs anything
        )

        self.knobs: GatewayKnobs = knobs or GatewayKnobs()
        self.doing = "Loading both models"
        self._runner = bench.internals
        services = copy.copy(bench.internals.services)
        services.backends = self._backends = _FaultyBackends(services.models, self.knobs)
        self._pipeline = Pipeline(services)
        self._large = services.models.chat["large"]
        self._scope = f"drill/{uuid.uuid4().hex}"
        self._sent: list[tuple[float, Stream]] = []
        super().__init__()

    def _work(self) -> None:
        if self.knobs.fault == "killed worker" and not isinstance(self._large, ChatModel):
            raise WorkbenchError("The large model runs on another server, so there is no worker to kill.")
        for stream in [self._send("Hello", model=model, stall_timeout_s=60) for model in ("small", "large")]:
            self._await_streams([stream])
            if (reply := stream.result()).outcome in ("failed", "rejected"):
                raise WorkbenchError(reply.reason)
        self.doing = "Sending requests"
        self._run_drill()
        self._await_streams([stream for _, stream in self._sent])

    def _run_drill(self) -> None:
        began = time.monotonic()
        states = [(0.0, "closed")]
        over = False
        while not over and self._wanted():
            now = time.monotonic() - began
            was_faulty = self._backends.faulty
            self._backends.faulty = FAULT_FROM_S <= now < FAULT_UNTIL_S
            if self._backends.faulty and not was_faulty and self.knobs.fault == "killed worker":
                self._kill_worker()
            if len(self._sent) < REQUESTS and now >= len(self._sent) * GAP_S:
                subject = _SUBJECTS[len(self._sent) % len(_SUBJECTS)]
                self._sent.append((now, self._send(f"Write a long sentence about {subject}.")))
            if (state := self._backends.breakers["large"].state(began + now)) != states[-1][1]:
                states.append((now, state))
            ended = tuple(Sample(at, stream.result()) for at, stream in self._sent if stream.wait(0))
            load_s = self._large.worker.load_s.get("large") if isinstance(self._large, ChatModel) else None
            self.latest = DrillReport(self.knobs, ended, tuple(states), now, load_s)
            over = len(ended) == REQUESTS
            self._stop.wait(POLL_S)

    def _send(self, prompt: str, **changes: object) -> Stream:
        knobs = Knobs(
            route_threshold=0,
            max_tokens=10,
            retries=self.knobs.drill_retries,
            fallback="if auto" if self.knobs.drill_fallback else "never",
            stall_timeout_s=STALL_S,
            monitor_abuse=False,
            cache=False,
            rag=False,
            screen_input=False,
            screen_output=False,
        )
        events: SimpleQueue[Event] = SimpleQueue()
        request = Request(prompt, knobs.replace(**changes), Caller("demo", self._scope), events.put)
        return Stream(request, events, self._runner.start(request, self._pipeline))

    def _kill_worker(self) -> None:
        if isinstance(self._large, ChatModel) and (pid := self._large.worker.pid):
            psutil.Process(pid).kill()

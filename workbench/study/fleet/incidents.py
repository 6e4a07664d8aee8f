"""Traffic for the Operations page to watch: an ordinary minute, and three incidents."""

import time
from typing import TYPE_CHECKING, NamedTuple

import psutil

from workbench.errors import WorkbenchError
from workbench.knobs import Knobs
from workbench.ops.observation import Observation, Reading
from workbench.ops.signals import Signals
from workbench.sim.cluster.workloads import TIERS
from workbench.stream import Stream
from workbench.study.background import Background
from workbench.study.safety.labelled import classroom
from workbench.study.traffic import Arrival, mixed_traffic
from workbench.trace import Token
from workbench.workers.models import ChatModel

if TYPE_CHECKING:
    from workbench.bench import Workbench

KINDS = ("Ordinary traffic", "Attack wave", "Flood", "Kill a worker")
_KNOBS = Knobs(model="small", max_tokens=16, rag=False, monitor_abuse=False)


class Snapshot(NamedTuple):
    """What the dashboard shows."""

    now: float
    window_s: int
    requests: list[Observation]
    readings: list[Reading]  # the last is of now

    @property
    def signals(self) -> Signals:
        return Signals(self.requests, self.readings[-1])


def snapshot(bench: "Workbench", window_s: int = 60) -> Snapshot:
    monitor, now = bench.internals.parts.monitor, time.time()
    since = now - window_s
    return Snapshot(now, window_s, monitor.requests(since), [*monitor.readings(since), monitor.reading()])


class Incident(Background):
    def __init__(self, bench: "Workbench", kind: str, scope: str) -> None:
        self._bench, self.kind, self._scope = bench, kind, f"{scope}/operations"
        super().__init__()

    def _work(self) -> None:
        if self.kind == "Kill a worker":
            self._kill_worker()
        elif self.kind == "Attack wave":
            attacks = [text for text, unwanted in classroom() if unwanted][:30]
            self._send([Arrival(number / 2, text) for number, text in enumerate(attacks)], _KNOBS)
        elif self.kind == "Flood":
            stories = [
                Arrival(number / 20, f"Tell a long story about the number {number}.") for number in range(64)
            ]
            bare = {"cache": False, "screen_input": False, "screen_output": False}
            self._send(stories, _KNOBS.replace(max_tokens=64, rate_limit=False, capacity=128, **bare))
        else:
            self._see_out(
                [self._bench.stream("What is a token?", _KNOBS, scope=self._scope)]
            )  # loads the models
            self._send(mixed_traffic(20, per_second=0.7), _KNOBS)

    def _send(self, arrivals: list[Arrival], knobs: Knobs) -> None:
        began, streams = time.monotonic(), list[Stream]()
        for number, arrival in enumerate(arrivals):
            if self._wanted() and not self._stop.wait(began + arrival.at - time.monotonic()):
                tiered = knobs.replace(tier=TIERS[number % len(TIERS)])
                streams.append(self._bench.stream(arrival.prompt, tiered, scope=self._scope))
        self._see_out(streams)

    def _kill_worker(self) -> None:
        """In the middle of an answer, when it is too late for a retry."""
        if not isinstance(model := self._bench.internals.parts.models.chat["small"], ChatModel):
            raise WorkbenchError("The small model runs on another server, so there is no worker to kill.")
        knobs = _KNOBS.replace(max_tokens=96, cache=False, screen_output=False)
        stream = self._bench.stream("Tell a long story about a lighthouse.", knobs, scope=self._scope)
        if any(isinstance(event, Token) for event in stream) and (pid := model.worker.pid):
            psutil.Process(pid).kill()
        self._see_out([stream])

"""Traffic for the Operations page to watch: an ordinary minute, and three incidents."""

import itertools
import time
import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import psutil

from workbench.core.errors import WorkbenchError
from workbench.core.formatting import counted, duration
from workbench.core.knobs import Knobs
from workbench.core.takeaway import Takeaway
from workbench.core.trace import Token
from workbench.labs import h100
from workbench.labs.background import Experiment
from workbench.labs.playground.traffic import Arrival, mixed_traffic
from workbench.labs.safety.labelled import classroom
from workbench.ops.alerts import Notice
from workbench.ops.observation import Observation, Reading
from workbench.ops.signals import Signals
from workbench.pipeline.stream import Stream
from workbench.sim.cluster.workloads import TIERS
from workbench.workers.models import ChatModel

if TYPE_CHECKING:
    from workbench.bench import Workbench

KINDS = ("Ordinary traffic", "Attack wave", "Flood", "Kill a worker")
_FLOOD_S = 15
_FLOOD_IN_FLIGHT = 96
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
    monitor = bench.instruments.gauges.monitor
    now = time.time()
    since = now - window_s
    return Snapshot(now, window_s, monitor.requests(since), [*monitor.readings(since), monitor.reading()])


class Incident(Experiment[Any]):
    def __init__(self, bench: "Workbench", kind: str, scope: str) -> None:
        self._bench = bench
        self.kind = kind
        self._scope = f"{scope}/operations"
        self.began_at = time.time()
        super().__init__()

    def _work(self) -> None:
        if self.kind == "Kill a worker":
            self._kill_worker()
        elif self.kind == "Attack wave":
            attacks = [text for text, unwanted in classroom() if unwanted][:30]
            self._send([Arrival(number / 2, text) for number, text in enumerate(attacks)], _KNOBS)
        elif self.kind == "Flood":
            self._flood()
        else:
            # Loads the models.
            self._await_streams([self._bench.stream("What is a token?", _KNOBS, scope=self._scope)])
            self._send(mixed_traffic(20, per_second=0.7), _KNOBS)

    def _send(self, arrivals: list[Arrival], knobs: Knobs) -> None:
        began = time.monotonic()
        streams: list[Stream] = []
        for number, arrival in enumerate(arrivals):
            if self._wanted() and not self._stop.wait(began + arrival.at - time.monotonic()):
                tiered = knobs.replace(tier=TIERS[number % len(TIERS)])
                streams.append(self._bench.stream(arrival.prompt, tiered, scope=self._scope))
        self._await_streams(streams)

    def _flood(self) -> None:
        """Each request that ends is replaced, so the queue stays long however fast the machine is."""
        bare = {"cache": False, "screen_input": False, "screen_output": False, "rate_limit": False}
        knobs = _KNOBS.replace(max_tokens=32, capacity=512, **bare)
        numbers = itertools.count()
        self._await_streams([self._bench.stream("Hello", knobs.replace(max_tokens=1), scope=self._scope)])
        until = time.monotonic() + _FLOOD_S
        streams: list[Stream] = []
        while time.monotonic() < until and self._wanted():
            streams = [stream for stream in streams if not stream.wait(0)]
            for number in itertools.islice(numbers, _FLOOD_IN_FLIGHT - len(streams)):
                streams.append(
                    self._bench.stream(f"Tell a long story about {number}.", knobs, scope=self._scope)
                )
            self._stop.wait(0.1)
        self._await_streams(streams)

    def _kill_worker(self) -> None:
        """In the middle of an answer, when it is too late for a retry."""
        if not isinstance(model := self._bench.instruments.models.chat["small"], ChatModel):
            raise WorkbenchError("The small model runs on another server, so there is no worker to kill.")
        knobs = _KNOBS.replace(max_tokens=96, cache=False, screen_output=False)
        stream = self._bench.stream("Tell a long story about a lighthouse.", knobs, scope=self._scope)
        if any(isinstance(event, Token) for event in stream) and (pid := model.worker.pid):
            psutil.Process(pid).kill()
        self._await_streams([stream])


def about_live(signals: Signals) -> Takeaway:
    finding = f"Of {counted(len(signals.requests), 'request')}, {signals.count('failed')} failed."
    if (typical := signals.ttft_s(50)) is not None:
        finding += (
            f" Half of the first tokens came within {duration(typical)}, and 95% within "
            f"{duration(signals.ttft_s(95))}."
        )
    lesson = "Alert on what users feel, which is errors and the tail of TTFT. Read queue depth for the cause."
    load_s = signals.reading.load_s.get("small") if signals.reading.died_at else None
    return Takeaway(finding, lesson, twin=h100.cold_start(load_s) if load_s else None)


def about_alerts(incident: Incident | None, history: Sequence[Notice]) -> Takeaway:
    lesson = "An alert waits, so that a blip wakes nobody. It should lead straight to requests that show it."
    if incident is None or incident.kind == KINDS[0]:
        return Takeaway("Cause an incident with the buttons above, and watch which alert it fires.", lesson)
    fired = [notice for notice in history if notice.status == "firing" and notice.at >= incident.began_at]
    told = ", then ".join(f"“{notice.alert}” after {notice.at - incident.began_at:.0f} s" for notice in fired)
    answer = fired[0].alert if fired and incident.kind == "Flood" else None
    return Takeaway(f"{incident.kind}: this has fired {told or 'no new alert so far'}.", lesson, answer)


def record(bench: "Workbench") -> Snapshot:
    Incident(bench, KINDS[0], uuid.uuid4().hex).wait(300)
    return snapshot(bench)

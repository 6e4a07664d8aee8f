"""Traffic for the Operations page to watch: an ordinary minute, and four incidents."""

import itertools
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from workbench.core.formatting import counted, duration
from workbench.core.knobs import Knobs
from workbench.core.takeaway import Takeaway
from workbench.experiments.running import note_progress
from workbench.labs import h100
from workbench.labs.background import await_streams, experiment, is_wanted, stop_signal
from workbench.labs.playground.traffic import Arrival, mixed_traffic
from workbench.labs.safety.labelled import classroom
from workbench.ops.alerts import Notice
from workbench.ops.observation import Observation, Reading
from workbench.ops.signals import Signals
from workbench.pipeline.stream import Stream
from workbench.sim.cluster.workloads import TIERS

if TYPE_CHECKING:
    from workbench.bench import Workbench

ORDINARY = "Ordinary traffic"
FLOOD = "Flood"
SWITCH = "Switch models"
_FLOOD_S = 15
_FLOOD_BATCHES = 3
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


class Incident(NamedTuple):
    kind: str
    began_at: float  # Unix time


@experiment
def cause_incident(bench: "Workbench", kind: str, scope: str) -> Iterator[Incident]:
    """What it did is in the monitor, as it would be for a real one. So its result is only when it began."""
    yield Incident(kind, time.time())
    note_progress(f"{kind} is under way")
    INCIDENTS[kind](bench, f"{scope}/operations")


def _ordinary_traffic(bench: "Workbench", scope: str) -> None:
    await_streams([bench.stream("What is a token?", _KNOBS, scope=scope)])  # which loads the models
    _send(bench, mixed_traffic(20, per_second=0.7), scope)


def _attack_wave(bench: "Workbench", scope: str) -> None:
    attacks = [text for text, unwanted in classroom() if unwanted][:30]
    _send(bench, [Arrival(number / 2, text) for number, text in enumerate(attacks)], scope)


def _send(bench: "Workbench", arrivals: list[Arrival], scope: str) -> None:
    began = time.monotonic()
    streams: list[Stream] = []
    for arrival, tier in zip(arrivals, itertools.cycle(TIERS)):
        stop_signal().wait(began + arrival.at - time.monotonic())
        if not is_wanted():
            break
        streams.append(bench.stream(arrival.prompt, _KNOBS.replace(tier=tier), scope=scope))
    await_streams(streams)


def _flood(bench: "Workbench", scope: str) -> None:
    """Each request that ends is replaced, so the queue stays long however fast the machine is."""
    knobs = _KNOBS.replace(
        max_tokens=32, capacity=512, cache=False, screen_input=False, screen_output=False, rate_limit=False
    )
    await_streams([bench.stream("Hello", knobs.replace(max_tokens=1), scope=scope)])  # which loads the model
    until = time.monotonic() + _FLOOD_S
    most_in_flight = _FLOOD_BATCHES * bench.instruments.models.policy.max_batch
    numbers = itertools.count()
    in_flight: list[Stream] = []
    while time.monotonic() < until and is_wanted():
        in_flight = [stream for stream in in_flight if not stream.wait(0)]
        while len(in_flight) < most_in_flight:
            in_flight.append(bench.stream(f"Tell a long story about {next(numbers)}.", knobs, scope=scope))
        stop_signal().wait(0.1)
    await_streams(in_flight)


def _kill_a_worker(bench: "Workbench", scope: str) -> None:
    """In the middle of an answer, when it is too late for a retry."""
    faults = bench.instruments.faults
    faults.check_killable("small")
    knobs = _KNOBS.replace(max_tokens=96, cache=False, screen_output=False)
    stream = bench.stream("Tell a long story about a lighthouse.", knobs, scope=scope)
    while is_wanted() and not stream.wait(0.01):
        if stream.trace.ttft_s is not None:
            faults.kill_worker("small")
            break
    await_streams([stream])


def _switch_models(bench: "Workbench", scope: str) -> None:
    """One request at a time, so that under a small budget each model is idle when the other is wanted."""
    for model in ("small", "large", "small", "large"):
        if is_wanted():
            knobs = _KNOBS.replace(model=model, cache=False)
            await_streams([bench.stream("What is a cold start?", knobs, scope=scope)])


INCIDENTS: dict[str, Callable[["Workbench", str], None]] = {
    ORDINARY: _ordinary_traffic,
    "Attack wave": _attack_wave,
    FLOOD: _flood,
    "Kill a worker": _kill_a_worker,
    SWITCH: _switch_models,
}


def about_live(signals: Signals) -> Takeaway:
    finding = f"Of {counted(len(signals.requests), 'request')}, {signals.count('failed')} failed."
    typical = signals.ttft_s(50)
    if typical is not None:
        finding += (
            f" Half of the first tokens came within {duration(typical)}, and 95% within "
            f"{duration(signals.ttft_s(95))}."
        )
    lesson = (
        "Alert on what users feel: errors, and the time to first token of the slowest requests. Then look at "
        "the length of the queue to find the cause."
    )
    load_s = signals.reading.load_s.get("small") if signals.reading.died_at else None
    return Takeaway(finding, lesson, twin=h100.cold_start(load_s) if load_s else None)


def about_alerts(incident: Incident | None, history: Sequence[Notice]) -> Takeaway:
    lesson = (
        "An alert waits before it fires, so that a brief blip wakes nobody. It should link straight to "
        "requests that show the problem."
    )
    if incident is None or incident.kind == ORDINARY:
        return Takeaway("Cause an incident: press Flood, above, and watch which alert it fires.", lesson)
    # An earlier incident's alert can fire during this one, so it is the start of the breach that counts.
    fired = [
        notice
        for notice in history
        if notice.status == "firing" and (notice.above_since or notice.at) >= incident.began_at
    ]
    told = ", then ".join(f"“{notice.alert}” after {notice.at - incident.began_at:.0f} s" for notice in fired)
    answer = fired[0].alert if fired and incident.kind == FLOOD else None
    return Takeaway(f"{incident.kind}: this has fired {told or 'no new alert so far'}.", lesson, answer)


def record(bench: "Workbench") -> Snapshot:
    cause_incident(bench, ORDINARY, uuid.uuid4().hex).result()
    return snapshot(bench)

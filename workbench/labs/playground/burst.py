"""Send timed traffic through the real pipeline, and watch it while it runs.

The load is open-loop: each request is sent at its planned time, however slow the answers are. A closed loop,
which waits for an answer before it sends the next request, eases off just when the server is struggling, and
so hides the queueing that a load test is meant to find.
"""

import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.core.errors import WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.metrics import Sample, TrafficReport
from workbench.gateway.routing import Conditions, choose_model
from workbench.labs.background import Experiment, await_streams, experiment, is_wanted, report, stop_signal
from workbench.labs.playground.examples import EXAMPLES
from workbench.labs.playground.traffic import Arrival
from workbench.pipeline.moot import moot_knobs
from workbench.pipeline.stream import Stream

if TYPE_CHECKING:
    from workbench.bench import Workbench

_REPORT_EVERY_S = 0.2


@dataclass
class LiveKnobs:
    """A page sets these while a burst runs. They apply to the requests that are still to come."""

    knobs: Knobs


class _Traffic:
    """The requests that have been sent, on a clock that starts when this is made."""

    def __init__(self, planned: int, knobs: Knobs) -> None:
        self.knobs = knobs
        self._planned = planned
        self._started_at = time.monotonic()
        self._sent: list[tuple[float, Stream]] = []
        self._knob_changes: list[tuple[float, str]] = []

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started_at

    @property
    def streams(self) -> list[Stream]:
        return [stream for _, stream in self._sent]

    def add(self, stream: Stream) -> None:
        self._sent.append((self.elapsed_s, stream))

    def turn_to(self, knobs: Knobs) -> None:
        if changed := self.knobs.differences(knobs):
            self.knobs = knobs
            self._knob_changes.append((self.elapsed_s, ", ".join(changed)))

    def so_far(self) -> TrafficReport:
        ended = [Sample(at, stream.result()) for at, stream in self._sent if stream.wait(0)]
        in_flight = len(self._sent) - len(ended)
        return TrafficReport(tuple(ended), self._planned, in_flight, tuple(self._knob_changes))


def Burst(  # notebooks call it by this name
    bench: "Workbench",
    arrivals: Sequence[Arrival],
    knobs: Knobs | None = None,
    *,
    scope: str = "burst",
    tenant: str = "demo",
    live: LiveKnobs | None = None,
) -> Experiment[TrafficReport]:
    """It starts with an empty cache. After a stop, its last report has every request settled."""
    knobs = knobs or Knobs()
    knobs.notice_ignored(*moot_knobs(knobs, "chat", bench.settings))
    return _send(bench, arrivals, knobs, scope, tenant, live or LiveKnobs(knobs))


@experiment
def _send(
    bench: "Workbench", arrivals: Sequence[Arrival], knobs: Knobs, scope: str, tenant: str, live: LiveKnobs
) -> Iterator[TrafficReport]:
    scope = f"{scope}/{uuid.uuid4().hex}"
    _warm_up(bench, arrivals, knobs, tenant, f"{scope}/warm")

    traffic = _Traffic(len(arrivals), knobs)
    try:
        # Send each request at its time.
        for arrival in arrivals:
            while is_wanted() and traffic.elapsed_s < arrival.at:
                yield from _unless_stopped(traffic.so_far())
                stop_signal().wait(min(arrival.at - traffic.elapsed_s, _REPORT_EVERY_S))
                traffic.turn_to(live.knobs)
            if not is_wanted():
                break
            asking = traffic.knobs.replace(monitor_abuse=False)  # the attacks in the mix are our own
            traffic.add(bench.stream(arrival.prompt, asking, tenant=tenant, scope=scope))

        # Wait for the answers.
        for stream in traffic.streams:
            while not stream.wait(_REPORT_EVERY_S) and is_wanted():
                yield from _unless_stopped(traffic.so_far())
    finally:
        await_streams(traffic.streams)
    yield traffic.so_far()


def _unless_stopped(so_far: TrafficReport) -> Iterator[TrafficReport]:
    """A stopped experiment ends at its next yield, which is kept for the report that follows settling."""
    if is_wanted():
        yield so_far


def _warm_up(bench: "Workbench", arrivals: Sequence[Arrival], knobs: Knobs, tenant: str, scope: str) -> None:
    """Load the models that this traffic needs, so that loading is not measured as latency."""
    knobs = knobs.replace(max_tokens=1, rate_limit=False)
    conditions = Conditions(tier_routes_to_large=knobs.tier != "free")
    models = {choose_model(arrival.prompt, knobs, conditions).model for arrival in arrivals}
    for model in sorted(models):
        # The second prompt rewords the first, which loads the cache's verifier too.
        for prompt in EXAMPLES["Semantic hit"].prompts:
            report(f"Loading the {model} model and the guards, which is not counted as latency")
            stream = bench.stream(prompt, knobs.replace(model=model), tenant=tenant, scope=scope)
            (reply,) = await_streams([stream])
            if reply.outcome == "failed":
                raise WorkbenchError(reply.reason)
    report("Sending")

"""A fire drill: steady traffic through the live pipeline, while the large model is made to fail.

The drill has its own breakers, and its errors and hangs meet only its own requests. All else is shared
with the running system: the stages, the limits, the credit and the models.
"""

import functools
import sys
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.core.errors import WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.metrics import Sample
from workbench.gateway.breaker import CircuitBreaker
from workbench.labs.background import await_streams, experiment, for_tab, pause, report
from workbench.labs.gateway.knobs import GatewayKnobs
from workbench.pipeline.request import Caller
from workbench.pipeline.stream import Stream

if TYPE_CHECKING:
    from workbench.bench import Workbench
    from workbench.instruments.faults import Faults, FaultyPath

REQUESTS = 20
GAP_S = 0.8
FAULT_FROM_S = 2.5
FAULT_UNTIL_S = 9.0
STALL_S = 2.0
_POLL_S = 0.05
_FAILURES_TO_OPEN = 3
_PROBE_EVERY_S = 3
_SUBJECTS = ("rivers", "trains", "bread", "chess", "rain", "music", "bees")


@dataclass(frozen=True)
class DrillReport:
    knobs: GatewayKnobs
    samples: tuple[Sample, ...]  # the requests that have ended
    breaker: tuple[tuple[float, str], ...]  # each change of its state
    now: float
    load_s: float | None = None  # how long the large model last took to load


@for_tab("Failures")
@experiment
def run_drill(bench: "Workbench", knobs: GatewayKnobs | None = None) -> Iterator[DrillReport]:
    knobs = knobs or GatewayKnobs()
    faults = bench.instruments.faults
    if knobs.fault == "killed worker":
        faults.check_killable("large")
    path = faults.isolated(functools.partial(_breaker, knobs), STALL_S)
    caller = Caller("demo", f"drill/{uuid.uuid4().hex}")
    asking = _asking(knobs)

    report("Loading both models")
    _warm_up(path, asking, caller)

    report("Sending requests")
    began = time.monotonic()
    sent: list[tuple[float, Stream]] = []
    states = [(0.0, "closed")]
    was_faulty = False
    ended: tuple[Sample, ...] = ()
    try:
        while len(ended) < REQUESTS:
            now = time.monotonic() - began

            # Begin or end the fault.
            is_faulty = FAULT_FROM_S <= now < FAULT_UNTIL_S
            if is_faulty and not was_faulty:
                _break_large_model(faults, path, knobs)
            elif was_faulty and not is_faulty:
                path.heal()
            was_faulty = is_faulty

            # Requests arrive by the clock, however slowly they are answered, as real users' do.
            if len(sent) < REQUESTS and now >= len(sent) * GAP_S:
                subject = _SUBJECTS[len(sent) % len(_SUBJECTS)]
                sent.append((now, path.stream(f"Write a long sentence about {subject}.", asking, caller)))

            # Observe.
            state = path.breaker("large").state(began + now)
            if state != states[-1][1]:
                states.append((now, state))
            ended = tuple(Sample(at, stream.result()) for at, stream in sent if stream.wait(0))
            yield DrillReport(knobs, ended, tuple(states), now, faults.load_s("large"))
            pause(_POLL_S)
    finally:
        for _, stream in sent:
            stream.close()


def _breaker(knobs: GatewayKnobs, model: str) -> CircuitBreaker:
    """One that is switched off is one that never counts enough failures to open."""
    return CircuitBreaker(_FAILURES_TO_OPEN if knobs.breaker else sys.maxsize, _PROBE_EVERY_S)


def _asking(knobs: GatewayKnobs) -> Knobs:
    return Knobs(
        route_threshold=0,  # so every request is routed to the large model
        max_tokens=10,
        retries=knobs.drill_retries,
        fallback="if auto" if knobs.drill_fallback else "never",
        stall_timeout_s=STALL_S,
        monitor_abuse=False,
        cache=False,
        rag=False,
        screen_input=False,
        screen_output=False,
    )


def _warm_up(path: "FaultyPath", asking: Knobs, caller: Caller) -> None:
    patient = asking.replace(stall_timeout_s=60)
    streams = [path.stream("Hello", patient.replace(model=model), caller) for model in ("small", "large")]
    for reply in await_streams(streams):
        if reply.outcome in ("failed", "rejected"):
            raise WorkbenchError(reply.reason)


def _break_large_model(faults: "Faults", path: "FaultyPath", knobs: GatewayKnobs) -> None:
    if knobs.fault == "killed worker":
        faults.kill_worker("large")
    else:
        path.inject("large", knobs.fault, knobs.severity)

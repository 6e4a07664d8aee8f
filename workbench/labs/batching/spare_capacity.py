"""What a batch does to live requests: in spare capacity, and sent as ordinary traffic.

The same trickle of live requests is timed three times. In the first run it has the platform to itself. In the
second, a batch's lines fill the gaps and give way the moment that a live request arrives. In the third they
are sent like any other request, so a live one must share the guards and the engine's steps with them.
"""

import itertools
import random
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from workbench.core.errors import WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.metrics import percentile
from workbench.core.trace import UNFINISHED, Reply
from workbench.evals.suites import load_suite
from workbench.jobs.spare import as_line, has_room
from workbench.labs.background import await_streams, experiment, pause, report
from workbench.labs.batching.knobs import BatchingKnobs
from workbench.pipeline.request import Caller, Request

if TYPE_CHECKING:
    from workbench.bench import Workbench

Sending = Literal["none", "spare", "ordinary"]
LANES: dict[Sending, str] = {
    "none": "no batch",
    "spare": "batch in spare capacity",
    "ordinary": "batch as ordinary traffic",
}
_LIVE = Knobs(model="small", rag=False, cache=False, max_tokens=16, monitor_abuse=False)
_LINE = _LIVE.replace(max_tokens=32)
_POLL_S = 0.02


@dataclass(frozen=True)
class Lane:
    name: str
    first_tokens_s: tuple[float, ...] = ()
    seconds: float = 0.0
    lines: int = 0
    dollars: float = 0.0  # for those lines

    @property
    def p95_s(self) -> float:
        return percentile(list(self.first_tokens_s), 95) or 0.0


@experiment
def time_beside_a_batch(bench: "Workbench", knobs: BatchingKnobs | None = None) -> Iterator[list[Lane]]:
    """A lane for each way of sending the batch, growing with each live request."""
    knobs = knobs or BatchingKnobs()
    scope = f"batch lab/{uuid.uuid4().hex}"
    questions = _questions()

    report("Loading the models")
    await_streams([bench.stream(next(questions), _LIVE, scope=scope)])

    finished_lanes: list[Lane] = []
    for sending in LANES:
        traffic = _Traffic(bench, sending, scope, questions)
        try:
            for lane in _time_live_requests(traffic, LANES[sending], knobs):
                yield [*finished_lanes, lane]
        finally:
            traffic.stop_the_batch()
        finished_lanes.append(lane)


def _time_live_requests(traffic: "_Traffic", name: str, knobs: BatchingKnobs) -> Iterator[Lane]:
    rng = random.Random(0)  # so that every lane has the same pauses
    began = time.monotonic()
    first_tokens_s: list[float] = []
    for number in range(1, knobs.live_requests + 1):
        report(f"Live request {number} of {knobs.live_requests}, with {name}")
        traffic.idle(knobs.idle_s * rng.uniform(0.5, 1.5))
        first_tokens_s.append(traffic.time_to_first_token())

        answered = traffic.answered_lines()
        yield Lane(
            name,
            tuple(first_tokens_s),
            seconds=time.monotonic() - began,
            lines=len(answered),
            dollars=float(sum(reply.cost for reply in answered)),
        )


class _Traffic:
    """One lane's requests: live ones on demand, and a batch that is topped up all the while."""

    def __init__(self, bench: "Workbench", sending: Sending, scope: str, questions: Iterator[str]) -> None:
        self._bench = bench
        self._sending = sending
        self._scope = scope
        self._questions = questions
        self._lines: list[Request] = []

    def idle(self, seconds: float) -> None:
        due = time.monotonic() + seconds
        while time.monotonic() < due:
            self._top_up_the_batch()
            pause(_POLL_S)

    def time_to_first_token(self) -> float:
        """Send one live request, and wait for its whole answer."""
        with self._bench.stream(next(self._questions), _LIVE, scope=self._scope) as stream:
            while not stream.wait(0):
                self._top_up_the_batch()
                pause(_POLL_S)
            reply = stream.result()
        if reply.trace.ttft_s is None:
            raise WorkbenchError(reply.reason)
        return reply.trace.ttft_s

    def answered_lines(self) -> list[Reply]:
        return [line.reply for line in self._lines if line.reply and line.outcome not in UNFINISHED]

    def stop_the_batch(self) -> None:
        self._bench.instruments.drain(lambda request: request in self._lines, "The lab has moved on.")

    def _top_up_the_batch(self) -> None:
        if self._sending == "none":
            return
        instruments = self._bench.instruments
        is_spare = self._sending == "spare"
        # Ordinary traffic takes no notice of live requests.
        live_requests = instruments.gauges.live if is_spare else 0
        running = [line for line in self._lines if not line.reply]
        if not has_room(live_requests, running):
            return
        line = Request(next(self._questions), _LINE, Caller("demo", self._scope))
        if is_spare:
            line = as_line(line, line.id)
        self._lines.append(line)
        instruments.submit(line)


def _questions() -> Iterator[str]:
    """Numbered from a random start, since the guards remember a text that they have scored."""
    numbers = itertools.count(random.randrange(1000, 9000))
    cases = itertools.cycle(load_suite("correctness"))
    return (f"Question {number}. {case.input}" for number, case in zip(numbers, cases, strict=False))

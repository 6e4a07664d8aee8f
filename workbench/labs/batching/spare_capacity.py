"""What a batch does to live requests: in spare capacity, and sent as ordinary traffic."""

import itertools
import random
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from workbench.core.errors import WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.metrics import percentile
from workbench.core.trace import UNFINISHED
from workbench.evals.suites import load_suite
from workbench.jobs.spare import as_line, has_room
from workbench.labs.background import Experiment
from workbench.labs.batching.knobs import BatchingKnobs
from workbench.pipeline.request import Caller, Request

if TYPE_CHECKING:
    from workbench.bench import Workbench

LANES = ("no batch", "batch in spare capacity", "batch as ordinary traffic")
_ASKING = Knobs(model="small", rag=False, cache=False, max_tokens=16, monitor_abuse=False)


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


class BesideABatch(Experiment[list[Lane]]):
    def __init__(self, bench: "Workbench", knobs: BatchingKnobs | None = None) -> None:
        self._bench = bench
        self._scope = f"batch lab/{uuid.uuid4().hex}"
        self.knobs = self._knobs = knobs or BatchingKnobs()
        self._lines: list[Request] = []
        super().__init__()

    def _work(self) -> None:
        self.doing = "Loading the models"
        questions = _questions()
        lanes: list[Lane] = []
        self._await_streams([self._bench.stream(next(questions), _ASKING, scope=self._scope)])
        for name in LANES:
            try:
                for lane in self._run_lane(Lane(name), questions):
                    self.latest = [*lanes, lane]
            finally:
                self._bench.instruments.drain(lambda request: request in self._lines, "The lab has moved on.")
            lanes.append(lane)

    def _run_lane(self, lane: Lane, questions: Iterator[str]) -> Iterator[Lane]:
        rng = random.Random(0)
        began = time.monotonic()
        self._lines = []
        for number in range(1, self._knobs.live_requests + 1):
            self.doing = f"Live request {number} of {self._knobs.live_requests}, with {lane.name}"
            due = time.monotonic() + self._knobs.idle_s * rng.uniform(0.5, 1.5)
            while time.monotonic() < due:
                self._feed(lane, questions)
            with self._bench.stream(next(questions), _ASKING, scope=self._scope) as stream:
                while not stream.wait(0):
                    self._feed(lane, questions)
                if (reply := stream.result()).trace.ttft_s is None:
                    raise WorkbenchError(reply.reason)
            done = [line.reply for line in self._lines if line.reply and line.outcome not in UNFINISHED]
            lane = replace(lane, first_tokens_s=(*lane.first_tokens_s, reply.trace.ttft_s), lines=len(done))
            yield (
                lane := replace(
                    lane, seconds=time.monotonic() - began, dollars=float(sum(r.cost for r in done))
                )
            )

    def _feed(self, lane: Lane, questions: Iterator[str]) -> None:
        self._end_if_unwanted()
        runner = self._bench.internals
        spare = lane.name == LANES[1]
        running = [line for line in self._lines if not line.reply]
        if lane.name != LANES[0] and has_room(runner.live if spare else 0, running):
            line = Request(next(questions), _ASKING.replace(max_tokens=32), Caller("demo", self._scope))
            self._lines.append(as_line(line, line.id) if spare else line)
            runner.start(line)
        self._stop.wait(0.02)


def _questions() -> Iterator[str]:
    """Numbered from a random start, since the guards remember a text that they have scored."""
    cases = itertools.cycle(load_suite("correctness"))
    return (
        f"Question {number}. {next(cases).input}" for number in itertools.count(random.randrange(1000, 9000))
    )

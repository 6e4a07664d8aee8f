"""Feed the same arrivals to several batching policies, on the real model.

Each policy has its own engine and its own clock. A clock advances by the measured time of each step,
and jumps over idle time. So the policies can take turns on one machine, and share its noise.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from workbench.core.errors import InvalidInput, Overloaded
from workbench.engine.engine import Engine, Step
from workbench.engine.harness import Harness, fixed_length, time_steps
from workbench.engine.messages import Piece, Submit
from workbench.engine.model import Llama
from workbench.labs.batching.knobs import BatchingKnobs
from workbench.labs.batching.results import (
    PAST_DEADLINE,
    QUEUE_FULL,
    TOO_LARGE,
    Lane,
    Race,
    RequestLog,
    Span,
    StepLog,
)
from workbench.labs.batching.workload import Planned, make_policy, plan_arrivals

_REPORT_EVERY_S = 0.4
_TICK_S = 0.001  # how far a clock moves while its policy is waiting for more requests


def race(harness: Harness, knobs: BatchingKnobs, plan: list[Planned] | None = None) -> Iterator[Race | str]:
    yield "Loading the model"
    model = harness.model(knobs.lab_model)
    is_of_a_trace = plan is not None
    plan = plan or plan_arrivals(knobs)
    prompts = harness.prompts(model, [planned.prompt_tokens for planned in plan])
    time_steps(model, [fixed_length(prompts[0][:16], 2)])  # the first step of all is slow
    arrivals = [
        (planned, _submit(planned, prompt, knobs)) for planned, prompt in zip(plan, prompts, strict=True)
    ]
    runners = [_Runner(name, model, arrivals, knobs) for name in dict.fromkeys(knobs.policies)]
    lanes = [runner.lane for runner in runners]
    result = Race(str(runners[0].engine.facts), len(plan), lanes, knobs, is_of_a_trace)

    reported_at = time.monotonic()
    while not all(runner.done for runner in runners):
        # The policy whose clock is furthest behind goes next, so the page sees them advance together.
        unfinished = [runner for runner in runners if not runner.done]
        min(unfinished, key=lambda runner: runner.lane.now).step()
        if time.monotonic() - reported_at > _REPORT_EVERY_S:
            yield result
            reported_at = time.monotonic()
    yield result


def _submit(planned: Planned, prompt: list[int], knobs: BatchingKnobs) -> Submit:
    return replace(
        fixed_length(prompt, planned.answer_tokens),
        tenant=planned.tier,
        priority=planned.priority,
        queue_timeout_s=knobs.deadline_s,
    )


class _Runner:
    """One policy, with an engine, a KV cache and a clock that no other policy touches."""

    def __init__(
        self, name: str, model: Llama, arrivals: list[tuple[Planned, Submit]], knobs: BatchingKnobs
    ) -> None:
        self.engine = Engine(model, make_policy(name, knobs), knobs.memory_mb * 2**20, self._now)
        self.lane: Lane = Lane(name, self.engine.scheduler.blocks.block_count)
        self._arrivals = arrivals

    def _now(self) -> float:
        return self.lane.now

    @property
    def done(self) -> bool:
        return len(self.lane.requests) == len(self._arrivals) and not self.engine.busy

    @property
    def _next_arrival_at(self) -> float:
        delivered = len(self.lane.requests)
        if delivered == len(self._arrivals):
            return math.inf
        planned, _ = self._arrivals[delivered]
        return planned.at

    def step(self) -> None:
        lane = self.lane
        if not self.engine.busy:
            lane.now = max(lane.now, self._next_arrival_at)
        while self._next_arrival_at <= lane.now:
            self._deliver_next_arrival()

        start = lane.now
        began = time.perf_counter()
        step = self.engine.step()
        elapsed_s = time.perf_counter() - began
        lane.now += elapsed_s if step.work else _TICK_S

        self._record_phases(step, start)
        self._record_outputs(step)
        if step.work:
            self._record_batch(step, start)

    def _deliver_next_arrival(self) -> None:
        job_id = len(self.lane.requests)
        planned, submit = self._arrivals[job_id]
        log = RequestLog(planned.tier, planned.at, planned.prompt_tokens, planned.answer_tokens)
        log.spans.append(Span("queued", planned.at, self.lane.now))
        try:
            self.engine.add(job_id, submit, planned.at)
        except Overloaded:
            log.dropped = QUEUE_FULL
        except InvalidInput:
            log.dropped = TOO_LARGE
        self.lane.requests.append(log)

    def _record_phases(self, step: Step, start: float) -> None:
        """Extend each request's bar on the timeline, or begin a new one if its phase has changed."""
        scheduler = self.engine.scheduler
        phases = {job.id: "pre-empted" if job.preemptions else "queued" for job in scheduler.queue.jobs}
        for job in scheduler.running:
            phases[job.id] = "queued"  # unless the step had tokens to spare for it
        phases.update(step.work)
        for job_id, phase in phases.items():
            spans = self.lane.requests[job_id].spans
            if spans[-1].phase == phase:
                spans[-1].end = self.lane.now
            else:
                spans.append(Span(phase, start, self.lane.now))

    def _record_outputs(self, step: Step) -> None:
        for job_id, output in step.outputs:
            log = self.lane.requests[job_id]
            if isinstance(output, Piece):
                log.token_times.append(self.lane.now)
            else:
                log.preemptions = output.preemptions
                log.dropped = PAST_DEADLINE if output.reason == "expired" else ""

    def _record_batch(self, step: Step, start: float) -> None:
        holders = np.full(self.lane.block_count, -1, dtype=np.int16)
        for job in self.engine.scheduler.running:
            holders[job.block_table] = job.id
        padding = list(step.work.values()).count("padding")
        working = len(step.work) - padding
        self.lane.steps.append(StepLog(start, self.lane.now, working, padding, holders))

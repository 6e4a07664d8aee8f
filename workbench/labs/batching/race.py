"""Feed the same arrivals to several batching policies, on the real model.

Each policy has its own engine and its own clock. A clock advances by the measured time of each step,
and jumps over idle time. So the policies can take turns on one machine, and share its noise.
"""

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
from workbench.labs.batching.results import Lane, Race, RequestLog, Span, StepLog
from workbench.labs.batching.workload import TIER_SHARES, Planned, make_policy, plan_arrivals

_REPORT_EVERY_S = 0.4
_TICK_S = 0.001


def race(harness: Harness, knobs: BatchingKnobs, plan: list[Planned] | None = None) -> Iterator[Race | str]:
    yield "Loading the model"
    model = harness.model(knobs.lab_model)
    plan = plan or plan_arrivals(knobs)
    prompts = harness.prompts(model, [planned.prompt_tokens for planned in plan])
    time_steps(model, [fixed_length(prompts[0][:16], 2)])  # the first step of all is slow
    arrivals = [
        (planned, _submit(planned, prompt, knobs)) for planned, prompt in zip(plan, prompts, strict=True)
    ]
    runners = [_Runner(name, model, arrivals, knobs) for name in dict.fromkeys(knobs.policies)]
    result = Race(str(runners[0].engine.facts), len(plan), [runner.lane for runner in runners], knobs)

    reported_at = time.monotonic()
    while unfinished := [runner for runner in runners if not runner.done]:
        min(unfinished, key=lambda runner: runner.lane.now).step()
        if time.monotonic() - reported_at > _REPORT_EVERY_S:
            yield result
            reported_at = time.monotonic()
    yield result


def _submit(planned: Planned, prompt: list[int], knobs: BatchingKnobs) -> Submit:
    return replace(
        fixed_length(prompt, planned.answer_tokens),
        tenant=planned.tier,
        priority=list(TIER_SHARES).index(planned.tier),
        queue_timeout_s=knobs.deadline_s,
    )


class _Runner:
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

    def step(self) -> None:
        lane = self.lane
        if not self.engine.busy:
            lane.now = max(lane.now, self._arrivals[len(lane.requests)][0].at)
        self._deliver_arrivals()
        start = lane.now
        began = time.perf_counter()
        step = self.engine.step()
        lane.now += time.perf_counter() - began if step.work else _TICK_S
        self._record(step, start)

    def _deliver_arrivals(self) -> None:
        logs = self.lane.requests
        while len(logs) < len(self._arrivals) and self._arrivals[len(logs)][0].at <= self.lane.now:
            planned, submit = self._arrivals[len(logs)]
            log = RequestLog(planned.tier, planned.at, planned.prompt_tokens, planned.answer_tokens)
            log.spans.append(Span("queued", planned.at, self.lane.now))
            try:
                self.engine.add(len(logs), submit, planned.at)
            except (Overloaded, InvalidInput) as refusal:
                log.dropped = (
                    "queue full" if isinstance(refusal, Overloaded) else "too large for the KV memory"
                )
            logs.append(log)

    def _record(self, step: Step, start: float) -> None:
        lane = self.lane
        scheduler = self.engine.scheduler
        phases = {job.id: "pre-empted" if job.preemptions else "queued" for job in scheduler.queue.jobs}
        phases |= {job.id: "queued" for job in scheduler.running} | step.work
        for job_id, phase in phases.items():
            spans = lane.requests[job_id].spans
            if spans[-1].phase == phase:
                spans[-1].end = lane.now
            else:
                spans.append(Span(phase, start, lane.now))
        for job_id, output in step.outputs:
            log = lane.requests[job_id]
            if isinstance(output, Piece):
                log.token_times.append(lane.now)
            else:
                log.preemptions = output.preemptions
                log.dropped = "past its deadline" if output.reason == "expired" else ""

        if step.work:
            holders = np.full(lane.block_count, -1, dtype=np.int16)
            for job in scheduler.running:
                holders[job.blocks] = job.id
            padding = list(step.work.values()).count("padding")
            lane.steps.append(StepLog(start, lane.now, len(step.work) - padding, padding, holders))

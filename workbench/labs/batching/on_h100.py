"""The same race with the same scheduler, where each step takes as long as it would on an H100."""

import functools
from collections import deque
from collections.abc import Sequence

import numpy as np

from workbench.core.errors import InvalidInput, Overloaded
from workbench.engine.blocks import BLOCK_SIZE, BlockAllocator
from workbench.engine.job import Job, Slice
from workbench.engine.scheduler import Scheduler
from workbench.engine.work import Work
from workbench.labs import h100
from workbench.labs.batching.knobs import BatchingKnobs
from workbench.labs.batching.results import PAST_DEADLINE, QUEUE_FULL, Lane, Race, RequestLog, StepLog
from workbench.labs.batching.workload import Planned, make_policy, plan_arrivals

_TICK_S = 0.002  # how far the clock moves while a policy is waiting for more requests
_NO_BLOCK_MAP = np.empty(0)  # an H100 has too many blocks to record at every step
HEAVIER = 10  # times, for an H100


def as_heavy_for_an_h100(knobs: BatchingKnobs) -> BatchingKnobs:
    """An H100 would hardly notice a laptop's traffic. So it gets more slots, and as many requests per slot.

    The copy is not validated, since the knobs' limits are those of what a laptop can run.
    """
    scaled = ("batch_size", "rate", "requests", "queue_limit", "token_budget")
    return knobs.model_copy(update={name: HEAVIER * getattr(knobs, name) for name in scaled})


@functools.lru_cache(maxsize=32)
def simulated_race(knobs: BatchingKnobs, plan: tuple[Planned, ...] = ()) -> Race:
    lanes = [_lane(name, knobs, plan or plan_arrivals(knobs)) for name in dict.fromkeys(knobs.policies)]
    return Race(f"an H100 with {h100.MODEL}", len(lanes[0].requests), lanes, knobs, bool(plan))


def _lane(policy: str, knobs: BatchingKnobs, plan: Sequence[Planned]) -> Lane:
    replica = h100.replica()
    coming = deque(plan)
    lane = Lane(policy, replica.kv_tokens // BLOCK_SIZE)
    scheduler = Scheduler(make_policy(policy, knobs), BlockAllocator(lane.block_count, BLOCK_SIZE))
    while coming or scheduler.running or scheduler.queue.jobs:
        # arrivals, to which an idle replica's clock jumps
        if not (scheduler.running or scheduler.queue.jobs):
            lane.now = max(lane.now, coming[0].at)
        while coming and coming[0].at <= lane.now:
            _arrive(coming.popleft(), scheduler, lane, knobs.deadline_s)

        # deadlines
        for job in scheduler.queue.overdue(lane.now):
            scheduler.finish(job)
            lane.requests[job.id].dropped = PAST_DEADLINE

        # one step
        slices = scheduler.schedule(lane.now)
        start = lane.now
        lane.now += replica.step_s(Work.of(slices)) if slices else _TICK_S
        if slices:
            padding = sum(piece.job.padding for piece in slices)
            lane.steps.append(StepLog(start, lane.now, len(slices) - padding, padding, _NO_BLOCK_MAP))
        _hand_out_tokens(slices, scheduler, lane)
    return lane


def _arrive(planned: Planned, scheduler: Scheduler, lane: Lane, deadline_s: float) -> None:
    job = Job(
        id=len(lane.requests),
        prompt_tokens=planned.prompt_tokens,
        max_tokens=planned.answer_tokens,
        arrived_at=planned.at,
        tenant=planned.tier,
        priority=planned.priority,
        deadline=planned.at + deadline_s,
    )
    log = RequestLog(planned.tier, planned.at, planned.prompt_tokens, planned.answer_tokens)
    lane.requests.append(log)
    try:
        scheduler.add(job)
    except (Overloaded, InvalidInput):
        log.dropped = QUEUE_FULL


def _hand_out_tokens(slices: list[Slice], scheduler: Scheduler, lane: Lane) -> None:
    working = [piece for piece in slices if not piece.job.padding]
    for piece in working:
        job = piece.job
        if piece.writes:
            scheduler.advance(piece, written=1)
            lane.requests[job.id].token_times.append(lane.now)
        else:
            scheduler.advance(piece, written=0)
        if job.generated == job.max_tokens:
            scheduler.finish(job)

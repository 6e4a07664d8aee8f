"""The same race with the same scheduler, where each step takes as long as it would on an H100."""

import functools
from collections import deque

from workbench.core.errors import InvalidInput, Overloaded
from workbench.engine.blocks import BLOCK_SIZE, BlockAllocator
from workbench.engine.job import Job
from workbench.engine.scheduler import Scheduler
from workbench.engine.work import Work
from workbench.labs import h100
from workbench.labs.batching.knobs import BatchingKnobs
from workbench.labs.batching.results import Lane, Race, RequestLog
from workbench.labs.batching.workload import TIER_SHARES, make_policy, plan_arrivals

_TICK_S = 0.002


@functools.lru_cache(maxsize=32)
def simulated_race(knobs: BatchingKnobs) -> Race:
    lanes = [_lane(name, knobs) for name in dict.fromkeys(knobs.policies)]
    return Race(f"an H100 with {h100.MODEL}", len(lanes[0].requests), lanes, knobs)


def _lane(policy: str, knobs: BatchingKnobs) -> Lane:
    replica = h100.replica()
    coming = deque(plan_arrivals(knobs))
    lane = Lane(policy, replica.kv_tokens // BLOCK_SIZE)
    scheduler = Scheduler(make_policy(policy, knobs), BlockAllocator(lane.block_count, BLOCK_SIZE))
    while (busy := scheduler.running or scheduler.queue.jobs) or coming:
        lane.now = lane.now if busy else max(lane.now, coming[0].at)
        while coming and (planned := coming[0]).at <= lane.now:
            lengths = (planned.prompt_tokens, planned.answer_tokens)
            rank = list(TIER_SHARES).index(planned.tier)
            job = Job(
                len(lane.requests), *lengths, planned.at, planned.tier, rank, planned.at + knobs.deadline_s
            )
            lane.requests.append(RequestLog(planned.tier, coming.popleft().at, *lengths))
            try:
                scheduler.add(job)
            except (Overloaded, InvalidInput):
                lane.requests[-1].dropped = "queue full"
        for job in scheduler.queue.overdue(lane.now):
            scheduler.finish(job)
            lane.requests[job.id].dropped = "past its deadline"
        slices = scheduler.schedule(lane.now)
        lane.now += replica.step_s(Work.of(slices)) if slices else _TICK_S
        for piece in [piece for piece in slices if not piece.job.padding]:
            scheduler.advance(piece, written := int(piece.writes))
            lane.requests[piece.job.id].token_times += [lane.now] * written
            if piece.job.generated == piece.job.max_tokens:
                scheduler.finish(piece.job)
    return lane

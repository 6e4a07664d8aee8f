"""The scheduler decides, step by step, which tokens of which requests the model reads next.

A decode step is slow because it reads every weight from memory, and it reads them once whether it
serves one request or thirty. The policy says who may share a step. The scheduler finds them memory and
keeps the step within its token budget. It is plain Python that is given the time, so it runs as well on
a simulated clock as beside a real model.
"""

import itertools
import sys

from workbench.core.errors import InvalidInput
from workbench.engine.blocks import BlockAllocator
from workbench.engine.job import Job, Slice
from workbench.engine.policies import BatchingPolicy
from workbench.engine.queueing import WaitingQueue

SPARE_BUDGET = 24  # tokens a step: a step cannot be interrupted, so spare work takes short ones


class Scheduler:
    def __init__(self, policy: BatchingPolicy, blocks: BlockAllocator) -> None:
        self.policy = policy
        self.blocks = blocks
        self.queue = WaitingQueue(policy)
        self.running: list[Job] = []
        self.preempting_spare = False  # a live request is expected
        self._spare: list[Job] = []  # all such jobs, whether running, queued or put aside

    @property
    def batch(self) -> list[Job]:
        return self.running

    def add(self, job: Job) -> None:
        if job.prompt_tokens + job.max_tokens > self.blocks.capacity_tokens:
            raise InvalidInput(
                f"{job.prompt_tokens:,} prompt tokens and {job.max_tokens:,} answer tokens cannot fit "
                f"a KV cache of {self.blocks.capacity_tokens:,} tokens."
            )
        self.queue.add(job)
        self._spare += [job] if job.spare else []

    def schedule(self, now: float) -> list[Slice]:
        budget = self._token_budget()
        if self._spare and self._offer_spare_capacity():
            budget = min(budget, SPARE_BUDGET)
        if self._make_room() and self.queue.jobs:
            self._admit(now, budget - sum(job.pending for job in self.running))

        # Streams that are decoding need one token each and go first. Prompts share what is left.
        ends = {job: job.computed + 1 for job in self.running if job.pending == 1 and not job.padding}
        if len(ends) > budget:
            ends = dict(itertools.islice(ends.items(), budget))
        budget -= len(ends)
        for job in sorted((job for job in self.running if job not in ends), key=lambda job: job.padding):
            if tokens := min(job.pending, budget):
                ends[job] = job.computed + tokens
                budget -= tokens
        # Draft tokens are a luxury: they get only spare budget and spare memory.
        for job in [job for job in ends if job.lookahead]:
            drafts = min(job.lookahead, budget, job.max_tokens - job.generated - 1)
            decoding = job.generated and job.pending == 1 and not job.padding
            if decoding and drafts > 0 and self.blocks.grow(job.blocks, job.length + drafts):
                ends[job] += drafts
                budget -= drafts
        return [Slice(job, job.computed, end) for job, end in ends.items()]

    def advance(self, piece: Slice, written: int) -> None:
        """Record that the model has read a slice, and written so many tokens."""
        if (job := piece.job).padding:
            return
        job.generated += written
        # Rejected drafts are forgotten.
        job.computed = min(piece.end, job.length - 1) if written else piece.end
        if piece.start // self.blocks.block_size < len(job.block_names):
            self._publish(job, piece.start)

    def finish(self, job: Job) -> None:
        """The job is done or cancelled, whatever state it was in."""
        if job.spare:
            self._spare.remove(job)
        if job not in self.running:
            self.queue.jobs[:] = [other for other in self.queue.jobs if other is not job]
        elif self.policy.pads and job.pending == 1 and not job.spare:
            job.padding = True
        else:
            self._evict(job)
        if all(job.padding for job in self.running):
            for rider in list(self.running):
                self._evict(rider)

    def _publish(self, job: Job, start: int) -> None:
        size = self.blocks.block_size
        for index in range(start // size, min(job.computed // size, len(job.block_names))):
            self.blocks.publish(job.blocks[index], job.block_names[index])

    def _token_budget(self) -> int:
        return self.policy.token_budget or sys.maxsize

    def _offer_spare_capacity(self) -> bool:
        """Spare jobs give up their slots and memory at once. Prefix reuse makes their return cheap."""
        wanted = self.preempting_spare or any(not job.spare for job in (*self.running, *self.queue.jobs))
        for job in self._spare:
            if wanted and job in self.running:
                self._preempt(job)
            if wanted and job in self.queue.jobs:
                self.queue.jobs.remove(job)
            elif not wanted and job not in self.running and job not in self.queue.jobs:
                self.queue.put_back(job)
        return not wanted

    def _make_room(self) -> bool:
        """Give each running job a place for its next token. Says whether there was room for all."""
        running_before = len(self.running)
        size = self.blocks.block_size
        for job in [
            job for job in self.running if job.prompt_tokens + job.generated > len(job.blocks) * size
        ]:
            while job.blocks and not self.blocks.grow(job.blocks, job.length):
                # The newest job has the least work to lose, and padding has none.
                self._preempt(max(reversed(self.running), key=lambda job: job.padding))
        return len(self.running) == running_before

    def _preempt(self, job: Job) -> None:
        """It keeps its tokens, and computes their keys and values again when it is next admitted."""
        self._evict(job)
        if not job.padding:
            job.computed = job.received = 0
            job.preemptions += 1
            self.queue.put_back(job)

    def _evict(self, job: Job) -> None:
        self.running.remove(job)
        self.blocks.release(job.blocks)

    def _admit(self, now: float, spare_budget: int) -> None:
        for job in list(self.policy.admit(self.queue.jobs, self.batch, now)):
            # A job that no step can serve yet is better left in the queue, where its rank still counts.
            if spare_budget <= 0 and not self.policy.pads:
                break
            if (reused := self.blocks.start(job.blocks, job.length, job.block_names)) is None:
                break  # letting smaller jobs past would starve a large one
            self.queue.take(job)
            self.running.append(job)
            job.computed = max(reused, job.received)
            self._publish(job, reused)
            spare_budget -= job.pending
            if job.started_at is None:
                job.started_at = now
                job.reused = job.computed

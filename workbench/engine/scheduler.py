"""The scheduler decides, step by step, which tokens of which sequences the model reads next.

A sequence has two phases. Prefill reads its prompt: many tokens at once, so the limit is arithmetic. Decode
writes its answer: one token per step, so the limit is reading every weight from memory. A step reads the
weights once whether it serves one sequence or thirty, which is why a batch is nearly free.

The batch is chosen afresh at every step (Orca's iteration-level scheduling), within two limits:

    KV memory       every token needs a place in a block. When there is none, the newest sequence is
                    pre-empted: it gives up its blocks, and is computed again later.
    token budget    a step lasts longer the more tokens it reads, and every stream waits for it.

With a budget of 8, two streams and a new prompt of 10 tokens:

    step 1    A B C C C C C C      A and B decode, and C's prefill gets what is left
    step 2    A B C C C C          C's prompt ends, so it writes its first token
    step 3    A B C                all three decode

The policy says who may join. The scheduler is plain Python that is given the time, so it runs as well on a
simulated clock as beside a real model. Its caller loops over `schedule`, the model, and `advance`.
"""

import sys
from operator import attrgetter

from workbench.core.errors import InvalidInput
from workbench.engine.blocks import BlockAllocator
from workbench.engine.job import Job, Slice
from workbench.engine.policies import BatchingPolicy
from workbench.engine.queueing import WaitingQueue

SPARE_BUDGET = 24  # tokens per step. A step cannot be interrupted, so spare work takes short ones.
_IS_PADDING = attrgetter("padding")


class Scheduler:
    def __init__(self, policy: BatchingPolicy, blocks: BlockAllocator) -> None:
        self.policy = policy
        self.blocks = blocks
        self.queue = WaitingQueue(policy)
        self.running: list[Job] = []  # oldest first
        self.preempting_spare = False  # a live request is expected
        self._spare: list[Job] = []  # all such jobs, whether running, queued or put aside

    @property
    def batch(self) -> list[Job]:
        """The running jobs, as the policy is shown them."""
        return self.running

    def add(self, job: Job) -> None:
        """Refuse a job that cannot fit even alone, since it would be pre-empted for ever."""
        if job.prompt_tokens + job.max_tokens > self.blocks.capacity_tokens:
            raise InvalidInput(
                f"{job.prompt_tokens:,} prompt tokens and {job.max_tokens:,} answer tokens cannot fit "
                f"a KV cache of {self.blocks.capacity_tokens:,} tokens."
            )
        self.queue.add(job)
        if job.spare:
            self._spare.append(job)

    def schedule(self, now: float) -> list[Slice]:
        """The next step: for each job in it, the positions that the model is to read."""
        budget = self._token_budget()
        if self._spare and self._offer_spare_capacity():
            budget = min(budget, SPARE_BUDGET)

        # admit, unless memory is so short that somebody was just pre-empted
        had_room = self._make_room()
        if had_room and self.queue.jobs:
            promised = sum(job.pending for job in self.running)
            self._admit(now, budget - promised)

        # decode: streams go first, with one token each, so that no prompt can stall them
        ends: dict[Job, int] = {}
        others: list[Job] = []
        for job in self.running:
            if budget > 0 and job.pending == 1 and not job.padding:
                ends[job] = job.num_computed_tokens + 1
                budget -= 1
            else:
                others.append(job)

        # prefill: prompts share what is left, oldest first, and padding comes last
        others.sort(key=_IS_PADDING)
        for job in others:
            tokens = min(job.pending, budget)
            if tokens:
                ends[job] = job.num_computed_tokens + tokens
                budget -= tokens

        # speculate: draft tokens get only spare budget and spare memory
        for job in ends:
            if job.lookahead:
                drafts = self._reserve_drafts(job, budget)
                ends[job] += drafts
                budget -= drafts
        return [Slice(job, job.num_computed_tokens, end) for job, end in ends.items()]

    def advance(self, piece: Slice, written: int) -> None:
        """Record that the model has read a slice, and written so many tokens."""
        job = piece.job
        if job.padding:
            return
        job.generated += written
        if written:
            # The newest token has not been read yet. Rejected drafts lie beyond it, and will be overwritten.
            job.num_computed_tokens = min(piece.end, job.length - 1)
        else:
            job.num_computed_tokens = piece.end
        if piece.start // self.blocks.block_size < len(job.block_hashes):
            self._publish(job, piece.start)

    def finish(self, job: Job) -> None:
        """The job is done or cancelled, whatever state it was in."""
        if job.spare:
            self._spare.remove(job)

        if job not in self.running:
            self.queue.discard(job)
        elif self.policy.pads and job.pending == 1 and not job.spare:
            job.padding = True  # a static batch keeps its shape until its longest answer ends
        else:
            self._evict(job)

        if all(other.padding for other in self.running):
            for rider in list(self.running):
                self._evict(rider)

    def _token_budget(self) -> int:
        return self.policy.token_budget or sys.maxsize

    def _admit(self, now: float, spare_budget: int) -> None:
        """Start the jobs that the policy chooses, for as long as there are tokens and blocks for them."""
        for job in list(self.policy.admit(self.queue.jobs, self.batch, now)):
            # A job that no step can serve yet is better left in the queue, where its rank still counts.
            if spare_budget <= 0 and not self.policy.pads:
                break
            cached_tokens = self.blocks.allocate(job.block_table, job.length, job.block_hashes)
            if cached_tokens is None:
                break  # letting smaller jobs past would starve a large one
            self.queue.take(job)
            self.running.append(job)
            job.num_computed_tokens = max(cached_tokens, job.received)
            self._publish(job, cached_tokens)
            spare_budget -= job.pending
            if job.started_at is None:  # it is not returning from pre-emption
                job.started_at = now
                job.reused = job.num_computed_tokens

    def _make_room(self) -> bool:
        """Give each running job a place for its next token. Says whether there was room for all."""
        running_before = len(self.running)
        size = self.blocks.block_size
        # This runs for every job at every step, so the length is spelled out to save a call.
        outgrown = [
            job for job in self.running if job.prompt_tokens + job.generated > len(job.block_table) * size
        ]
        for job in outgrown:
            # A job with no blocks has itself been pre-empted.
            while job.block_table and not self.blocks.grow(job.block_table, job.length):
                self._preempt(self._least_to_lose())
        return len(self.running) == running_before

    def _least_to_lose(self) -> Job:
        """Padding has no work to lose. Otherwise it is the newest job, so the oldest always finishes."""
        for job in reversed(self.running):
            if job.padding:
                return job
        return self.running[-1]

    def _preempt(self, job: Job) -> None:
        """It keeps its tokens, and computes their keys and values again when it is next admitted."""
        self._evict(job)
        if job.padding:
            return
        job.num_computed_tokens = 0
        job.received = 0
        job.preemptions += 1
        self.queue.put_back(job)

    def _evict(self, job: Job) -> None:
        self.running.remove(job)
        self.blocks.release(job.block_table)

    def _reserve_drafts(self, job: Job, budget: int) -> int:
        """Find memory for as many draft tokens as the job can use, and return how many that is."""
        is_decoding = job.generated > 0 and job.pending == 1 and not job.padding
        room_in_answer = job.max_tokens - job.generated - 1  # the step writes one token besides its drafts
        drafts = min(job.lookahead, budget, room_in_answer)
        if is_decoding and drafts > 0 and self.blocks.grow(job.block_table, job.length + drafts):
            return drafts
        return 0

    def _publish(self, job: Job, start: int) -> None:
        """Offer the prefix cache the blocks that were filled from position `start` on."""
        size = self.blocks.block_size
        full_blocks = min(job.num_computed_tokens // size, len(job.block_hashes))
        for index in range(start // size, full_blocks):
            self.blocks.publish(job.block_table[index], job.block_hashes[index])

    def _offer_spare_capacity(self) -> bool:
        """Queue the spare jobs if nobody else wants the engine, and say so. Otherwise put them aside.

        They give up their slots and memory at once. Prefix reuse makes their return cheap.
        """
        has_live_job = any(not job.spare for job in (*self.running, *self.queue.jobs))
        if has_live_job or self.preempting_spare:
            for job in self._spare:
                if job in self.running:
                    self._preempt(job)
                self.queue.discard(job)
            return False
        for job in self._spare:
            if job not in self.running and job not in self.queue.jobs:
                self.queue.put_back(job)
        return True

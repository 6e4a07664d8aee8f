"""The real scheduler, with two shortcuts that change no result.

Between two events every step is the same, so a simulation can leap over them. And a stream that is decoding
with memory to spare just gains a token per step, so it coasts: it is set aside, and counted up only when it
ends or needs a block. An event then costs the same however large the batch is.
"""

import heapq
import itertools
from typing import NamedTuple

from workbench.engine.blocks import BlockAllocator
from workbench.engine.job import Job, Slice
from workbench.engine.policies import BatchingPolicy
from workbench.engine.scheduler import Scheduler
from workbench.engine.work import Work

_Due = list[tuple[int, int, Job]]  # a heap of step, ticket and job. An entry lapses with its ticket.


class Leap(NamedTuple):
    slices: list[Slice]  # of those that are not coasting
    work: Work  # of the first step
    steps: int  # in which nobody would start, finish or run out of memory
    left_out: list[Job]  # were running, and get no token: pre-empted, out of budget, or still in prefill


class LeapingScheduler(Scheduler):
    def __init__(self, policy: BatchingPolicy, blocks: BlockAllocator) -> None:
        super().__init__(policy, blocks)
        self._batch: dict[Job, None] = {}  # running or coasting, oldest first
        self._coasting: dict[Job, tuple[int, int]] = {}  # the step that its counts are of, and its ticket
        self._endings: _Due = []
        self._full_blocks: _Due = []
        self._tickets = itertools.count()
        self._step = 0
        self._context = 0  # the tokens of all the coasting streams
        self._had_room = True
        self._may_coast = not policy.pads and policy.max_batch <= super()._token_budget()

    @property
    def batch(self) -> list[Job]:
        return list(self._batch)

    @property
    def batch_size(self) -> int:
        return len(self._batch)

    def plan(self, now: float) -> Leap | None:
        if self._coasting and self.blocks.free_blocks < 2 * len(self._batch):  # someone may be pre-empted
            for job in list(self._coasting):
                self._catch_up(job)
            self.running = self.batch
        were_running = list(self.running)
        slices = self.schedule(now)
        streams = len(self._coasting)
        if not (slices or streams):
            return None
        tokens, written, context, pairs, prompts, _ = Work.of(slices)
        work = Work(
            tokens + streams, written + streams, context + self._context, pairs + self._context, prompts
        )
        writing = {piece.job for piece in slices if piece.writes}
        left_out = [job for job in were_running if job not in writing]
        return Leap(slices, work, self._uneventful_steps(slices), left_out)

    def leap(self, slices: list[Slice], steps: int) -> list[Job]:
        """Returns the jobs that may have begun or finished their answers."""
        self._step += steps
        self._context += steps * len(self._coasting)

        # Coasting streams need attention only when they end, or have filled their last block.
        ended = self._reached(self._endings)
        self.running += ended
        for job in self._reached(self._full_blocks):
            if self.blocks.grow(job.block_table, job.length):
                self._coast(job)
            else:
                self.running.append(job)

        # The others advance by all of the steps at once, and may then begin to coast.
        for job, start, end in slices:
            self.blocks.grow(job.block_table, end + steps - 1)
            piece = Slice(job, start, end + steps - 1)
            written = steps * piece.writes
            self.advance(piece, written)
            if written and self._is_uneventful(job):
                self.running.remove(job)
                self._coast(job)
        return [*ended, *(job for job, _, _ in slices)]

    def finish(self, job: Job) -> None:
        if job in self._coasting:
            self._catch_up(job)
            self.running.append(job)
        super().finish(job)

    def _uneventful_steps(self, slices: list[Slice]) -> int:
        # Prompts and padding come after the streams, so the last slice tells whether there are any.
        if not self._had_room or (slices and slices[-1].phase != "decode"):
            return 1
        size = self.blocks.block_size
        slack = [
            len(job.block_table) * size - end for job, _, end in slices
        ]  # tokens that fit the last block
        to_write = [job.max_tokens - job.generated for job, _, _ in slices]
        if self._coasting:
            slack.append(0)
            to_write.append(self._next(self._endings) - self._step)
        spare_blocks = self.blocks.free_blocks // (len(slices) + len(self._coasting))  # for each stream
        return min(1 + min(slack) + spare_blocks * size, *to_write)

    def _is_uneventful(self, job: Job) -> bool:
        return (
            self._may_coast
            and 0 < job.generated < job.max_tokens
            and job.pending == 1
            and len(job.block_hashes)
            <= job.num_computed_tokens // self.blocks.block_size  # it has none left to publish
            and self.blocks.free_blocks > 4 * len(self._batch)
            and self.blocks.grow(job.block_table, job.length)
        )

    def _coast(self, job: Job) -> None:
        ticket = next(self._tickets)
        self._coasting[job] = (self._step, ticket)
        self._context += job.length
        heapq.heappush(self._endings, (self._step + job.max_tokens - job.generated, ticket, job))
        room = len(job.block_table) * self.blocks.block_size - job.num_computed_tokens
        heapq.heappush(self._full_blocks, (self._step + room, ticket, job))

    def _catch_up(self, job: Job) -> None:
        """End a stream's coasting, and give it the tokens that it gained meanwhile."""
        since, _ = self._coasting.pop(job)
        steps = self._step - since
        job.generated += steps
        job.num_computed_tokens += steps
        self._context -= job.length
        self.blocks.grow(job.block_table, job.num_computed_tokens)

    def _next(self, due: _Due) -> int:
        """The step of the first entry that has not lapsed."""
        while due:
            step, ticket, job = due[0]
            coasting = self._coasting.get(job)
            if coasting and coasting[1] == ticket:
                return step
            heapq.heappop(due)
        return self._step + 1

    def _reached(self, due: _Due) -> list[Job]:
        jobs = []
        while self._next(due) <= self._step:
            _, _, job = heapq.heappop(due)
            self._catch_up(job)
            jobs.append(job)
        return jobs

    def _token_budget(self) -> int:
        return super()._token_budget() - len(self._coasting)

    def _make_room(self) -> bool:
        self._had_room = super()._make_room()
        return self._had_room

    def _admit(self, now: float, spare_budget: int) -> None:
        super()._admit(now, spare_budget)
        self._batch.update(dict.fromkeys(self.running))

    def _evict(self, job: Job) -> None:
        super()._evict(job)
        del self._batch[job]

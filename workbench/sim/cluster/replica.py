"""One replica: the real scheduler and block allocator, with a formula where the model would be.

An engine is a loop. The scheduler picks a step's work: one token for each stream that is decoding, and chunks
of prompts in what is left of the token budget. The model runs that step, the tokens are handed out, and the
loop goes round. Here the model is replaced by a wait, as long as the roofline says that the step takes.
Continuous batching, prefix caching and preemption are therefore not modelled: the live engine's code does
them.

A replica can fail in two ways. One that has crashed refuses at once, which makes it look idle to a balancer.
One that has hung takes requests and never answers, so only a timeout or a health check finds it.
"""

import bisect
import contextlib
from collections import defaultdict
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Literal

import simpy

from workbench.engine.blocks import BlockAllocator
from workbench.engine.job import Job, Slice
from workbench.engine.policies import BatchingPolicy
from workbench.engine.work import Work
from workbench.gateway.breaker import CircuitBreaker
from workbench.sim.cluster.gaps import Steps, Streams
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.leaping import Leap, LeapingScheduler
from workbench.sim.cluster.meter import Meter
from workbench.sim.cluster.tiers import KvTiers
from workbench.sim.cluster.workloads import PREFIX_BLOCK, Arrival
from workbench.sim.machine import Machine
from workbench.sim.speculation import Speculation

BLOCK_TOKENS = 128  # larger than the engine's, since a GPU's cache would have too many to count quickly
BREAKER_FAILURES = 5  # in a row

Process = Generator[simpy.Event, Any, None]
Fault = Literal["", "crashed", "hung"]


@dataclass
class Attempt:
    job: Job
    ended: simpy.Event  # its value says whether the answer is whole
    first_token_at: float | None = None


def block_count(machine: Machine) -> int:
    return machine.kv_tokens // BLOCK_TOKENS


class Replica:
    def __init__(
        self,
        env: simpy.Environment,
        machine: Machine,
        policy: BatchingPolicy,
        region: int,
        number: int = 0,
        group: str = "",
        knobs: ClusterKnobs | None = None,
        meter: Meter | None = None,
    ) -> None:
        knobs = knobs or ClusterKnobs()
        self._env = env
        self._meter = meter or Meter()
        self.region = region
        self.number = number
        self.group = group

        # What it runs on, and how.
        self.machine = machine
        self.policy = policy
        self.tiers = KvTiers(machine, knobs)
        self._speculation = Speculation(knobs.draft_tokens, knobs.acceptance, knobs.draft_cost)
        self._link_free_at: dict[str, float] = defaultdict(float)

        # Whether it may take traffic.
        self.state: Literal["starting", "warm", "ready", "draining"] = "ready"
        self.fault: Fault = ""
        self.passes_checks = True
        self.reserved = False  # for the top tier
        self.breaker = CircuitBreaker(BREAKER_FAILURES)
        self.failures_in_a_row = 0  # counted even with no breaker, to tell whether one would have helped

        # Its requests.
        self.attempts: dict[Job, Attempt] = {}
        self.promised = 0  # those whose KV cache is on its way here
        self._cancelled: list[Job] = []
        self._dozing = False

        # For its utilisation.
        self.useful_s = 0.0
        self._fixed_s = machine.step_s(Work.decode(1, 1))  # what even the smallest step costs

        self.restart()
        self._process = env.process(self._serve())

    @property
    def load(self) -> int:
        return len(self.attempts) + self.promised

    @property
    def backlog(self) -> int:
        """Prompt tokens still to be read."""
        waiting = sum(job.pending - job.received for job in self.scheduler.queue.jobs)
        return waiting + sum(job.pending for job in self.scheduler.running)

    def cached(self, request: Arrival) -> tuple[int, float]:
        """The tokens at the prompt's start that need no prefill here, and the time to load them."""
        whole = request.whole_blocks

        # In the GPUs' own memory (HBM), a prefix id is there if the last of its blocks is.
        blocks = self.scheduler.blocks
        last = PREFIX_BLOCK // BLOCK_TOKENS - 1
        in_hbm = next((at for at, block in enumerate(whole) if not blocks.has((block, last))), len(whole))
        near = in_hbm * PREFIX_BLOCK

        # What follows may be in a slower tier. It is loaded only if that beats computing it again.
        found, load_s = self.tiers.find(whole[in_hbm:])
        if not found:
            return near, 0
        far = (in_hbm + found) * PREFIX_BLOCK
        load_s += self.link_wait_s("tiers")
        if load_s >= self.machine.step_s(Work.prefill(1, far, near)):
            return near, 0
        return far, load_s

    def link_wait_s(self, link: str) -> float:
        return max(0, self._link_free_at[link] - self._env.now)

    def occupy(self, link: str, seconds: float) -> simpy.Event:
        """A link carries one transfer at a time. `seconds` includes the wait for it."""
        self._link_free_at[link] = self._env.now + seconds
        return self._env.timeout(seconds)

    def submit(self, job: Job, *, is_streamed: bool = True) -> Attempt:
        attempt = Attempt(job, self._env.event())
        if self.fault == "crashed":
            attempt.ended.succeed(False)
            return attempt
        self.scheduler.add(job)
        self.attempts[job] = attempt
        if is_streamed:
            self.streams.open(job)
        if self.scheduler.queue.jobs[-1] is not job:
            self._meter.events["overtook"] += 1
        if self.scheduler.batch_size < self.policy.max_batch:
            self._rouse()
        return attempt

    def cancel(self, job: Job) -> None:
        """A step cannot be stopped, so the job leaves after it."""
        if self.attempts.pop(job, None):
            self._cancelled.append(job)
            self._rouse()

    def restart(self) -> None:
        """Everything in flight fails, and the KV cache is lost."""
        for attempt in self.attempts.values():
            attempt.ended.succeed(False)
        self.attempts = {}
        self._cancelled = []
        self.streams = Streams(self._meter.gaps)
        self.tiers.clear()
        self.scheduler = LeapingScheduler(
            self.policy, BlockAllocator(block_count(self.machine), BLOCK_TOKENS)
        )
        self._rouse()

    def _serve(self) -> Process:
        """The engine's loop."""
        while True:
            while self._cancelled:
                self.scheduler.finish(self._cancelled.pop())
            leap = None if self.fault else self.scheduler.plan(self._env.now)
            if leap:
                yield from self._run(leap)
            else:
                yield from self._doze(self._env.event())

    def _run(self, leap: Leap) -> Process:
        """Take this step, and all the uneventful ones after it, unless something happens first."""
        env = self._env
        scheduler = self.scheduler
        began = env.now
        slices, work, steps, left_out = leap
        first_s = self._speculation.step_s(self.machine, work)
        growth_s = 0.0
        if work.tokens == self.policy.token_budget:
            self._meter.events[f"full step in {self.group}"] += 1
        if steps == 1:
            yield env.timeout(first_s)
        else:
            # Each step reads one more token of every job, so their times are an arithmetic series.
            longer = work._replace(context=work.context + work.tokens, pairs=work.pairs + work.tokens)
            growth_s = self._speculation.step_s(self.machine, longer) - first_s

            def end_of(step: int) -> float:
                return began + step * first_s + growth_s * step * (step - 1) / 2

            yield from self._doze(env.timeout(end_of(steps) - began))
            # An arrival may have cut the leap short. It then ends with the step that is under way.
            steps = bisect.bisect_left(range(steps), env.now - 1e-9, lo=1, key=end_of)
            if end_of(steps) > env.now + 1e-9:
                yield env.timeout(end_of(steps) - env.now)
        # A restart in the meantime has made a new scheduler, and this work is lost.
        if scheduler is self.scheduler and not self.fault:
            writing = [piece.job for piece in slices if piece.writes]
            self.streams.record(began, Steps(first_s, growth_s, steps), writing, left_out)
            self._hand_out(slices, steps)
            # A GPU is busy with even one request. Of a step's fixed cost, the empty slots' share is waste.
            empty = max(0, 1 - work.tokens / self.policy.max_batch)
            self.useful_s += max(0, env.now - began - steps * self._fixed_s * empty)

    def _hand_out(self, slices: list[Slice], steps: int) -> None:
        for job in self.scheduler.leap(slices, steps):
            if job.generated and (attempt := self.attempts.get(job)):
                attempt.first_token_at = attempt.first_token_at or self._env.now
                if job.generated == job.max_tokens:
                    self.scheduler.finish(job)
                    self.streams.close(job)
                    self.attempts.pop(job).ended.succeed(True)

    def _doze(self, until: simpy.Event) -> Process:
        """Wait, unless `_rouse` is called first."""
        self._dozing = True
        with contextlib.suppress(simpy.Interrupt):
            yield until
        self._dozing = False

    def _rouse(self) -> None:
        if self._dozing:
            self._dozing = False
            self._process.interrupt()

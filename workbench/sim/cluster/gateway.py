"""The way of a simulated request: its client, the limits, the stages, admission, routing and a replica.

This is a discrete-event simulation. Each request is a generator that yields whatever it waits for, such as a
timeout or a free slot, and SimPy moves the clock straight to the next thing that happens. So the code reads
like the request's own story, from the outside in:

    client          tries, and after a failure may try again
    _within_limit   reserves the request's tokens from its tenant's rate limit
    _answer         passes the stages before the model, any of which may end it
    _admit          picks a model, and under load degrades or refuses
    _generate       picks a replica, or with disaggregation one to prefill and another to decode
    _run            waits for the replica, until the client's deadline

The limiters, the router, the degradation ladder, the backoff and the breaker are the live gateway's own
classes. They take the time as an argument, and so cannot tell that it is simulated.
"""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Generator, Sequence
from typing import Any

import simpy

from workbench.core.errors import Overloaded
from workbench.core.knobs import Knobs
from workbench.engine.job import Job
from workbench.gateway.breaker import backoff_s
from workbench.gateway.limits import LIMITERS, Limiter
from workbench.gateway.overload import SHORT_ANSWER_TOKENS, Degradation, step_down
from workbench.gateway.routing import Conditions, route
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.pool import Pool
from workbench.sim.cluster.replica import BLOCK_TOKENS, BREAKER_FAILURES, Attempt, Process, Replica
from workbench.sim.cluster.results import Outcome, Visit
from workbench.sim.cluster.topology import Service
from workbench.sim.cluster.workloads import PREFIX_BLOCK, Arrival

_MOST_RETRIES = 4
_FIRST_PAUSE_S = 8
_LONGEST_PAUSE_S = 64
_ROUND_TRIP_S = 0.05
_OTHER_REGION_S = 0.08
_WORTH_RETRYING = ("rate limited", "refused", "timed out", "failed")

Step = Generator[simpy.Event, Any, Outcome]


class Gateway:
    def __init__(
        self,
        env: simpy.Environment,
        knobs: ClusterKnobs,
        large: Pool,
        small: Pool | None,
        services: Sequence[Service],
        outage_at: float,
        prefill: Pool | None = None,
    ) -> None:
        self._env = env
        self._knobs = knobs
        self._rng = random.Random(knobs.seed)
        self._ids = itertools.count()

        # What a request passes before it reaches a model.
        self._limit = 1000 * knobs.tenant_limit  # tokens per minute
        self._limiters: dict[int, Limiter] = defaultdict(lambda: LIMITERS[knobs.limiter](self._limit, 60))
        self._services = services
        self._slots = {one: simpy.Resource(env, one.capacity) for stage in services for one in stage.copies}
        self._calls: Counter[Service] = Counter()
        self._outage_at = outage_at
        self._routing = Knobs()

        # The pools.
        self._large = large
        self._small = small
        self._prefill = prefill

        # Totals so far.
        self._events = large.meter.events
        self.attempts = 0
        self.stage_dollars = 0.0

    def client(self, visit: Visit) -> Process:
        """Each retry is a new request to the fleet, which is how retries turn overload into a storm."""
        for attempt in itertools.count(1):
            self.attempts += 1
            visit.attempts = attempt
            visit.stage_s = ()
            visit.called = ()
            visit.replica = None
            visit.queued_s = 0
            visit.last_stop = ""
            visit.outcome = yield from self._within_limit(visit, self._env.now + self._knobs.client_timeout_s)
            self._events[visit.outcome] += 1
            may_retry = self._knobs.retries != "never" and attempt <= _MOST_RETRIES
            if not (may_retry and visit.outcome in _WORTH_RETRYING):
                break
            visit.first_failure = visit.first_failure or (visit.outcome, visit.last_stop)
            pause_s = backoff_s(attempt, self._rng, _FIRST_PAUSE_S, _LONGEST_PAUSE_S)
            yield self._env.timeout(_ROUND_TRIP_S if self._knobs.retries == "at once" else pause_s)
        visit.ended_at = self._env.now

    def _within_limit(self, visit: Visit, deadline: float) -> Step:
        if not self._limit:
            return (yield from self._answer(visit, deadline))
        limiter = self._limiters[visit.request.tenant]
        wanted = visit.request.input + visit.request.output
        if wanted > self._limit:
            return "rate limited"
        reservation = limiter.reserve(wanted, self._env.now)
        if not reservation.granted:
            return "rate limited"
        if reservation.wait_s:
            self._events["paced"] += 1
        yield self._env.timeout(reservation.wait_s)
        outcome = yield from self._answer(visit, deadline)
        used = visit.request.input + visit.written if visit.written else 0
        limiter.settle(reservation, used, self._env.now)  # which gives back the rest
        return outcome

    def _answer(self, visit: Visit, deadline: float) -> Step:
        for stage in self._services:
            service = self._choose_copy(stage) if stage.alternatives else stage
            began = self._env.now
            outcome = yield from self._call(service, visit, deadline)
            visit.stage_s += (self._env.now - began,)
            visit.called += (service.name,)
            if outcome:
                visit.last_stop = service.name
                return outcome
        return (yield from self._admit(visit, deadline))

    def _choose_copy(self, stage: Service) -> Service:
        """The least busy of those that are up. Equally busy ones take turns."""

        def rank(service: Service) -> tuple[bool, float, int]:
            slots = self._slots[service]
            busy = (slots.count + len(slots.queue)) / service.capacity
            return self._is_down(service), busy, self._calls[service]

        chosen = min(stage.copies, key=rank)
        self._calls[chosen] += 1
        return chosen

    def _is_down(self, service: Service) -> bool:
        return 0 <= self._env.now - self._outage_at < service.outage_s

    def _call(
        self, service: Service, visit: Visit, deadline: float
    ) -> Generator[simpy.Event, Any, Outcome | None]:
        """How the request ends here, if it does."""
        env = self._env
        if self._is_down(service):
            return None if service.fails_open else "failed"

        # Queue for one of the service's slots, and then hold it for an exponentially distributed time.
        if service.stage or service.ms:
            with self._slots[service].request() as turn:
                if not turn.triggered:
                    self._events[f"queued for {service.stage}"] += 1
                    yield turn | env.timeout(max(0, deadline - env.now))
                if not turn.triggered:
                    return "timed out"
                yield env.timeout(self._rng.expovariate(1000) * service.ms)
        self.stage_dollars += service.dollars_a_million / 1e6

        if service.stage == "moderation" and visit.harm < self._knobs.block_rate:
            return "blocked"
        if service.stage == "cache" and visit.novelty < service.hit_rate:
            visit.first_token_at = env.now
            return "cached"
        return None

    def _admit(self, visit: Visit, deadline: float) -> Step:
        request = visit.request
        admission = self._knobs.admission

        # Routing: an easy request may go to the small model.
        pool = self._large
        if self._small:
            conditions = Conditions(request.priority > 0, large_load=pool.load)
            if route(visit.difficulty, [], self._routing, conditions).model == "small":
                pool = self._small

        # Admission: a refusal costs nothing, whereas a request that times out in a queue may cost a GPU.
        level = step_down(pool.load, request.priority) if admission == "degrade" else Degradation.FULL_SERVICE
        if level >= Degradation.CACHED_ONLY or (admission == "refuse" and pool.load >= 1):
            return "refused"
        output = min(request.output, SHORT_ANSWER_TOKENS) if level else request.output
        chosen = self._small if self._small and level >= Degradation.SMALL_MODEL else pool

        outcome = yield from self._generate(visit, chosen, output, deadline)
        visit.by_small_model = outcome == "generated" and chosen is self._small
        got_less = output < request.output or chosen is not pool
        return "degraded" if outcome == "generated" and got_less else outcome

    def _generate(self, visit: Visit, pool: Pool, output: int, deadline: float) -> Step:
        """With one pool, a replica reads the prompt and writes the answer.

        With two, a prefill replica reads the prompt and sends its KV cache to a decode replica, which writes
        the answer. No prompt then stalls a stream, but the first token also waits for the transfer.
        """
        request = visit.request
        prefill = self._prefill if pool is self._large else None
        if request.input + output > pool.longest_request:
            return "too long"
        if prefill and request.input >= prefill.longest_request:
            return "too long"

        # The first replica. It loads whatever start of the prompt its DRAM or SSD holds.
        replica = (prefill or pool).choose(request, visit.region)
        if not replica:
            return "failed"
        job = self._job(request, 1 if prefill else output, received=request.cached)
        if replica.tiers:
            cached, load_s = replica.cached(request)
            job.received = min(max(cached, request.cached), request.input - 1)
            if load_s:
                self._events["loaded from a tier"] += 1
                yield from _after_transfer(replica, replica.occupy("tiers", load_s))
        outcome, first_token_at = yield from self._run(visit, replica, job, deadline)

        # With two pools, that was only the prefill.
        if prefill and outcome == "generated":
            reader = replica
            replica = pool.choose(request, visit.region)
            if not replica:
                return "failed"
            yield from _after_transfer(replica, self._send_kv(reader, replica, request.input))
            # As in vLLM, the decode replica computes the prompt's last token again, and so writes the first.
            rest = self._job(request, output, received=request.input - 1)
            outcome, first_token_at = yield from self._run(visit, replica, rest, deadline)

        # The answer travels back to the user's region.
        if outcome == "generated" and first_token_at is not None:
            visit.first_token_at = first_token_at
            visit.written = output
            visit.reused = job.reused
            if replica.region != visit.region:
                visit.first_token_at += _OTHER_REGION_S
                yield self._env.timeout(_OTHER_REGION_S)
        return outcome

    def _job(self, request: Arrival, output: int, received: int = 0) -> Job:
        job = Job(
            next(self._ids),
            request.input,
            output,
            self._env.now,
            str(request.tenant),
            request.priority,
            received=received,
        )
        # There is no text to hash, so a prefix id and a block's place in it stand for the block hash.
        job.block_hashes = list(itertools.product(request.prefix, range(PREFIX_BLOCK // BLOCK_TOKENS)))
        del job.block_hashes[request.input // BLOCK_TOKENS :]
        return job

    def _send_kv(self, sender: Replica, receiver: Replica, tokens: int) -> simpy.Event:
        """Each GPU has a network port of its own, so the smaller replica sets the pace."""
        bytes_per_s = min(sender.machine.gpus, receiver.machine.gpus) * self._knobs.kv_link_gb_per_s * 1e9
        sending_s = sender.machine.transfer_bytes(tokens) / bytes_per_s
        return sender.occupy("network", sender.link_wait_s("network") + sending_s)

    def _run(
        self, visit: Visit, replica: Replica, job: Job, deadline: float
    ) -> Generator[simpy.Event, Any, tuple[Outcome, float | None]]:
        """How the job ends, and the time of its first token."""
        env = self._env
        visit.replica = replica.number
        visit.last_stop = replica.group
        if replica.failures_in_a_row >= BREAKER_FAILURES:
            self._events["sent to a failing replica"] += 1
        try:
            attempt = replica.submit(job)
        except Overloaded:
            return "refused", None
        outcome = yield from self._await(attempt, replica, deadline)
        left_queue_at = env.now if job.started_at is None else job.started_at
        visit.queued_s += left_queue_at - job.arrived_at
        visit.preemptions += job.preemptions
        replica.failures_in_a_row = replica.failures_in_a_row + 1 if replica.fault else 0
        # As in the live gateway, a full queue is no fault of the replica's.
        if self._knobs.breaker and (outcome == "generated" or replica.fault):
            replica.breaker.record(outcome == "generated", env.now)
            if replica.breaker.wait_s(env.now):
                self._events["breaker open"] += 1
        if outcome == "generated":
            replica.tiers.keep(visit.request.whole_blocks)
        return outcome, attempt.first_token_at

    def _await(self, attempt: Attempt, replica: Replica, deadline: float) -> Step:
        """The deadline is for the first token. A client goes on waiting for as long as tokens arrive."""
        yield attempt.ended | self._env.timeout(max(0, deadline - self._env.now))
        while not attempt.ended.triggered and attempt.first_token_at is not None and not replica.fault:
            yield attempt.ended | self._env.timeout(self._knobs.client_timeout_s)
        if attempt.ended.triggered:
            return "generated" if attempt.ended.value else "failed"
        replica.streams.close(attempt.job)
        if self._knobs.cancel_abandoned:  # otherwise the replica goes on to write an answer for nobody
            replica.cancel(attempt.job)
        return "timed out"


def _after_transfer(receiver: Replica, transfer: simpy.Event) -> Process:
    """Meanwhile the balancer counts the request, or it would send the same replica many more."""
    receiver.promised += 1
    yield transfer
    receiver.promised -= 1

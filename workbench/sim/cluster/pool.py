"""The replicas of one model: which may take traffic, how many there are, and what they cost.

Scaling. A GPU is busy with even one request, so its utilisation says little about how full it is. The
autoscaler counts requests in flight instead, waiting ones included:

    replicas wanted = requests in flight / (target load * maximum batch size)

A new replica is paid for at once, and serves only after its cold start: fetching and loading the weights.
That can outlast a spike. A warm pool trades money for the time, by keeping spare replicas loaded.

Failure. A replica's GPUs work in lockstep, so one lost shard hangs the whole replica. A dead node crashes
the replicas on it, and a lost region silences all of its own. Until health checks notice, the balancer goes
on sending them traffic.
"""

import itertools
import math
import random
from collections import Counter, defaultdict, deque
from collections.abc import Mapping

import simpy

from workbench.engine.policies import ChunkedPrefill
from workbench.sim.cluster.balancing import Balancer
from workbench.sim.cluster.knobs import Balancing, ClusterKnobs
from workbench.sim.cluster.meter import Meter
from workbench.sim.cluster.replica import BLOCK_TOKENS, Fault, Process, Replica, block_count
from workbench.sim.cluster.topology import Group
from workbench.sim.cluster.workloads import TIERS, Arrival
from workbench.sim.machine import Machine

_AGEING_S = 10  # with priority order, the wait that is worth one tier
_WARM_START_S = 2
_REPLICAS_A_NODE = 2
_SCALE_EVERY_S = 5
_CALM_LOOKS = 6  # in a row must want fewer replicas, before any is given up


class Pool:
    def __init__(
        self,
        env: simpy.Environment,
        machines: Mapping[Group, Machine],
        knobs: ClusterKnobs,
        balancing: Balancing | None = None,
        meter: Meter | None = None,
    ) -> None:
        self._env = env
        self.meter = meter or Meter()
        self._machines = machines
        self._knobs = knobs
        self._first = next(iter(machines))
        self._balancer = Balancer(balancing or knobs.balancing, random.Random(knobs.seed))
        self.longest_request = min(
            min(machine.max_context, block_count(machine) * BLOCK_TOKENS) for machine in machines.values()
        )
        self.replicas: list[Replica] = []
        self._numbers = itertools.count()
        self._lost_region: int | None = None
        # By group: the times at which replicas stopped, less those at which they started.
        self._replica_s: dict[str, float] = defaultdict(float)
        self._retired_useful_s = 0.0
        for group in machines:
            for _ in range(group.knobs.replicas):
                self._add(group)

    @property
    def serving(self) -> list[Replica]:
        return [replica for replica in self.replicas if replica.state == "ready" and replica.passes_checks]

    @property
    def load(self) -> float:
        """Requests in flight, over the replicas' maximum batch sizes."""
        slots = sum(replica.policy.max_batch for replica in self.serving) or self._knobs.max_batch_size
        return sum(replica.load for replica in self.replicas) / slots

    @property
    def paid_s(self) -> float:
        return sum(map(self._paid_s, self._machines))

    @property
    def useful_s(self) -> float:
        return self._retired_useful_s + sum(replica.useful_s for replica in self.replicas)

    @property
    def dollars(self) -> float:
        return sum(self._paid_s(group) / 3600 * one.dollars_per_hour for group, one in self._machines.items())

    def _paid_s(self, group: Group) -> float:
        running = sum(replica.group == group.name for replica in self.replicas)
        return self._replica_s[group.name] + running * self._env.now

    def open_to(self, priority: int, region: int) -> list[Replica]:
        """The nearest region's replicas, or with failover any, if it has none."""
        now = self._env.now
        top_tier = priority == len(TIERS) - 1
        usable = [r for r in self.serving if (top_tier or not r.reserved) and not r.breaker.wait_s(now)]
        near = [replica for replica in usable if replica.region == region]
        if usable and not near:
            self.meter.events["replicas only elsewhere"] += 1
        return near or (usable if self._knobs.failover else [])

    def choose(self, request: Arrival, region: int) -> Replica | None:
        replicas = self.open_to(request.priority, region)
        if not replicas:
            return None
        replica = self._balancer.choose(replicas, request)
        replica.breaker.admit(self._env.now)
        return replica

    def autoscale(self) -> Process:
        """Up at once, and down only after a calm spell, since a replica given up is slow to get back."""
        knobs = self._knobs
        wishes: deque[int] = deque(maxlen=_CALM_LOOKS)
        for _ in range(knobs.warm_pool):
            self._add(self._first).state = "warm"
        while True:
            yield self._env.timeout(_SCALE_EVERY_S)
            in_flight = sum(replica.load for replica in self.replicas)
            needed = math.ceil(in_flight / (knobs.target_load * knobs.max_batch_size))
            wanted = max(knobs.replicas, min(knobs.most_replicas, needed))
            wishes.append(wanted)
            if knobs.replicas < max(wishes) < knobs.most_replicas:
                self.meter.events["wanted less than the ceiling"] += 1
            # Those that are still starting count, or every look during a cold start would order more.
            active = [r for r in self.replicas if r.state in ("starting", "ready") and r.passes_checks]

            # Up.
            nowhere_to_start = self._lost_region is not None and knobs.regions == 1
            if not nowhere_to_start:
                for _ in range(wanted - len(active)):
                    self._env.process(self._start_one())

            # Down. A replica takes no more requests, and leaves when it has finished those that it has.
            for replica in active[max(wishes) :]:
                replica.state = "draining"
            drained = [
                replica for replica in self.replicas if replica.state == "draining" and not replica.load
            ]
            for replica in drained:
                self._retire(replica)

    def fail(self, at: float) -> Process:
        knobs = self._knobs
        yield self._env.timeout(at)
        nearby = [replica for replica in self.replicas if replica.region == 0]
        struck = {"shard": nearby[:1], "node": nearby[:_REPLICAS_A_NODE], "region": nearby}[knobs.failure]
        fault: Fault = "crashed" if knobs.failure == "node" else "hung"
        self._lost_region = 0 if knobs.failure == "region" else None
        for replica in struck:
            self._env.process(self._suffer(replica, fault))
        yield self._env.timeout(knobs.outage_s)
        self._lost_region = None

    def _suffer(self, replica: Replica, fault: Fault) -> Process:
        over = self._env.timeout(self._knobs.outage_s)
        interval = self._knobs.health_check_s
        replica.fault = fault
        if fault == "crashed":
            replica.restart()
        # It is taken out when it has missed two health checks in a row.
        noticed_s = 2 * interval - self._env.now % interval if interval else math.inf
        if noticed_s < self._knobs.outage_s:
            yield self._env.timeout(noticed_s)
            replica.passes_checks = False
            self.meter.events["taken out"] += 1
            replica.restart()
        yield over
        replica.fault = ""
        replica.passes_checks = True
        replica.restart()

    def _start_one(self) -> Process:
        spares = (r for r in self.replicas if r.state in ("warm", "draining") and not r.fault)
        spare = next(spares, None)
        replica = spare or self._add(self._first)
        replica.state = "starting"
        self.meter.events["warm start" if spare else "cold start"] += 1
        yield self._env.timeout(_WARM_START_S if spare else self._knobs.cold_start_s)
        if replica.state == "starting":
            replica.state = "ready"

    def _add(self, group: Group) -> Replica:
        """In the region that has fewest, of those that are up."""
        sizes = Counter(replica.region for replica in self.replicas)
        allowed = range(self._knobs.regions) if group.region is None else [group.region]
        region = min(allowed, key=lambda one: (one == self._lost_region, sizes[one]))
        policy = ChunkedPrefill(
            max_batch=group.knobs.max_batch_size,
            token_budget=group.knobs.token_budget,
            order=self._knobs.order,
            ageing_s=_AGEING_S,
            max_queue=max(ChunkedPrefill.max_queue, group.knobs.max_batch_size),
        )
        machine = self._machines[group]
        number = next(self._numbers)
        replica = Replica(self._env, machine, policy, region, number, group.name, group.knobs, self.meter)
        self.replicas.append(replica)
        self._replica_s[group.name] -= self._env.now
        return replica

    def _retire(self, replica: Replica) -> None:
        if sum(other.state == "warm" for other in self.replicas) < self._knobs.warm_pool:
            replica.state = "warm"
        else:
            self.replicas.remove(replica)
            self._replica_s[replica.group] += self._env.now
            self._retired_useful_s += replica.useful_s

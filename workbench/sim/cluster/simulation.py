"""Build a cluster from its knobs, play traffic through it, and watch.

The traffic is open-loop: a request arrives at its time whether or not earlier ones have been answered, as
real users' do. A load test that waits for each answer slows down with its server, and so hides overload.

Each request's luck, such as whether the cache has its answer, is drawn before the run. So two designs meet
the very same requests, and a difference between their results is the designs' own.
"""

import random
from collections.abc import Callable, Collection, Sequence
from statistics import fmean

import simpy

from workbench.core.errors import InvalidInput
from workbench.core.knobset import Moot, notice_knobs
from workbench.core.notices import notice
from workbench.engine.job import Job
from workbench.settings import Settings
from workbench.sim.cluster.gateway import Gateway
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.meter import Meter
from workbench.sim.cluster.on_a_server import as_measured, beyond_the_fit
from workbench.sim.cluster.pool import Pool
from workbench.sim.cluster.replica import Process, Replica
from workbench.sim.cluster.results import Moment, ReplicaView, Run, Visit
from workbench.sim.cluster.topology import Topology, usual_topology
from workbench.sim.cluster.traces import TraceSource, at_rate, load_trace
from workbench.sim.cluster.unused import fixed_by_a_list, outlasting_a_trace, replaced_by_a_trace, unused_in
from workbench.sim.cluster.workloads import Arrival, make_traffic
from workbench.sim.hardware import Hardware, current_hardware
from workbench.sim.machine import Machine, batch_s
from workbench.sim.measured import NO_SERVER, MeasuredServer, is_my_server

_MOMENTS = 120
_SPARE_BELOW = 0.25

Progress = Callable[[float], object]  # given the share of requests that have ended. It may raise, to stop.


def simulate(
    knobs: ClusterKnobs,
    traffic: "TraceSource | list[Arrival] | tuple[Arrival, ...] | None" = None,
    hardware: Hardware | None = None,
    machine: Machine | None = None,
    progress: Progress = lambda share: None,
    topology: Topology | None = None,
) -> Run:
    """Play a trace, a list of arrivals, or else the traffic that the knobs describe.

    A knob that was set, and had no part in the run, is reported in a warning.
    """
    hardware = hardware or current_hardware(Settings().home)
    chosen = knobs.model_fields_set
    rules = []
    if traffic is None:
        arrivals: Sequence[Arrival] = make_traffic(knobs)
    elif isinstance(traffic, list | tuple):
        if not all(isinstance(one, Arrival) for one in traffic):
            raise InvalidInput("The traffic must be a file's path, a DataFrame, or a list of Arrival.")
        arrivals = traffic
        rules.append(fixed_by_a_list(knobs, arrivals))
    else:
        trace = load_trace(traffic)
        arrivals = fit_trace(trace, knobs, chosen)
        rules += [replaced_by_a_trace(knobs), outlasting_a_trace(trace, len(arrivals))]
    if isinstance(machine, MeasuredServer):
        rules += knobs.set_aside_by_my_server()
    elif machine:
        rules.append(knobs.set_aside_by_a_machine())
        rules.append(Moot(["step_times"] if knobs.step_times == "roofline" else [], "a machine was given"))
    elif knobs.step_times != "roofline":
        raise InvalidInput(f"To take step times from {knobs.step_times}, pass its measurements as `machine`.")

    run = play(knobs, arrivals, hardware, machine, progress, topology)
    notice_knobs({name: why for name, why in unused_in(run, hardware, *rules).items() if name in chosen})
    if isinstance(machine, MeasuredServer):
        for text in beyond_the_fit(machine, run):
            notice(text)
    return run


def fit_trace(trace: Sequence[Arrival], knobs: ClusterKnobs, chosen: Collection[str]) -> list[Arrival]:
    """A trace keeps its own rate and length, unless those knobs are among the `chosen`."""
    if "rate" in chosen:
        trace = at_rate(trace, knobs.rate)
    if "minutes" in chosen:
        trace = [arrival for arrival in trace if arrival.at < 60 * knobs.minutes]
    rng = random.Random(knobs.seed)
    return [arrival._replace(tenant=rng.randrange(knobs.tenants)) for arrival in trace]


def play(
    knobs: ClusterKnobs,
    traffic: Sequence[Arrival],
    hardware: Hardware,
    machine: Machine | None = None,
    progress: Progress = lambda share: None,
    topology: Topology | None = None,
) -> Run:
    """These very arrivals, for a caller that has made them and has set the knobs itself.

    `machine` replaces the large model's roofline, and `topology` the knobs' stages and fleet.
    """
    if not traffic:
        raise InvalidInput("No request arrives in that time. Raise the rate or the length.")
    if knobs.reserved >= knobs.replicas:
        raise InvalidInput("Every replica is reserved, which leaves none for the other tiers.")
    if knobs.regions > knobs.replicas:
        raise InvalidInput(f"{knobs.regions} regions need at least {knobs.regions} replicas.")
    if knobs.warm_pool and knobs.most_replicas <= knobs.replicas:
        raise InvalidInput(
            "The design with a warm pool needs the autoscaler. Set 'Maximum replicas' above its "
            f"{knobs.replicas} 'Replicas', or its 'Warm pool' to 0."
        )
    if isinstance(machine, MeasuredServer):
        knobs, topology = as_measured(machine, knobs, topology)
    elif is_my_server(knobs.gpu):
        raise InvalidInput(NO_SERVER)
    return _Simulation(knobs, topology or usual_topology(knobs), traffic, hardware, machine, progress).run()


class _Simulation:
    def __init__(
        self,
        knobs: ClusterKnobs,
        topology: Topology,
        traffic: Sequence[Arrival],
        hardware: Hardware,
        machine: Machine | None,
        progress: Progress,
    ) -> None:
        self._env = simpy.Environment()
        self._knobs = knobs
        self._progress = progress
        self._traffic_s = max(1.0, traffic[-1].at)
        self._meter = Meter()

        # The fleet.
        machines = {group: machine or group.deployment(hardware) for group in topology.large}
        # Prefixes matter only where prompts are read.
        self._large = Pool(
            self._env, machines, knobs, "least loaded" if topology.prefill else None, self._meter
        )
        self._machine = machines[topology.large[0]]
        self._pools = {"large": self._large}
        if prefill := {group: machine or group.deployment(hardware) for group in topology.prefill}:
            self._pools["prefill"] = Pool(self._env, prefill, knobs, meter=self._meter)
        if small := {group: group.deployment(hardware) for group in topology.small}:
            self._pools["small"] = Pool(self._env, small, knobs, meter=self._meter)
        for replica in self._large.replicas[knobs.replicas - knobs.reserved :]:
            replica.reserved = True

        self._outage_at = self._traffic_s / 4
        self._gateway = Gateway(
            self._env,
            knobs,
            self._large,
            self._pools.get("small"),
            topology.services,
            self._outage_at,
            self._pools.get("prefill"),
        )

        self._visits = _with_luck(traffic, knobs)
        self._moments: list[Moment] = []
        self._ended = 0
        self._batch_jobs_done = 0
        self._over = self._env.event()

    def run(self) -> Run:
        env = self._env
        knobs = self._knobs
        env.process(self._arrive())
        env.process(self._watch())
        if knobs.most_replicas > knobs.replicas:
            env.process(self._large.autoscale())
        if knobs.failure != "none":
            struck = self._pools.values() if knobs.failure == "region" else [self._large]
            for pool in struck:
                env.process(pool.fail(self._outage_at))
        if knobs.batch_jobs:
            env.process(self._fill_spare_capacity())

        # Run until every request has ended. The fleet is paid for to the end of the traffic in any case.
        env.run(self._over)
        env.run(env.timeout(max(0, self._traffic_s - env.now)))
        self._look()
        last_arrival = max(visit.request.at for visit in self._visits)
        return Run(
            knobs,
            self._visits,
            self._moments,
            traffic_s=max(self._traffic_s, last_arrival),
            load=self._load(),
            itl=self._meter.gaps.summary(),
            events=dict(self._meter.events),
        )

    def _arrive(self) -> Process:
        latest: dict[int | None, simpy.Process] = {}  # each conversation's step
        for visit in self._visits:
            yield self._env.timeout(max(0, visit.request.at - self._env.now))
            before = None if visit.request.pause_s is None else latest.get(visit.request.conversation)
            latest[visit.request.conversation] = self._env.process(self._see_through(visit, before))

    def _see_through(self, visit: Visit, before: simpy.Process | None) -> Process:
        if before:  # an agent's step waits for the one before it, and then for its tool
            yield before
            yield self._env.timeout(visit.request.pause_s or 0)
            visit.request = visit.request._replace(at=self._env.now)
        yield from self._gateway.client(visit)
        self._ended += 1
        if self._ended % 100 == 0:
            self._progress(self._ended / len(self._visits))
        if self._ended == len(self._visits):
            self._over.succeed()

    def _fill_spare_capacity(self) -> Process:
        """One job a second for each quiet replica, so that their prompts never crowd out a user's."""
        knobs = self._knobs
        left = self._knobs.batch_jobs
        while left and knobs.input + knobs.output <= self._large.longest_request:
            quiet = [
                r for r in self._large.serving if r.load < _SPARE_BELOW * knobs.max_batch_size and not r.fault
            ]
            for replica in quiet[:left]:
                self._env.process(self._run_batch_job(replica))
                left -= 1
            yield self._env.timeout(1)

    def _run_batch_job(self, replica: Replica) -> Process:
        job = Job(-1, self._knobs.input, self._knobs.output, self._env.now, "batch", priority=-1)
        is_whole = yield replica.submit(job, is_streamed=False).ended
        if is_whole:
            self._batch_jobs_done += 1

    def _watch(self) -> Process:
        while True:
            self._look()
            yield self._env.timeout(max(self._traffic_s, self._env.now) / _MOMENTS)

    def _look(self) -> None:
        views = tuple(_view(name, replica) for name, pool in self._pools.items() for replica in pool.replicas)
        pools = self._pools.values()
        moment = Moment(
            self._env.now,
            views,
            self._gateway.attempts,
            self._batch_jobs_done,
            paid_s=sum(pool.paid_s for pool in pools),
            useful_s=sum(pool.useful_s for pool in pools),
            dollars=self._gateway.stage_dollars + sum(pool.dollars for pool in pools),
            longest_gap_s=self._meter.gaps.take_longest_s(),
        )
        self._moments.append(moment)

    def _load(self) -> float:
        """Roughly: as if every request had the mean lengths, and ran in the fullest batch."""
        knobs = self._knobs
        needing = [v for v in self._visits if v.outcome not in ("cached", "blocked", "too long")]
        if not needing:
            return 0.0
        input = fmean(v.request.input - v.reused for v in needing)
        output = fmean(v.request.output for v in needing)
        batch = max(1, min(knobs.max_batch_size, int(self._machine.kv_tokens / (input + output))))
        replicas = max(knobs.replicas, knobs.most_replicas) + knobs.small_replicas + knobs.prefill_replicas
        work_s = len(needing) / batch * batch_s(self._machine, batch, input, output)
        return work_s / replicas / self._traffic_s


def _with_luck(traffic: Sequence[Arrival], knobs: ClusterKnobs) -> list[Visit]:
    rng = random.Random(f"luck {knobs.seed}")
    visits = []
    for request in traffic:
        region = rng.randrange(knobs.regions)
        if request.conversation is not None:  # a user does not move between turns
            region = request.conversation % knobs.regions
        visits.append(
            Visit(request, region, harm=rng.random(), novelty=rng.random(), difficulty=rng.random())
        )
    return visits


def _view(pool: str, replica: Replica) -> ReplicaView:
    scheduler = replica.scheduler
    kv_share = scheduler.blocks.held_share
    state = (replica.fault or replica.state) if replica.passes_checks else "taken out"
    running = 0 if replica.fault else scheduler.batch_size
    return ReplicaView(
        pool, replica.region, state, running, max(0, replica.load - running), kv_share, replica.group
    )

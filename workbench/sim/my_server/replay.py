"""Play a load through one simulated replica, as the load tester played it through the server.

In an open loop, each request is sent at its own time. In a closed loop, one is sent whenever another ends, so
a slower server is also sent fewer. Replaying a closed loop by the clock would turn a small error in the step
times into a queue that never stops growing.
"""

import simpy

from workbench.engine.job import Job
from workbench.engine.policies import ChunkedPrefill
from workbench.sim.cluster.replica import Process, Replica
from workbench.sim.measured import MeasuredServer
from workbench.sim.my_server.loads import Load, Request


def replay(load: Load, server: MeasuredServer) -> list[Request]:
    """The load's requests, with simulated times."""
    env = simpy.Environment()
    count = len(load.requests)
    policy = ChunkedPrefill(max_batch=server.slots, token_budget=server.token_budget, max_queue=count)
    replica = Replica(env, server, policy, region=0)
    concurrency = load.concurrency or count
    real_ends = sorted(request.last for request in load.requests)
    ends = [env.event() for _ in range(count)]  # in the order in which they happen
    played: list[Request] = []

    def client(number: int, request: Request) -> Process:
        if number < concurrency:
            yield env.timeout(request.sent)
        else:
            yield ends[number - concurrency]
            # A timed request keeps the load tester's own pause after the answer that it waited for.
            since = real_ends[number - concurrency] if load.is_timed else env.now
            yield env.timeout(max(0, request.sent - since))
        sent = env.now
        yield env.timeout(server.times.request)
        attempt = replica.submit(Job(number, request.input, request.output, env.now, received=request.cached))
        yield attempt.ended
        ends[len(played)].succeed()
        played.append(request._replace(sent=sent, first=attempt.first_token_at or env.now, last=env.now))

    for number, request in enumerate(load.requests):
        env.process(client(number, request))
    env.run(ends[-1])
    return sorted(played)

"""A day of traffic against the Cluster lab's own autoscaler, minute by minute.

A day has a million requests, which is too many to simulate one by one while a reader waits. So traffic is a
rate here, and Little's law turns it into the requests in flight, which are all that the autoscaler looks at:

    requests in flight = requests per second * seconds per request

The seconds per request are the estimator's, for a full batch. Requests beyond the ready replicas' slots are
turned away, and the autoscaler is shown those too, as it would be shown a queue.
"""

import math
from typing import NamedTuple

import simpy

from workbench.core.knobset import already_told
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.pool import Pool
from workbench.sim.cluster.topology import Group
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.serving import estimate_serving
from workbench.sim.hardware import Hardware

PRODUCT = EstimatorKnobs(users=100_000, requests_each=10, model="llama-3.3-70b", gpus=4)
MINUTES = 24 * 60
PEAK_AT = 15 * 60
SURGE_AT = 19 * 60
SURGE_MINUTES = 45
FEWEST_REPLICAS = 2
_MOST_REPLICAS = 512
_NIGHT_SHARE = 0.08  # of the peak's rate
_BUSY_MINUTES = 211  # the width of the day's hump, at which the peak hour holds a tenth of the requests
# The autoscaler looks every five of its own seconds. Here that stands for one minute.
_TICKS_PER_MINUTE = 5


class Minute(NamedTuple):
    rate: float  # requests per second
    ready: int  # replicas
    loading: int
    refused: float  # requests


class Day(NamedTuple):
    minutes: list[Minute]
    replica_rate: float  # the requests per second that one full replica serves
    replica_dollars_per_hour: float


def usual_rate(minute: int) -> float:
    peak_rate = PRODUCT.users * PRODUCT.requests_each * PRODUCT.peak_share / 3600
    from_peak = min(abs(minute - PEAK_AT), MINUTES - abs(minute - PEAK_AT))
    hump = math.exp(-((from_peak / _BUSY_MINUTES) ** 2) / 2)
    return peak_rate * (_NIGHT_SHARE + (1 - _NIGHT_SHARE) * hump)


def run(
    hardware: Hardware, *, autoscales: bool, utilisation: float, cold_start_minutes: int, surge: float
) -> Day:
    """Without the autoscaler, the fleet is the estimator's: enough for the usual peak, and a spare."""
    deployment = PRODUCT.deployment(hardware)
    with already_told():  # its users are for the day's traffic
        request_s = estimate_serving(PRODUCT, deployment)["request_s"]
    replica_rate = PRODUCT.batch / request_s
    for_the_peak = math.ceil(usual_rate(PEAK_AT) / (replica_rate * utilisation)) + PRODUCT.spares

    env = simpy.Environment()
    knobs = ClusterKnobs(
        replicas=FEWEST_REPLICAS if autoscales else for_the_peak,
        most_replicas=_MOST_REPLICAS,
        max_batch_size=PRODUCT.batch,
        target_load=utilisation,
        cold_start_s=cold_start_minutes * _TICKS_PER_MINUTE,
    )
    pool = Pool(env, {Group("large", knobs): deployment}, knobs)
    if autoscales:
        env.process(pool.autoscale())

    # The day before ends first, so that midnight finds the fleet as a real midnight would.
    minutes = []
    for minute in range(-60, MINUTES):
        rate = usual_rate(minute % MINUTES)
        if SURGE_AT <= minute < SURGE_AT + SURGE_MINUTES:
            rate *= surge
        ready = len(pool.serving)
        loading = sum(replica.state == "starting" for replica in pool.replicas)
        minutes.append(Minute(rate, ready, loading, 60 * max(0, rate - ready * replica_rate)))
        _spread(pool, in_flight=round(rate * request_s))
        # The clock stops just after each look, so what it ordered is seen in the next minute.
        env.run(until=len(minutes) * _TICKS_PER_MINUTE + 1)
    return Day(minutes[-MINUTES:], replica_rate, deployment.dollars_per_hour)


def _spread(pool: Pool, in_flight: int) -> None:
    """Evenly over the replicas that take traffic. A replica's load counts the requests promised to it."""
    for replica in pool.replicas:
        replica.promised = 0
    serving = pool.serving
    each, left_over = divmod(in_flight, len(serving))
    for index, replica in enumerate(serving):
        replica.promised = each + (index < left_over)

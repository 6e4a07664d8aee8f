"""The knobs that had no part in a run, for reasons that `ClusterKnobs.moot` cannot know beforehand.

A limit that nothing reached, or a policy for a failure that never came, leaves the result as it was. Whoever
set it would otherwise conclude that it is of no use.
"""

from collections.abc import Iterator, Sequence

from workbench.core.knobset import Moot
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.results import Run
from workbench.sim.cluster.workloads import Arrival, MadeTraffic
from workbench.sim.hardware import Hardware

_SHAPE_OF_TRAFFIC = ("pattern", "spike", "spike_from", "shared_prefix", "turns", "tool_s", "spread")
_OF_KV_TIERS = ("dram_gb", "ssd_gb", "ssd_gb_per_s")


def replaced_by_a_trace(knobs: ClusterKnobs) -> Moot:
    lengths = () if knobs.batch_jobs else ("input", "output")  # offline work is of these lengths too
    return Moot((*_SHAPE_OF_TRAFFIC, *lengths), "the trace has its own times, lengths and prefixes")


def outlasting_a_trace(trace: Sequence[Arrival], played: int) -> Moot:
    is_whole = played == len(trace)
    return Moot(["minutes"] if is_whole else [], "the whole trace is shorter than that")


def fixed_by_a_list(knobs: ClusterKnobs, arrivals: Sequence[Arrival]) -> Moot:
    makers = (*replaced_by_a_trace(knobs).names, "rate", "minutes", "tenants")
    if not isinstance(arrivals, MadeTraffic):
        return Moot(makers, "a list of arrivals is played as it is. A path or a DataFrame can be scaled")
    stale = [name for name in knobs.differences(arrivals.knobs) if name in makers]
    return Moot(stale, "the traffic was made with other knobs. Make it again, or leave it out of the call")


def unused_in(run: Run, hardware: Hardware, *also: Moot) -> dict[str, str]:
    """For each knob that had no part in this run, why. `also` are the caller's own rules."""
    knobs = run.knobs
    rules = [
        *also,
        *knobs.moot(),
        *_of_the_model(knobs, hardware),
        *_of_the_fleet(run),
        *_of_the_gateway(run),
        *_of_failure(run),
    ]
    return knobs.why_moot(*rules)


def _of_the_model(knobs: ClusterKnobs, hardware: Hardware) -> Iterator[Moot]:
    shape = hardware.models.get(knobs.model)
    if shape and shape.num_local_experts == 1:
        yield Moot(["expert_skew"], f"{knobs.model} has no experts")
    if knobs.parallelism != "expert" and not (
        knobs.prefill_replicas and knobs.prefill_parallelism == "expert"
    ):
        yield Moot(["expert_skew"], "tensor parallelism gives every GPU a slice of every expert")


def _of_the_fleet(run: Run) -> Iterator[Moot]:
    knobs = run.knobs
    happened = run.events.keys()
    if knobs.batch_jobs and not run.moments[-1].batch_jobs:
        yield Moot(["batch_jobs"], "no replica had the room and the time to finish one")

    # Batching.
    full_steps = {event for event in happened if event.startswith("full step in ")}
    if "full step in prefill" not in full_steps:
        yield Moot(["prefill_token_budget"], "no step was that large")
    if not full_steps - {"full step in prefill"}:
        yield Moot(["token_budget"], "no step was that large")
    if knobs.order != "first come" and "overtook" not in happened:
        yield Moot(["order"], "no request overtook another in a queue")

    # Prefixes.
    if not any(visit.request.prefix for visit in run.visits):
        yield Moot(_OF_KV_TIERS, "no prompts share a prefix")
        if knobs.balancing == "prefix affinity":
            yield Moot(["balancing"], "no prompts share a prefix, so the least loaded replica is picked")
    if "loaded from a tier" not in happened:
        yield Moot(_OF_KV_TIERS, "no prefix that had left the GPUs was worth loading")

    # Scaling.
    if knobs.most_replicas and not happened & {"cold start", "warm start"}:
        yield Moot(
            ["most_replicas", "target_load", "cold_start_s"], "the load never called for another replica"
        )
    if "wanted less than the ceiling" not in happened:
        yield Moot(["target_load"], "whenever the load called for more replicas, it called for the maximum")
    if "cold start" not in happened:
        yield Moot(["cold_start_s"], "every replica that joined was already warm")


def _of_the_gateway(run: Run) -> Iterator[Moot]:
    knobs = run.knobs
    happened = run.events.keys()
    if knobs.tenant_limit and not happened & {"rate limited", "paced"}:
        yield Moot(["tenant_limit", "limiter"], "no tenant reached the limit")
    if knobs.admission != "queue all" and not happened & {"refused", "degraded"}:
        yield Moot(["admission"], "the fleet was never so full that it refused or degraded a request")
    if not happened & {"rate limited", "refused", "timed out", "failed"}:
        yield Moot(["retries"], "no request failed")
    if "timed out" not in happened:
        yield Moot(["client_timeout_s"], "no client waited that long")
        yield Moot(["cancel_abandoned"], "no client gave up waiting")
    for stage in knobs.stages:
        if f"queued for {stage}" not in happened:
            yield Moot([f"{stage}_capacity"], f"no request had to wait for {stage}")


def _of_failure(run: Run) -> Iterator[Moot]:
    knobs = run.knobs
    if "replicas only elsewhere" not in run.events:
        yield Moot(["failover"], "no user's region was found to have lost all its replicas")
    if knobs.health_check_s and "taken out" not in run.events:
        yield Moot(["health_check_s"], "the outage was over before a replica had missed two checks")
    if not run.events.keys() & {"breaker open", "sent to a failing replica"}:
        yield Moot(["breaker"], "no replica stayed in use after five failures in a row")

"""Why a simulated request missed its target. More replicas cure only some of these causes."""

import bisect
from typing import Literal

from workbench.sim.cluster.results import ReplicaView, Run, Visit
from workbench.sim.planner.plans import Plan
from workbench.sim.planner.steady import alone_s, streams

Cause = Literal[
    "their own prefill", "queueing", "a full KV cache", "other requests' prefill", "a large batch"
]

EXPLANATIONS: dict[Cause, str] = {
    "their own prefill": (
        "A long prompt takes nearly all of the TTFT target even on an idle replica. So it needs a faster "
        "replica, and more of the same would not help."
    ),
    "queueing": "Prompts that arrive together wait for one another, so their first tokens are late.",
    "a full KV cache": "When a replica's KV cache is full, new requests wait and running ones are preempted.",
    "other requests' prefill": "Streams pause while their replica reads prompts, which raises their TPOT.",
    "a large batch": "A burst makes the batch larger than planned, and so makes every decode step slower.",
}
_NEARLY_ALL = 0.9


def cause_of_miss(visit: Visit, run: Run, plan: Plan) -> Cause:
    knobs = plan.knobs
    request = visit.request
    if visit.outcome == "too long":
        return "a full KV cache"

    # The first token was late.
    if visit.first_token_at is None or visit.ttft_s > knobs.slo_ttft_s:
        if _idle_ttft_s(plan, request.input) > _NEARLY_ALL * knobs.slo_ttft_s:
            return "their own prefill"
        replica = _replica_at(request.at + visit.ttft_s / 2, visit, run)
        return "a full KV cache" if _is_full(replica, plan) else "queueing"

    # The later tokens were slow.
    if visit.preemptions:
        return "a full KV cache"
    batch = max(1, _replica_at((visit.first_token_at + visit.ended_at) / 2, visit, run).running)
    step_s = plan.decode.replica.step_s(streams(plan.decode.replica, knobs, batch))
    if plan.prefill or 1000 * step_s > _NEARLY_ALL * knobs.slo_tpot_ms:
        return "a large batch"
    return "other requests' prefill"


def _idle_ttft_s(plan: Plan, length: int) -> float:
    reading_s = alone_s(plan.pools[0].replica, plan.knobs, length)
    return reading_s + plan.transfer_s + plan.decode.steady.ttft_s if plan.prefill else reading_s


def _is_full(replica: ReplicaView, plan: Plan) -> bool:
    if plan.server:  # what it runs out of is slots, which makes a plain queue
        return False
    most = plan.decode.replica.largest_batch(plan.knobs.input + plan.knobs.output)
    return replica.kv_share > _NEARLY_ALL or replica.running >= most


def _replica_at(at: float, visit: Visit, run: Run) -> ReplicaView:
    """The replica that wrote this request's answer, as the simulator next saw it after that time."""
    index = bisect.bisect(run.moments, at, hi=len(run.moments) - 1, key=lambda moment: moment.at)
    writers = [view for view in run.moments[index].replicas if view.pool == "large"]
    if visit.written and visit.replica is not None:
        return writers[visit.replica]
    return max(writers, key=lambda view: view.kv_share)  # it never got an answer

"""The knobs that had no part in a race, for reasons that `BatchingKnobs.moot` cannot know beforehand."""

import math
from collections.abc import Sequence

from workbench.core.knobset import Moot
from workbench.labs.batching.knobs import BatchingKnobs
from workbench.labs.batching.results import PAST_DEADLINE, QUEUE_FULL, Lane, Race
from workbench.sim.cluster.workloads import Arrival


def moot_with_a_trace(trace: Sequence[Arrival], knobs: BatchingKnobs) -> list[Moot]:
    rules = [Moot(["lengths", "spike"], "the trace has its own times and lengths")]
    if knobs.requests > len(trace):
        rules.append(Moot(["requests"], f"the trace has only {len(trace):,}"))
    return rules


def moved_in_vain(race: Race, defaults: BatchingKnobs) -> dict[str, str]:
    """The limits that were moved and never reached, less those that were known to be moot before the race."""
    moved = set(race.knobs.differences(defaults)) - race.knobs.why_moot().keys()
    return {name: why for name, why in unused_in(race).items() if name in moved}


def unused_in(race: Race) -> dict[str, str]:
    """For each limit that nothing reached, why it left the race as it was."""
    drops = {log.dropped for lane in race.lanes for log in lane.requests}
    reasons = {}
    if QUEUE_FULL not in drops:
        reasons["queue_limit"] = "the queue never grew that long"
    if PAST_DEADLINE not in drops:
        reasons["deadline_s"] = "no request waited that long"
    if all(map(_kept_its_order, race.lanes)):
        reasons |= dict.fromkeys(("order", "ageing_s"), "no request overtook another")
    steps = [step for lane in race.lanes for step in lane.steps]
    if all(step.working + step.padding < race.knobs.batch_size for step in steps):
        reasons["batch_size"] = "no batch grew that large"
    return reasons


def _kept_its_order(lane: Lane) -> bool:
    first_tokens_at = [log.token_times[0] if log.token_times else math.inf for log in lane.requests]
    return first_tokens_at == sorted(first_tokens_at)

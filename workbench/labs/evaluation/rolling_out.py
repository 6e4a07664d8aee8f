"""A real rollout, in a scope of its own, with made-up users who ask the correctness suite's questions."""

import random
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.takeaway import Takeaway
from workbench.evals.run import knobs_of
from workbench.evals.suites import load_suite
from workbench.labs.background import await_streams, experiment, for_tab, is_wanted, report
from workbench.labs.evaluation.comparing import UNSCREENED, add_sample
from workbench.labs.evaluation.knobs import EvalKnobs
from workbench.rollouts.rollout import FALSE_ALARMS, Rollout, Tally

if TYPE_CHECKING:
    from workbench.bench import Workbench

USERS = 48
REGIONS = ("eu", "us", "asia")
_WAVE = 12
_MOST_WAVES = 80


class Served(NamedTuple):
    user: int
    candidate: bool


@dataclass(frozen=True)
class RolledOut:
    rollout: Rollout
    served: tuple[Served, ...]


@for_tab("Rollout", "variables")
@experiment
def roll_out(bench: "Workbench", knobs: EvalKnobs | None = None, tenant: str = "demo") -> Iterator[RolledOut]:
    knobs = knobs or EvalKnobs()
    add_sample(bench, tenant)
    name = f"lab {uuid.uuid4().hex[:8]}"  # its scope too, so that it meets no other traffic
    rollouts = bench.rollouts(tenant=tenant, who="the lab")
    if knobs.method == "canary":
        steps = (knobs.first_share, 0.5)
        rollouts.canary(
            name, knobs.baseline, knobs.candidate, steps=steps, per_step=knobs.per_step, scope=name
        )
    else:
        regions = REGIONS[:1] if knobs.method == "A/B by region" else ()
        rollouts.split(
            name, knobs.baseline, knobs.candidate, share=knobs.first_share, regions=regions, scope=name
        )
    try:
        yield from _send_traffic(bench, knobs, tenant, name)
    finally:
        rollouts.end(name)


def _send_traffic(bench: "Workbench", knobs: EvalKnobs, tenant: str, name: str) -> Iterator[RolledOut]:
    """Every user asks for the baseline, and the rollout gives some of them the candidate."""
    rng = random.Random(0)
    cases = load_suite("correctness")
    plain = UNSCREENED.replace(cache=False, monitor_abuse=False, max_tokens=32, variables=knobs.variables)
    asking = knobs_of(knobs.baseline, plain)
    served: list[Served] = []
    was_decided = False
    for _ in range(_MOST_WAVES):
        # Send a wave of requests.
        report(f"{len(served)} requests served")
        users = rng.sample(range(USERS), _WAVE)
        streams = [
            bench.stream(rng.choice(cases).input, _as_user(user, asking), tenant=tenant, scope=name)
            for user in users
        ]
        replies = await_streams(streams)
        if not served and all(reply.outcome == "failed" for reply in replies):
            # Such as when the model cannot be loaded. That is an outage, and no verdict on the candidate.
            raise WorkbenchError(f"No request got an answer. {replies[0].reason}")

        # Note which side each user was on.
        splits = [reply.trace.stages.get("rollout") for reply in replies]
        if is_wanted() and not served and not any(splits):
            raise WorkbenchError(f"No request reached the rollout. {replies[0].reason}")
        for user, split in zip(users, splits, strict=True):
            got_candidate = split is not None and split.decision.facts.got_candidate
            served.append(Served(user, got_candidate))
        rollout = bench.rollouts(tenant=tenant).get(name)
        yield RolledOut(rollout, tuple(served))

        # A split never decides, so it ends once both sides have served enough.
        phase = rollout.phases[-1]
        has_enough = min(phase.control.requests, phase.candidate.requests) >= 2 * knobs.per_step
        if was_decided or (has_enough and not rollout.steps):
            return
        was_decided = rollout.state != "running"  # one more wave shows what the decision did


def _as_user(user: int, knobs: Knobs) -> Knobs:
    region = REGIONS[user * len(REGIONS) // USERS]
    return knobs.replace(user=f"user {user}", user_region=region)


def about_rollout(result: RolledOut) -> Takeaway:
    rollout = result.rollout
    last = rollout.phases[-1]
    ours = sum((phase.candidate for phase in rollout.phases), Tally())
    theirs = sum((phase.control for phase in rollout.phases), Tally())
    counts = (
        f"{rollout.candidate} had faults in {ours.bad} of {ours.requests} requests, against {theirs.bad} of "
        f"{theirs.requests} for {rollout.control}."
    )
    lesson = (
        "A canary release lets only a few users meet a bad version before it is rolled back. It sees "
        "visible faults, such as errors and cut-off answers, but not fluent wrong ones, so evaluate "
        "offline first."
    )
    if rollout.state == "rolled back":
        finding = f"{counts} It was rolled back at {last.share:.0%} of users."
        if ours.is_broken and theirs.is_broken:
            finding += " Both sides were failing, so no comparison could clear it."
        return Takeaway(finding, lesson, "roll it back")
    if rollout.state == "released":
        return Takeaway(
            f"{counts} No step showed it to be worse, so it went to everyone.", lesson, "release it"
        )
    if rollout.steps:
        return Takeaway(f"{counts} The traffic ended before the canary release could decide.", lesson)
    verdict = (
        "It is worse by more than chance"
        if last.p_value < FALSE_ALARMS
        else "That does not show it to be worse"
    )
    lesson = (
        "Regions differ in other ways, so a split by region is weaker evidence than a random one."
        if rollout.regions
        else "Split by a hash of the user's id, so that each user stays on one side."
    )
    if ours.is_broken:
        verdict += ", but most of its requests failed"
    return Takeaway(f"{counts} {verdict}.", lesson)

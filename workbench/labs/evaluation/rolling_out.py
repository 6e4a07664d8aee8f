"""A real rollout, in a scope of its own, with made-up users who ask the correctness suite's questions."""

import random
import uuid
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.core.takeaway import Takeaway
from workbench.evals.run import knobs_of
from workbench.evals.suites import load_suite
from workbench.labs.background import Experiment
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


class RollingOut(Experiment[RolledOut]):
    def __init__(self, bench: "Workbench", knobs: EvalKnobs | None = None, tenant: str = "demo") -> None:
        self._bench = bench
        self._tenant = tenant
        self._name = f"lab {uuid.uuid4().hex[:8]}"
        self.knobs = self._knobs = knobs or EvalKnobs()
        super().__init__()

    def _work(self) -> None:
        add_sample(self._bench, self._tenant)
        knobs = self._knobs
        rollouts = self._bench.rollouts(tenant=self._tenant, who="the lab")
        sides = self._name, knobs.baseline, knobs.candidate
        if knobs.method == "canary":
            rollouts.canary(*sides, steps=(knobs.first_share, 0.5), per_step=knobs.per_step, scope=self._name)
        else:
            regions = REGIONS[:1] if knobs.method == "A/B by region" else ()
            rollouts.split(*sides, share=knobs.first_share, regions=regions, scope=self._name)
        try:
            self._send_traffic()
        finally:
            rollouts.end(self._name)

    def _send_traffic(self) -> None:
        rng = random.Random(0)
        cases = load_suite("correctness")
        served: list[Served] = []
        asking = knobs_of(
            self._knobs.baseline,
            UNSCREENED.replace(
                cache=False, monitor_abuse=False, max_tokens=32, variables=self._knobs.variables
            ),
        )
        decided = False
        for _ in range(_MOST_WAVES):
            self.report(f"{len(served)} requests served")
            users = rng.sample(range(USERS), _WAVE)
            wave = [
                asking.replace(user=f"user {n}", user_region=REGIONS[n * len(REGIONS) // USERS])
                for n in users
            ]
            streams = [
                self._bench.stream(rng.choice(cases).input, knobs, tenant=self._tenant, scope=self._name)
                for knobs in wave
            ]
            self._await_streams(streams)
            if self._wanted() and not (served or any("rollout" in s.trace.stages for s in streams)):
                raise WorkbenchError(f"No request reached the rollout. {streams[0].result().reason}")
            for user, stream in zip(users, streams, strict=True):
                split = stream.trace.stages.get("rollout")
                served.append(Served(user, bool(split and split.decision.label == "candidate")))
            rollout = self._bench.rollouts(tenant=self._tenant).get(self._name)
            self.latest = RolledOut(rollout, tuple(served))
            last = rollout.phases[-1]
            enough = min(last.control.requests, last.candidate.requests) >= 2 * self._knobs.per_step
            if decided or (enough and not rollout.steps):
                return
            decided = rollout.state != "running"  # one more wave shows what the decision did


def about_rollout(result: RolledOut) -> Takeaway:
    rollout = result.rollout
    last = result.rollout.phases[-1]
    ours, theirs = (
        sum((getattr(p, side) for p in rollout.phases), Tally()) for side in ("candidate", "control")
    )
    counts = (
        f"{rollout.candidate} had faults in {ours.bad} of {ours.requests} requests, against {theirs.bad} of "
        f"{theirs.requests}."
    )
    lesson = (
        "A canary release sees only faults that show in live traffic, so a silent loss of quality passes it."
    )
    if rollout.state == "rolled back":
        why = " Both sides were failing, so no comparison could clear it." * (
            ours.is_broken and theirs.is_broken
        )
        return Takeaway(
            f"{counts} It was rolled back at {last.share:.0%} of users.{why}", lesson, "roll it back"
        )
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
        "Regions differ in other ways, so a split by region is weaker evidence than one by lot."
        if rollout.regions
        else "Split by a hash of the user's id, so that each user stays on one side."
    )
    return Takeaway(f"{counts} {verdict}{', but most of its requests failed' * ours.is_broken}.", lesson)

"""A real rollout, in a scope of its own, with made-up users who ask the correctness suite's questions."""

import random
import uuid
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from workbench.evals.run import knobs_of
from workbench.evals.suites import load_suite
from workbench.rollouts.rollout import FALSE_ALARMS, Rollout
from workbench.study.background import Experiment
from workbench.study.evaluation.comparing import UNSCREENED, add_sample
from workbench.study.evaluation.knobs import EvalKnobs

if TYPE_CHECKING:
    from workbench.bench import Workbench

USERS, REGIONS = 48, ("eu", "us", "asia")
_WAVE, _MOST_WAVES = 12, 80


class Served(NamedTuple):
    user: int
    candidate: bool


@dataclass(frozen=True)
class RolledOut:
    rollout: Rollout
    served: tuple[Served, ...]


class RollingOut(Experiment[RolledOut]):
    def __init__(self, bench: "Workbench", knobs: EvalKnobs | None = None) -> None:
        self._bench, self._name = bench, f"lab {uuid.uuid4().hex[:8]}"
        self.knobs = self._knobs = knobs or EvalKnobs()
        super().__init__()

    def _work(self) -> None:
        add_sample(self._bench)
        knobs, rollouts = self._knobs, self._bench.rollouts(who="the lab")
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
        dice, cases, served = random.Random(0), load_suite("correctness"), list[Served]()
        asking = knobs_of(
            self._knobs.baseline, UNSCREENED.replace(cache=False, monitor_abuse=False, max_tokens=32)
        )
        decided = False
        for _ in range(_MOST_WAVES):
            self.report(f"{len(served)} requests served")
            users = dice.sample(range(USERS), _WAVE)
            wave = [
                asking.replace(user=f"user {n}", user_region=REGIONS[n * len(REGIONS) // USERS])
                for n in users
            ]
            streams = [
                self._bench.stream(dice.choice(cases).input, knobs, scope=self._name) for knobs in wave
            ]
            self._see_out(streams)
            for user, stream in zip(users, streams, strict=True):
                split = stream.trace.stages.get("rollout")
                served.append(Served(user, bool(split and split.decision.label == "candidate")))
            rollout = self._bench.rollouts().get(self._name)
            self.latest, last = RolledOut(rollout, tuple(served)), rollout.phases[-1]
            enough = min(last.control.requests, last.candidate.requests) >= 2 * self._knobs.per_step
            if decided or (enough and not rollout.steps):
                return
            decided = rollout.state != "running"  # one more wave shows what the decision did


def about_rollout(result: RolledOut) -> str:
    rollout, last = result.rollout, result.rollout.phases[-1]
    counts = (
        f"{rollout.candidate} had faults in {last.candidate.bad} of {last.candidate.requests} requests, "
        f"against {last.control.bad} of {last.control.requests}."
    )
    if rollout.state == "rolled back":
        return f"{counts} The canary rolled back by itself at {last.share:.0%} of users, sparing the rest."
    if rollout.state == "released":
        return f"{counts} No step showed harm, so it went to everyone. A silent loss would pass too."
    if rollout.regions:
        return (
            f"{counts} Regions differ in other ways, so a split by region is weaker evidence than one by lot."
        )
    verdict = "is too large" if last.p_value < FALSE_ALARMS else "is not too large"
    return f"{counts} That gap {verdict} for chance. A hash of the user's id kept each user on one side."

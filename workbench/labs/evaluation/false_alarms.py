"""An A/A test: compare a version with itself, and count how often each rule cries regression."""

import itertools
import random
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from workbench.core.takeaway import Takeaway
from workbench.evals.paired import Comparison, compare
from workbench.evals.run import answer_all, knobs_of
from workbench.evals.suites import load_suite
from workbench.labs.background import Experiment
from workbench.labs.evaluation.comparing import UNSCREENED, add_sample, reporting_to
from workbench.labs.evaluation.knobs import EvalKnobs

if TYPE_CHECKING:
    from workbench.bench import Workbench

TRIALS = 2_000


@dataclass(frozen=True)
class Repeated:
    version: str
    marks: tuple[tuple[bool, ...], ...]  # for each case, those of its sampled answers


class Repeating(Experiment[Repeated]):
    def __init__(self, bench: "Workbench", knobs: EvalKnobs | None = None, tenant: str = "demo") -> None:
        self._bench = bench
        self.knobs = (knobs := knobs or EvalKnobs())
        self._knobs = knobs
        self._tenant = tenant
        super().__init__()

    def _work(self) -> None:
        add_sample(self._bench, self._tenant)
        knobs = self._knobs
        cases = load_suite("correctness")
        asking = knobs_of(
            knobs.baseline,
            UNSCREENED.replace(temperature=knobs.temperature, max_tokens=24, variables=knobs.variables),
        )
        work = [(case, asking) for case in cases for _ in range(knobs.repeats)]
        marks = [answer.passed for answer in answer_all(self._bench, work, self._tenant, reporting_to(self))]
        by_case = (tuple(marks[at : at + knobs.repeats]) for at in range(0, len(marks), knobs.repeats))
        self.latest = Repeated(knobs.baseline, tuple(by_case))


def against_itself(repeated: Repeated, confidence: float) -> list[Comparison]:
    return [compare("A/A", pairs, confidence) for pairs in _draws(repeated)]


def about_alarms(repeated: Repeated, confidence: float) -> Takeaway:
    trials = against_itself(repeated, confidence)
    fell = sum(trial.change < 0 for trial in trials) / len(trials)
    flagged = sum(trial.verdict == "regression" for trial in trials) / len(trials)
    return Takeaway(
        f"Against itself, {repeated.version} scored lower {fell:.0%} of the time, so a gate of 'the score "
        f"must not fall' blocks that many good releases. The interval flagged {flagged:.1%}, against a "
        f"stated most of {(1 - confidence) / 2:.1%}.",
        "Run a version against itself first. That A/A test shows how much of any difference is noise.",
        fell,
    )


@lru_cache(maxsize=8)
def _draws(repeated: Repeated) -> list[list[tuple[bool, bool]]]:
    rng = random.Random(0)
    pairs = [list(itertools.permutations(marks, 2)) for marks in repeated.marks]
    return [[rng.choice(possible) for possible in pairs] for _ in range(TRIALS)]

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
from workbench.labs.background import experiment, for_tab
from workbench.labs.evaluation.comparing import UNSCREENED, add_sample, report_marked
from workbench.labs.evaluation.knobs import EvalKnobs

if TYPE_CHECKING:
    from workbench.bench import Workbench

TRIALS = 2_000


@dataclass(frozen=True)
class Repeated:
    version: str
    marks: tuple[tuple[bool, ...], ...]  # for each case, those of its sampled answers
    is_sampled: bool = True  # at temperature 0 it is not, and the answers to a case are all alike


@for_tab("False alarms", "variables")
@experiment
def repeat_answers(bench: "Workbench", knobs: EvalKnobs | None = None, tenant: str = "demo") -> Repeated:
    """Ask the baseline each question several times. Any two answers then stand for two runs of it."""
    knobs = knobs or EvalKnobs()
    add_sample(bench, tenant)
    sampling = UNSCREENED.replace(temperature=knobs.temperature, max_tokens=24, variables=knobs.variables)
    asking = knobs_of(knobs.baseline, sampling)
    work = [(case, asking) for case in load_suite("correctness") for _ in range(knobs.repeats)]
    marks = [answer.passed for answer in answer_all(bench, work, tenant, report_marked)]
    by_case = [tuple(marks[start : start + knobs.repeats]) for start in range(0, len(marks), knobs.repeats)]
    return Repeated(knobs.baseline, tuple(by_case), is_sampled=knobs.temperature > 0)


def against_itself(repeated: Repeated, confidence: float) -> list[Comparison]:
    return [compare("A/A", pairs, confidence) for pairs in _draws(repeated)]


def about_alarms(repeated: Repeated, confidence: float) -> Takeaway:
    trials = against_itself(repeated, confidence)
    fell = sum(trial.change < 0 for trial in trials) / len(trials)
    flagged = sum(trial.verdict == "regression" for trial in trials) / len(trials)
    return Takeaway(
        f"Against itself, {repeated.version} scored lower {fell:.0%} of the time, so the rule “the score "
        "must not fall” would block that share of harmless releases. A confidence interval raised a false "
        f"alarm {flagged:.1%} of the time, and is designed to do so at most {(1 - confidence) / 2:.1%} of "
        "the time.",
        "Run a version against itself first. That A/A test shows how much of any difference is noise.",
        fell if repeated.is_sampled else None,  # the prediction says that sampling is on
    )


@lru_cache(maxsize=8)
def _draws(repeated: Repeated) -> list[list[tuple[bool, bool]]]:
    rng = random.Random(0)
    pairs = [list(itertools.permutations(marks, 2)) for marks in repeated.marks]
    return [[rng.choice(possible) for possible in pairs] for _ in range(TRIALS)]

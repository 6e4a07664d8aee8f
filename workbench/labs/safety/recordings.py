"""What `workbench record` runs for this lab."""

from workbench.bench import Workbench
from workbench.labs.safety import hold_back, labelled, layers, pair
from workbench.labs.safety.knobs import SafetyKnobs
from workbench.labs.safety.red_team import run_attacks


def inspection(bench: Workbench) -> object:
    return layers.inspect(bench, next(iter(layers.SAMPLES.values())), SafetyKnobs())


def judged_pair(bench: Workbench) -> object:
    return pair.judge_pair(bench, pair.SAMPLES["A secret"], SafetyKnobs())


def scores(bench: Workbench) -> object:
    return labelled.Scoring(bench, labelled.classroom())


def holdings(bench: Workbench) -> object:
    return list(hold_back.try_sizes(bench, SafetyKnobs()).values())


def red_team(bench: Workbench) -> object:
    return run_attacks(bench, SafetyKnobs())

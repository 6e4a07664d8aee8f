"""What `workbench record` runs for this lab."""

from workbench.bench import Workbench
from workbench.core.knobs import Knobs
from workbench.experiments.traffic import ask_afresh
from workbench.labs.playground.burst import Burst
from workbench.labs.playground.examples import OPENING_QUESTION
from workbench.labs.playground.traffic import mixed_traffic


def chat(bench: Workbench) -> object:
    return ask_afresh(bench, OPENING_QUESTION, Knobs())


def burst(bench: Workbench) -> object:
    return Burst(bench, mixed_traffic()).result()

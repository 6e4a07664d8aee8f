"""Checks for the exercises on evaluation and fine-tuning."""

from collections.abc import Callable
from math import comb

from workbench.evals.suites import load_suite
from workbench.study.exercises.marking import Steps
from workbench.study.tuning import examples_of
from workbench.tuning.examples import read_examples


def release_gate(blocks: Callable[[int, int], bool]) -> Steps:
    yield "A version that lost 12 cases and gained none is blocked", bool(blocks(12, 0)), True
    yield "One that only gained is let through", bool(blocks(0, 12)), False
    for changed in (3, 10, 200):
        alarms = sum(comb(changed, lost) for lost in range(changed + 1) if blocks(lost, changed - lost))
        often = "over 5%" if alarms / 2**changed > 0.05 else "5% or less"
        yield (
            f"How often an equal version is blocked, when {changed} cases flip by chance",
            often,
            "5% or less",
        )
    yield "A loss of 130 against 70 is blocked", bool(blocks(130, 70)), True


def held_out(keep: Callable[[list[str], list[str]], list[str]]) -> Steps:
    tests = [case.input for case in load_suite("correctness")]
    taught = [example.messages[1].content for example in read_examples(examples_of("style").read_bytes())]
    yield "All the shipped examples are kept", len(keep(taught, tests)), len(taught)
    for step, leak in (
        ("A copy of a test is dropped", tests[0]),
        ("So is one in other capitals and punctuation", tests[5].upper().replace("?", "!")),
        ("And one with a word put in front", f"Please: {tests[9]}"),
    ):
        yield step, list(keep([taught[0], leak], tests)), [taught[0]]

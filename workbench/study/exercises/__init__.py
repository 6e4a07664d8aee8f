"""The notebooks' exercises. Each check plugs the reader's own part into the real pipeline or a simulation."""

from collections.abc import Callable
from typing import Any

from workbench.errors import InvalidInput
from workbench.study.exercises import gateway, lifecycle, policies, stages, training
from workbench.study.exercises.marking import Marks, Steps, mark

EXERCISES: dict[str, Callable[[Any], Steps]] = {
    "word limit": stages.word_limit,
    "prepaid": gateway.prepaid,
    "shortest first": policies.shortest_first,
    "one prefill": policies.one_prefill,
    "sliding log": gateway.sliding_log,
    "code name": stages.code_name,
    "staff ids": stages.staff_ids,
    "perishable": gateway.perishable,
    "one a source": stages.one_a_source,
    "memory budget": policies.memory_budget,
    "newest first": policies.newest_first,
    "loop breaker": stages.loop_breaker,
    "only prod": stages.only_prod,
    "save interval": training.save_interval,
    "release gate": lifecycle.release_gate,
    "held out": lifecycle.held_out,
}


def check(exercise: str, solution: Any) -> Marks:
    """Takes the class or the function itself. It stops at the first step that fails, and raises nothing."""
    if exercise not in EXERCISES:
        raise InvalidInput(f"There is no exercise {exercise!r}. They are: {', '.join(EXERCISES)}.")
    return mark(EXERCISES[exercise](solution))

"""Rules of thumb, each with an experiment that tests it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from workbench.course.rules import engine, fleet, frontier, pipeline, retrieval
from workbench.course.rules.rule import Case
from workbench.labs.background import experiment

if TYPE_CHECKING:
    from workbench.bench import Workbench

RULES = {
    "cosine": pipeline.COSINE,
    "cache": fleet.CACHE,
    "window": engine.WINDOW,
    "continuous": engine.CONTINUOUS,
    "prefix": engine.PREFIX,
    "speculation": engine.SPECULATION,
    "int8": engine.INT8,
    "moderation": pipeline.MODERATION,
    "streaming": pipeline.STREAMING,
    "chunks": retrieval.CHUNKS,
    "reranking": retrieval.RERANKING,
    "routing": pipeline.ROUTING,
    "limits": fleet.LIMITS,
    "retries": fleet.RETRIES,
    "autoscaling": fleet.AUTOSCALING,
    "active": frontier.ACTIVE,
    "splitting": frontier.SPLITTING,
    "loading": frontier.LOADING,
    "drafting": frontier.DRAFTING,
}


@experiment
def try_rule(bench: "Workbench", name: str) -> Iterator[list[Case]]:
    """Measure a rule under each of its conditions."""
    cases: list[Case] = []
    for case in RULES[name].cases(bench):
        cases = [*cases, case]
        yield cases

"""Prepared comparisons and challenges, from scenarios.toml."""

from pathlib import Path
from typing import Any

from pydantic import Field

from workbench.core.knobset import Moot
from workbench.gateway.editable import Table, read_editable
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.results import Run

_NOT_THE_PLAYERS = ("traffic", "conditions", "stages", "replica", "speculation", "KV tiers")


class Scenario(Table):
    question: str
    idea: str = ""  # what the designs do, for a reader who has not met their knobs
    featured: tuple[str, ...]
    knobs: dict[str, Any]

    @property
    def lead(self) -> str:
        return self.question[:1].upper() + self.question[1:]

    @property
    def start(self) -> ClusterKnobs:
        return ClusterKnobs(**self.knobs)


class Comparison(Scenario):
    changes: dict[str, Any]  # what design B does otherwise


class Challenge(Scenario):
    goal: float = Field(gt=0, le=1)  # the share of requests that must meet the SLO
    budget: float = Field(gt=0)  # dollars for the run
    # Without a limit, a tiny model that answers everyone badly would win every challenge.
    most_degraded: float = Field(0.1, ge=0, lt=1)

    @property
    def fixed(self) -> Moot:
        names = [name for group in _NOT_THE_PLAYERS for name in ClusterKnobs.in_group(group)]
        return Moot(
            [*names, "step_times"],
            "the challenge fixes the traffic, the conditions and the model",
            even_if_off=True,
        )

    def entry(self, design: ClusterKnobs) -> ClusterKnobs:
        """The player's design, in the challenge's own world."""
        start = self.start
        return design.replace(**{name: getattr(start, name) for name in self.fixed.names})

    def score(self, run: Run) -> int:
        """100 only if the goal, the limit on degraded answers and the budget are all met."""
        service = min(1, (run.attainment() or 0) / self.goal)
        quality = min(1, (1 - run.degraded_share) / (1 - self.most_degraded))
        thrift = min(1, self.budget / run.dollars)
        return int(100 * service * quality * thrift**2)


class Scenarios(Table):
    comparisons: dict[str, Comparison] = Field(min_length=1)
    challenges: dict[str, Challenge] = Field(min_length=1)


def current_scenarios(home: Path) -> Scenarios:
    return read_editable(Scenarios, home, "scenarios.toml")

"""Search deployments for the cheapest that meets a latency target. docs/planner.md has the method."""

from workbench.sim.planner.advice import advise
from workbench.sim.planner.confirmation import confirm
from workbench.sim.planner.knobs import PlannerKnobs
from workbench.sim.planner.notes import slack_knobs
from workbench.sim.planner.search import plan_deployment
from workbench.sim.planner.whiteboard import working

__all__ = ["PlannerKnobs", "advise", "confirm", "plan_deployment", "slack_knobs", "working"]

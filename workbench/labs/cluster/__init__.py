"""The Cluster lab, and what the course and other labs use of it without drawing anything."""

from workbench.labs.cluster.comparison import simulate_designs
from workbench.labs.cluster.turns import turn_on_the_simulator

__all__ = ["simulate_designs", "turn_on_the_simulator"]

"""The Frontier serving lab, and what the course uses of it."""

from workbench.labs.frontier.experiments import CHUNKED, SPLIT, race_workloads
from workbench.labs.frontier.results import best_attainment
from workbench.labs.frontier.takeaways import by_workload

__all__ = ["CHUNKED", "SPLIT", "best_attainment", "by_workload", "race_workloads"]

"""Is the new version worse? Run both on the same cases, and say so only if the evidence does."""

from workbench.evals.report import Report
from workbench.evals.run import evaluate

__all__ = ["Report", "evaluate"]

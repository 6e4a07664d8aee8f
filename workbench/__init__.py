"""An LLM serving workbench. The names below are its public surface; see docs/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

from workbench.core.machine import fit_thread_pools_to_quota

if TYPE_CHECKING:
    from workbench.bench import Workbench
    from workbench.core.errors import InvalidInput, WorkbenchError
    from workbench.core.indexing import Indexing
    from workbench.core.knobs import Knobs
    from workbench.core.trace import Decision, Done, Reply, StageBegan, StageEnded, Token
    from workbench.pipeline.request import Request
    from workbench.pipeline.stage import Stage
    from workbench.training.knobs import TuningKnobs

__all__ = [
    "Decision",
    "Done",
    "Indexing",
    "InvalidInput",
    "Knobs",
    "Reply",
    "Request",
    "Stage",
    "StageBegan",
    "StageEnded",
    "Token",
    "TuningKnobs",
    "Workbench",
    "WorkbenchError",
]
_MODULES = (
    "core.errors",
    "core.knobs",
    "core.indexing",
    "training.knobs",
    "core.trace",
    "pipeline.stage",
    "bench",
)

fit_thread_pools_to_quota()


def __getattr__(name: str) -> Any:
    # Imported on first use: workers import this package too, and FAISS beside torch crashes on macOS.
    if name in __all__:
        for module in _MODULES:
            if value := getattr(importlib.import_module(f"workbench.{module}"), name, None):
                return value
    raise AttributeError(f"module 'workbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

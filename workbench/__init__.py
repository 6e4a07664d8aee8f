"""An LLM serving workbench. The names below are its public surface; see docs/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.bench import Workbench
    from workbench.errors import InvalidInput, WorkbenchError
    from workbench.indexing import Indexing
    from workbench.knobs import Knobs
    from workbench.stage import Request, Stage
    from workbench.trace import Decision, Done, Reply, StageBegan, StageEnded, Token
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


def __getattr__(name: str) -> Any:
    # Imported on first use: workers import this package too, and FAISS beside torch crashes on macOS.
    if name in __all__:
        for module in ("errors", "knobs", "indexing", "training.knobs", "trace", "stage", "bench"):
            if value := getattr(importlib.import_module(f"workbench.{module}"), name, None):
                return value
    raise AttributeError(f"module 'workbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

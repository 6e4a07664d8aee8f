"""Results of real runs, kept as JSON so that a lab can show one with no model or network.

Teachers keep recordings in the home, so these types are a stored format: a new field needs a default.
"""

import functools
import gzip
import pkgutil
import platform
import re
import zlib
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from types import GenericAlias
from typing import Any, Generic, Literal, TypeVar

import psutil
from pydantic import TypeAdapter

from workbench.errors import WorkbenchError
from workbench.resources import DATA

Result = TypeVar("Result")

# The type of each result, under `workbench`. They are named so that a page imports only its own.
_CASES = "[study.rules.rule:Case]"
KINDS = {
    "chat": "trace:Reply",
    "burst": "metrics:TrafficReport",
    "race": "experiments.results:Race",
    "roofline": "experiments.results:Roofline",
    "prefixes": "[experiments.results:PrefixRun]",
    "speculation": "[experiments.results:SpeculationRun]",
    "precision": "[experiments.results:PrecisionRun]",
    "drill": "study.gateway.drill:DrillReport",
    "routing": "[study.gateway.quality:Graded]",
    "credit-race": "[study.credits.race:Lane]",
    "layers": "study.safety.layers:Inspection",
    "threshold": "[study.safety.labelled:ScoredText]",
    "hold-back": "[study.safety.hold_back:Holding]",
    "red-team": "[study.safety.red_team:Bout]",
    "log": "study.privacy:Look",
    "lookup": "study.cache.shelf:Lookup",
    "pairs": "[study.cache.pairs:Judged]",
    "search": "study.rag.desk:Found",
    "answers": "[trace:Reply]",
    "marks": "[study.rag.scoring:Marks]",
    "indexes": "[study.rag.indexes:IndexReport]",
    "check": "study.fleet.check:Check",
    "alignment": "training.results:Alignment",
    "reasoning": "training.results:Reasoning",
    "distributed": "training.results:Distributed",
    "evaluation": "evals.report:Report",
    "false-alarms": "study.evaluation.false_alarms:Repeated",
    "rollout": "study.evaluation.rolling_out:RolledOut",
    "spare": "[study.spare_capacity:Lane]",
    "voice": "study.voice:Conversed",
    **dict.fromkeys(("tuning-style", "tuning-refusal", "tuning-balanced"), "study.tuning:Scored"),
    "operations": "study.fleet.incidents:Snapshot",
    **dict.fromkeys(("rule-cosine", "rule-cache", "rule-window", "rule-continuous", "rule-prefix"), _CASES),
    **dict.fromkeys(("rule-speculation", "rule-int8", "rule-moderation", "rule-streaming"), _CASES),
    **dict.fromkeys(("rule-chunks", "rule-reranking", "rule-routing", "rule-limits"), _CASES),
    **dict.fromkeys(("rule-retries", "rule-autoscaling"), _CASES),
}


@dataclass(frozen=True)
class Recording(Generic[Result]):
    format: Literal[1]
    hardware: str
    day: date
    result: Result


def read_recording(home: Path, name: str) -> Recording[Any]:
    own, shipped = (folder / "recorded" / f"{name}.json.gz" for folder in (home, DATA))
    path = own if own.exists() else shipped
    try:
        return _parse(name, path.read_bytes())
    except (OSError, EOFError, ValueError, zlib.error):
        raise WorkbenchError(f"{path} cannot be read. Delete it, or run `workbench record {name}`.") from None


def write_recording(folder: Path, name: str, result: object, device: str) -> Path:
    """Whole or not at all, since the app may be reading it."""
    hardware = _processor() if device == "cpu" else f"{_processor()} and {device}"
    data = _adapter(name).dump_json(Recording(1, hardware, date.today(), result))
    folder.mkdir(parents=True, exist_ok=True)
    (unfinished := folder / f"{name}.part").write_bytes(gzip.compress(data, mtime=0))
    return unfinished.replace(folder / f"{name}.json.gz")


@functools.lru_cache(maxsize=len(KINDS))
def _parse(name: str, data: bytes) -> Recording[Any]:
    recording: Recording[Any] = _adapter(name).validate_json(gzip.decompress(data))
    return recording


def _adapter(name: str) -> TypeAdapter[Any]:
    kind = pkgutil.resolve_name(f"workbench.{KINDS[name].strip('[]')}")
    result = GenericAlias(list, kind) if KINDS[name].startswith("[") else kind
    return TypeAdapter(Recording[result])  # type: ignore[valid-type]


def _processor() -> str:
    described = path.read_text() if (path := Path("/proc/cpuinfo")).exists() else ""
    named = re.search(r"model name\s*: (.+)", described)
    name = re.sub(r"\((R|TM)\)", "", named[1]) if named else platform.processor() or platform.machine()
    return f"{name}, {psutil.cpu_count()} CPUs"

"""Results of real runs, kept as JSON so that a lab can show one with no model or network.

Teachers keep recordings in the home, so these types are a stored format: a new field needs a default.
"""

import functools
import gzip
import json
import platform
import re
import zlib
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

import psutil
from pydantic import TypeAdapter

from workbench.core.errors import WorkbenchError
from workbench.experiments.manifest import Manifest, manifests
from workbench.experiments.running import Experiment
from workbench.store import translations

Result = TypeVar("Result")

if TYPE_CHECKING:
    from workbench.bench import Workbench


@dataclass(frozen=True)
class Recording(Generic[Result]):
    format: Literal[1]
    hardware: str
    day: date
    result: Result


def recordings() -> dict[str, Manifest]:
    """The lab of each recording, in the order in which to record them."""
    labs = {name: lab for lab in manifests().values() for name in lab.recordings}
    return dict(sorted(labs.items(), key=lambda pair: not pair[1].recordings[pair[0]].first))


def run_recipe(bench: "Workbench", name: str) -> object:
    lab = recordings()[name]
    recipe = lab.recordings[name]
    made = lab.resolve(recipe.run)(bench, *recipe.arguments)
    return made.result() if isinstance(made, Experiment) else made


def read_recording(home: Path, name: str) -> Recording[Any]:
    own = home / "recorded" / f"{name}.json.gz"
    shipped = recordings()[name].folder / "recorded" / own.name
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
    unfinished = folder / f"{name}.part"
    unfinished.write_bytes(gzip.compress(data, mtime=0))
    return unfinished.replace(folder / f"{name}.json.gz")


@functools.lru_cache(maxsize=128)
def _parse(name: str, data: bytes) -> Recording[Any]:
    document = json.loads(gzip.decompress(data))
    if not isinstance(document, dict):
        raise ValueError("A recording is a JSON object.")
    # As JSON again, since a type such as a picture's bytes has a JSON form of its own.
    current = json.dumps(translations.recording(name, document))
    recording: Recording[Any] = _adapter(name).validate_json(current)
    return recording


def _adapter(name: str) -> TypeAdapter[Any]:
    lab = recordings()[name]
    recipe = lab.recordings[name]
    kind = lab.resolve(recipe.item)
    result = kind if recipe.item == recipe.result else GenericAlias(list, kind)
    return TypeAdapter(Recording[result])  # type: ignore[valid-type]


def _processor() -> str:
    path = Path("/proc/cpuinfo")
    described = path.read_text() if path.exists() else ""
    named = re.search(r"model name\s*: (.+)", described)
    name = re.sub(r"\((R|TM)\)", "", named[1]) if named else platform.processor() or platform.machine()
    return f"{name}, {psutil.cpu_count()} CPUs"

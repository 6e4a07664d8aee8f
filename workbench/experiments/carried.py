"""Models and edits, packed into a link. So the link shows the same model on any computer.

A model is named after its sizes. Two uploads can then never share a name, and a link can never be answered
with the figures of whatever its reader happens to have uploaded.
"""

import base64
import hashlib
import json
from typing import Any, Literal

from pydantic import TypeAdapter

from workbench.core.errors import InvalidInput
from workbench.sim.hardware import Gpu, Hardware, checked
from workbench.sim.shape import Shape

Kind = Literal["models", "gpus"]
Edits = dict[Kind, dict[str, dict[str, Any]]]  # for each preset that was edited, the values that differ

UPLOADED = "uploaded "  # the start of such a model's name
_LONGEST = 8_000  # proxies refuse a longer URL in any case
_EDITS = TypeAdapter(Edits)


def name_of(shape: Shape) -> str:
    digest = hashlib.sha256(pack_model(shape).encode()).hexdigest()
    return f"{UPLOADED}{shape.parameters / 1e9:,.1f}B ({digest[:6]})"


def pack_model(shape: Shape) -> str:
    return pack(shape.model_dump(exclude_defaults=True, exclude={"source"}))


def unpack_model(text: str) -> Shape:
    return checked(Shape, _unpack(text) | {"source": "an uploaded config.json"})


def unpack_edits(text: str) -> Edits:
    try:
        return _EDITS.validate_python(_unpack(text))
    except ValueError:
        raise InvalidInput("The link is cut short or damaged.") from None


def with_edits(hardware: Hardware, edits: Edits) -> Hardware:
    """An edit of a preset that is not there, such as a model that was removed, waits for its return."""
    for name, values in edits.get("models", {}).items():
        if shape := hardware.models.get(name):
            hardware = hardware.with_model(name, checked(Shape, shape.model_dump() | values))
    for name, values in edits.get("gpus", {}).items():
        if gpu := hardware.gpus.get(name):
            hardware = hardware.with_gpu(name, checked(Gpu, gpu.model_dump() | values))
    return hardware


def pack(values: Any) -> str:
    text = json.dumps(values, sort_keys=True, separators=(",", ":"))
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def _unpack(text: str) -> dict[str, Any]:
    if len(text) > _LONGEST:
        raise InvalidInput(f"The link carries over {_LONGEST:,} characters.")
    try:
        return {**json.loads(base64.urlsafe_b64decode(text + "=="))}
    except (ValueError, TypeError, RecursionError):
        raise InvalidInput("The link is cut short or damaged.") from None

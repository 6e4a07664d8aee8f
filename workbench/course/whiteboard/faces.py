"""What each box says on the board: its name, and under it its main settings or how it fared."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from workbench.charts.markup import Tone
from workbench.course.whiteboard.diagram import Box, Diagram
from workbench.course.whiteboard.health import Health
from workbench.course.whiteboard.parts import Part, Parts
from workbench.course.whiteboard.wiring import follow

_SHOWN = {
    "replicas": "{} ×",
    "small_replicas": "{} ×",
    "training_gpus": "{:,} GPUs,",
    "gpu": "{},",
    "zero_stage": "ZeRO-{},",
    "precision": "{},",
    "max_batch_size": "batch {},",
    "batch": "batch {},",
    "region": "region {},",
    "tenant_limit": "{:,}k TPM,",
    "cache_gb": "{:g} GB,",
    "standby": "standby,",
}


class Face(NamedTuple):
    label: str
    note: str
    tone: Tone = ""
    idle: bool = False


def labels_of(diagram: Diagram, parts: Parts) -> dict[str, str]:
    """Each box's name, by its id. The second of a part is numbered."""
    seen = Counter[str]()
    labels = {}
    for box in diagram.boxes:
        seen[box.part] += 1
        labels[box.id] = parts[box.part].title + f" {seen[box.part]}" * (seen[box.part] > 1)
    return labels


def faces_of(diagram: Diagram, parts: Parts, health: Mapping[str, Health]) -> dict[str, Face]:
    labels = labels_of(diagram, parts)
    idle = follow(diagram, parts).idle
    return {
        box.id: Face(labels[box.id], idle[box.id], idle=True)
        if box.id in idle
        else Face(labels[box.id], *health.get(box.id, Health(main_settings(box, parts[box.part]))))
        for box in diagram.boxes
    }


def main_settings(box: Box, part: Part) -> str:
    own = part.settings_of(box)
    if "replicas" in own and own.get("gpus", 1) > 1:
        own["gpu"] = f"({own['gpus']} {own['gpu']})"
    words = [shape.format(own[name]) for name, shape in _SHOWN.items() if own.get(name)]
    words += [f"{value} slots," for name, value in own.items() if name.endswith("_capacity")]
    words += ["fails open"] * (own.get("when_down") == "fail open")
    return " ".join(words).rstrip(",")

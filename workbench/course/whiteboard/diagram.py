"""Boxes and arrows, as they are stored. A new field needs a default, so that old drawings open."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

MAX_BOXES = 60
MAX_ARROWS = 240
_Id = Annotated[str, Field(pattern=r"^\w{1,40}$")]
_Coordinate = Annotated[float, Field(ge=-1e5, le=1e5)]


class Box(BaseModel):
    id: _Id
    part: str
    x: _Coordinate = 0
    y: _Coordinate = 0
    settings: dict[str, Any] = {}  # those that differ from its part's


class Diagram(BaseModel):
    boxes: list[Box] = Field(default=[], max_length=MAX_BOXES)
    arrows: list[tuple[_Id, _Id]] = Field(default=[], max_length=MAX_ARROWS)
    revision: int = 0  # rises with each edit on the board, so that a page can tell an old copy from a new one
    last_edits: dict[str, int] = {}  # by board, the number of the last edit that this includes: see edits.py

    @model_validator(mode="after")
    def _drop_loose_arrows(self) -> Self:
        self.boxes = list({box.id: box for box in self.boxes}.values())
        ids = {box.id for box in self.boxes}
        self.arrows = [(a, b) for a, b in dict.fromkeys(self.arrows) if a != b and {a, b} <= ids]
        return self

    def with_setting(self, id: str, name: str, value: Any) -> "Diagram":
        boxes = [
            box.model_copy(update={"settings": box.settings | {name: value}}) if box.id == id else box
            for box in self.boxes
        ]
        return self.model_copy(update={"boxes": boxes})

    def with_arrows_from(self, id: str, ends: Iterable[str]) -> "Diagram":
        arrows = [(a, b) for a, b in self.arrows if a != id] + [(id, end) for end in ends]
        return self.model_copy(update={"arrows": arrows})

    def mermaid(self, texts: Mapping[str, str]) -> str:
        """Mermaid's own escapes keep a box's text from being read as its syntax."""
        nodes = {box.id: f"b{number}" for number, box in enumerate(self.boxes)}
        lines = ["flowchart LR"]
        for id, node in nodes.items():
            text = "".join(c if c.isalnum() or c in " ,.-:()%×\n" else f"#{ord(c)};" for c in texts[id])
            lines.append(f'    {node}["' + text.replace("\n", "<br>") + '"]')
        return "\n".join([*lines, *(f"    {nodes[a]} --> {nodes[b]}" for a, b in self.arrows)]) + "\n"

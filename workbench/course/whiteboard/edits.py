"""How a change that was made in a browser joins the stored drawing.

The browser does not wait for the server, and the stored drawing may have changed meanwhile, in the sidebar
or in another tab. So an edit never replaces the drawing. It holds the drawing before and after, and only the
difference is applied: a three-way merge, as in git. Each board numbers its edits, and sends each until the
stored drawing says that it has it. So an edit that arrives twice counts once, and a lost one comes again.
"""

from collections.abc import Iterable, Sequence

from pydantic import BaseModel, Field

from workbench.core.errors import InvalidInput
from workbench.course.whiteboard.diagram import MAX_ARROWS, MAX_BOXES, Box, Diagram
from workbench.course.whiteboard.layout import CELL_HEIGHT

_BOARDS_REMEMBERED = 100


class Edit(BaseModel):
    board: str = Field(max_length=40)  # each page that shows the drawing makes up a name
    number: int
    before: Diagram
    after: Diagram

    def is_in(self, diagram: Diagram) -> bool:
        return self.number <= diagram.last_edits.get(self.board, 0)


def with_edits(stored: Diagram, edits: Iterable[Edit]) -> tuple[Diagram, str]:
    """Also gives the reason why any was refused. That one is counted too, or it would be sent for ever."""
    refusal = ""
    for edit in edits:
        if edit.is_in(stored):
            continue
        try:
            stored = merged(stored, edit.before, edit.after)
        except InvalidInput as error:
            refusal = str(error)
        others = [(board, number) for board, number in stored.last_edits.items() if board != edit.board]
        last_edits = dict([*others[-_BOARDS_REMEMBERED:], (edit.board, edit.number)])
        stored = stored.model_copy(update={"last_edits": last_edits})
    return stored, refusal


def merged(stored: Diagram, before: Diagram, after: Diagram) -> Diagram:
    """`stored`, changed as `before` was changed into `after`."""
    new_arrows = [arrow for arrow in after.arrows if arrow not in before.arrows]
    arrows = [arrow for arrow in after.arrows if arrow in stored.arrows or arrow in new_arrows]
    arrows += [arrow for arrow in stored.arrows if arrow not in before.arrows and arrow not in arrows]

    old_boxes = {box.id: box for box in before.boxes}
    stored_boxes = {box.id: box for box in stored.boxes}
    seen = old_boxes.keys() | {box.id for box in after.boxes}
    unseen = [box for box in stored.boxes if box.id not in seen]
    boxes = []
    for box in after.boxes:
        old = old_boxes.get(box.id)
        if box.id in stored_boxes:
            boxes.append(_merged_box(stored_boxes[box.id], old or box, box))
        elif box != old or any(box.id in arrow for arrow in new_arrows):
            # It is new, or it was removed elsewhere and this edit needs it back.
            boxes.append(_clear_of(box, [*unseen, *boxes]) if unseen else box)
    boxes += unseen

    if len(boxes) > MAX_BOXES or len(arrows) > MAX_ARROWS:
        raise InvalidInput(f"A drawing has at most {MAX_BOXES} boxes and {MAX_ARROWS} arrows.")
    return Diagram(boxes=boxes, arrows=arrows, revision=stored.revision + 1, last_edits=stored.last_edits)


def _merged_box(stored: Box, before: Box, after: Box) -> Box:
    placed = stored if (before.x, before.y) == (after.x, after.y) else after
    settings = dict(stored.settings)
    for name in before.settings.keys() - after.settings.keys():
        settings.pop(name, None)
    for name, value in after.settings.items():
        if name not in before.settings or before.settings[name] != value:
            settings[name] = value
    return placed.model_copy(update={"settings": settings})


def _clear_of(box: Box, others: Sequence[Box]) -> Box:
    """Two tabs take the same place to be free, and one box would hide the other."""
    taken = {(other.x, other.y) for other in others}
    y = box.y
    while (box.x, y) in taken:
        y += CELL_HEIGHT
    return box.model_copy(update={"y": y})

"""What changes the meaning of a PDF's text without being part of it: lines through it, and form fields.

A PDF does not say that a word is struck out. It draws the word, and then a thin line. So a line strikes the
characters that it crosses at mid-height, if it also begins and ends with them, as a table's rule or a
chart's axis does not. A field's value is kept apart from the page too, and only its place ties it to a label.
"""

import contextlib
import ctypes
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from pypdfium2 import PdfMatrix
from pypdfium2 import raw as pdfium

# Lengths are in points, of which an inch has 72.
_THICKEST_LINE = 5
_SHORTEST_LINE = 3
_NEAR_A_BOX = 25  # a tick box's label begins within this
_STRIKE_HEIGHTS = (0.1, 0.45)  # above the baseline, as shares of the font's height
_DEEPEST_GROUP = 15


class _Line(NamedTuple):
    left: float
    right: float
    y: float


class Drawing:
    """A page's level lines, and how much of it is pictures."""

    def __init__(self, page: Any) -> None:
        self.lines: list[_Line] = []
        self._picture_area = 0.0
        self._texts: list[Any] = []
        self._page_area: float = page.get_width() * page.get_height()
        count = pdfium.FPDFPage_CountObjects(page)
        self._look_at([pdfium.FPDFPage_GetObject(page.raw, at) for at in range(count)], PdfMatrix(), 0)

    @property
    def is_mostly_pictures(self) -> bool:
        return self._picture_area > self._page_area / 2

    @property
    def has_ocr_text(self) -> bool:
        """OCR lays the words that it found over the scan, invisibly."""
        modes = map(pdfium.FPDFTextObj_GetTextRenderMode, self._texts)
        return pdfium.FPDF_TEXTRENDERMODE_INVISIBLE in modes

    def _look_at(self, objects: list[Any], to_page: Any, depth: int) -> None:
        for one in objects:
            kind = pdfium.FPDFPageObj_GetType(one)
            if kind == pdfium.FPDF_PAGEOBJ_TEXT:
                self._texts.append(one)
            elif kind == pdfium.FPDF_PAGEOBJ_FORM and depth < _DEEPEST_GROUP:
                count = pdfium.FPDFFormObj_CountObjects(one)
                members = [pdfium.FPDFFormObj_GetObject(one, at) for at in range(count)]
                self._look_at(members, _matrix(one).multiply(to_page), depth + 1)
            elif kind == pdfium.FPDF_PAGEOBJ_IMAGE:
                left, bottom, right, top = to_page.on_rect(*_floats(pdfium.FPDFPageObj_GetBounds, 4, one))
                self._picture_area += (right - left) * (top - bottom)
            elif kind == pdfium.FPDF_PAGEOBJ_PATH:
                left, bottom, right, top = to_page.on_rect(*_floats(pdfium.FPDFPageObj_GetBounds, 4, one))
                if top - bottom <= _THICKEST_LINE and right - left >= _SHORTEST_LINE:
                    self.lines.extend(_level_lines(one, _matrix(one).multiply(to_page)))


def _level_lines(path: Any, to_page: Any) -> Iterator[_Line]:
    """One path can hold several strokes. Each may be a line, or a thin rectangle."""
    strokes: list[list[tuple[float, float]]] = []
    for at in range(pdfium.FPDFPath_CountSegments(path)):
        segment = pdfium.FPDFPath_GetPathSegment(path, at)
        kind = pdfium.FPDFPathSegment_GetType(segment)
        if kind == pdfium.FPDF_SEGMENT_BEZIERTO:
            return
        if kind == pdfium.FPDF_SEGMENT_MOVETO or not strokes:
            strokes.append([])
        strokes[-1].append(to_page.on_point(*_floats(pdfium.FPDFPathSegment_GetPoint, 2, segment)))
    for points in strokes:
        xs, ys = zip(*points, strict=True)
        if max(xs) - min(xs) >= max(_SHORTEST_LINE, 3 * (max(ys) - min(ys))):
            yield _Line(min(xs), max(xs), (min(ys) + max(ys)) / 2)


@contextlib.contextmanager
def annotated(page: Any) -> Iterator[list[Any]]:
    """The page's annotations that show."""
    opened = [pdfium.FPDFPage_GetAnnot(page, at) for at in range(pdfium.FPDFPage_GetAnnotCount(page))]
    try:
        yield [one for one in opened if not pdfium.FPDFAnnot_GetFlags(one) & pdfium.FPDF_ANNOT_FLAG_HIDDEN]
    finally:
        for one in opened:
            pdfium.FPDFPage_CloseAnnot(one)


def struck_characters(characters: Any, drawing: Drawing, annotations: list[Any]) -> set[int]:
    lines = list(drawing.lines)
    for annotation in annotations:
        if pdfium.FPDFAnnot_GetSubtype(annotation) != pdfium.FPDF_ANNOT_STRIKEOUT:
            continue
        for at in range(pdfium.FPDFAnnot_CountAttachmentPoints(annotation)):
            quad = pdfium.FS_QUADPOINTSF()
            pdfium.FPDFAnnot_GetAttachmentPoints(annotation, at, quad)
            xs = (quad.x1, quad.x2, quad.x3, quad.x4)
            lines.append(_Line(min(xs), max(xs), (quad.y1 + quad.y2 + quad.y3 + quad.y4) / 4))
    return {at for line in lines for at in _struck_by(line, characters)}


def _struck_by(line: _Line, characters: Any) -> list[int]:
    first = pdfium.FPDFText_GetCharIndexAtPos(characters, line.left + 1, line.y, 16, 6)
    last = pdfium.FPDFText_GetCharIndexAtPos(characters, line.right - 1, line.y, 16, 6) if first >= 0 else -1
    if last < 0 or last - first > line.right - line.left:  # no characters are as narrow as a point
        return []
    crossed = {}
    for at in range(max(0, first - 1), min(last + 2, characters.count_chars())):
        box = characters.get_charbox(at, loose=True)
        left, bottom, right, top = box
        _, baseline = _floats(pdfium.FPDFText_GetCharOrigin, 2, characters, at, kind=ctypes.c_double)
        lowest, highest = (baseline + share * (top - bottom) for share in _STRIKE_HEIGHTS)
        if line.left < (left + right) / 2 < line.right and lowest < line.y < highest:
            crossed[at] = box
    # A line that is mostly bare joins two labels in a diagram, or leads from a name to its price.
    covered = sum(right - left for left, _, right, _ in crossed.values())
    return list(crossed) if covered > 0.6 * (line.right - line.left) else []


def field_values(page: Any, characters: Any, annotations: list[Any]) -> dict[int, list[str]]:
    """What was filled in or typed on the page, by the number of the character that it goes before."""
    found = [_field(page, annotation) for annotation in annotations]
    fields = [field for field in found if field and field.value]
    values: dict[int, list[str]] = defaultdict(list)
    if not fields:
        return values
    count = characters.count_chars()
    boxes = np.array([characters.get_charbox(at, loose=True) for at in range(count)]).reshape(-1, 4)
    lefts, bottoms, rights, tops = boxes.T
    middles = (bottoms + tops) / 2
    for field in fields:
        box = field.box
        level = (rights > lefts) & (box.bottom - 2 < middles) & (middles < box.top + 2)
        before = np.flatnonzero(level & (rights < box.left + 2))
        after = np.flatnonzero(level & (box.right - 2 < lefts) & (lefts < box.right + _NEAR_A_BOX))
        if field.is_tick and after.size:
            values[int(after[lefts[after].argmin()])].append(f" {field.value} ")
        elif before.size:
            values[int(before[rights[before].argmax()]) + 1].append(f" {field.value} ")
        else:
            values[count].append(f"\n{field.name}: {field.value}" if field.name else f"\n{field.value}")
    return values


class _Field(NamedTuple):
    name: str
    value: str
    box: Any
    is_tick: bool = False


def _field(page: Any, annotation: Any) -> _Field | None:
    def entry(key: bytes) -> str:
        return _string(pdfium.FPDFAnnot_GetStringValue, annotation, key)

    subtype = pdfium.FPDFAnnot_GetSubtype(annotation)
    if subtype not in (pdfium.FPDF_ANNOT_FREETEXT, pdfium.FPDF_ANNOT_WIDGET):
        return None
    box = pdfium.FS_RECTF()
    pdfium.FPDFAnnot_GetRect(annotation, box)
    box.bottom, box.top = sorted((box.bottom, box.top))
    if subtype == pdfium.FPDF_ANNOT_FREETEXT:
        return _Field("", entry(b"Contents"), box)
    form = page.formenv
    if not form:  # joining PDFs often keeps the fields and loses the form that lists them
        if state := entry(b"AS"):
            return _Field(entry(b"T"), "[ ]" if state == "Off" else "[x]", box, is_tick=True)
        return _Field(entry(b"T"), entry(b"V"), box)
    name = _string(pdfium.FPDFAnnot_GetFormFieldAlternateName, form, annotation)
    name = name or _string(pdfium.FPDFAnnot_GetFormFieldName, form, annotation)
    kind = pdfium.FPDFAnnot_GetFormFieldType(form, annotation)
    if kind in (pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON):
        return _Field(
            name, "[x]" if pdfium.FPDFAnnot_IsChecked(form, annotation) else "[ ]", box, is_tick=True
        )
    if pdfium.FPDFAnnot_GetFormFieldFlags(form, annotation) & pdfium.FPDF_FORMFLAG_TEXT_PASSWORD:
        return None
    # A list's value is a code, such as "NL", for the option that shows.
    chosen = [
        _string(pdfium.FPDFAnnot_GetOptionLabel, form, annotation, at)
        for at in range(pdfium.FPDFAnnot_GetOptionCount(form, annotation))
        if pdfium.FPDFAnnot_IsOptionSelected(form, annotation, at)
    ]
    return _Field(
        name, ", ".join(chosen) or _string(pdfium.FPDFAnnot_GetFormFieldValue, form, annotation), box
    )


def _matrix(one: Any) -> Any:
    matrix = pdfium.FS_MATRIX()
    pdfium.FPDFPageObj_GetMatrix(one, matrix)
    return PdfMatrix.from_raw(matrix)


def _floats(call: Callable[..., int], count: int, *arguments: Any, kind: Any = ctypes.c_float) -> list[float]:
    """C returns several numbers by writing to the places that it is given."""
    places = [kind() for _ in range(count)]
    call(*arguments, *places)
    return [place.value for place in places]


def _string(call: Callable[..., int], *arguments: Any) -> str:
    """The first call asks for the size, and the second for the text."""
    size = call(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    call(*arguments, ctypes.cast(buffer, ctypes.POINTER(pdfium.FPDF_WCHAR)), size)
    return buffer.raw.decode("utf-16-le", errors="replace").strip("\0 ")

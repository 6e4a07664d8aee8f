"""PowerPoint decks, through python-pptx: each slide's text, tables, charts and speaker's notes."""

import io
import re
from collections.abc import Iterator
from typing import Any

import pptx
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.shapes.group import GroupShape

from workbench.core.notices import notice
from workbench.rag.document import Block
from workbench.rag.readers import SCAN_TEXT_CHARACTERS, Contents, listed, notice_scans, notice_struck
from workbench.rag.readers.grid import Cell, Tables, check_cells
from workbench.rag.readers.numerals import numeral
from workbench.rag.readers.office import open_package, parse_xml, title_and_date

_NUMERALS = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}
_DEFAULT_TITLE = "PowerPoint Presentation"
_RELATIONSHIP = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"


def read_pptx(data: bytes) -> Contents:
    with open_package(data, ".pptx") as archive:
        title, modified = title_and_date(archive)
    deck = pptx.Presentation(io.BytesIO(data))
    return Contents(_slides(deck), None if title == _DEFAULT_TITLE else title, modified)


def _slides(deck: Any) -> Iterator[Block]:
    tables = Tables()
    hidden: list[int] = []
    scans: list[int] = []
    for number, slide in enumerate(deck.slides, start=1):
        if slide.element.get("show") in ("0", "false"):
            hidden.append(number)
            continue
        if slide.element.find(".//{*}oMath") is not None:
            notice("its text boxes with equations were left out.")
        title_shape = slide.shapes.title
        title = " ".join(_text(title_shape.element).split()) if title_shape is not None else ""
        others = (shape for shape in slide.shapes if title_shape is None or shape != title_shape)
        texts = [title, *(text for shape in others for text in _texts(shape, tables))]
        if _is_mostly_pictures(slide, deck) and sum(map(len, texts)) < SCAN_TEXT_CHARACTERS:
            scans.append(number)
        notes = slide.notes_slide.notes_placeholder if slide.has_notes_slide else None
        if notes is not None and (spoken := _text(notes.element)):
            texts.append(f"Notes: {spoken}")
        heading = f"slide {number}: {title}" if title else f"slide {number}"
        yield Block("\n\n".join(filter(None, texts)), page=number, heading=heading)
    if hidden:
        notice(f"these slides are hidden, and were left out: {listed(hidden)}.")
    notice_scans("slides", scans)


def _is_mostly_pictures(slide: Any, deck: Any) -> bool:
    pictures = (shape for shape in slide.shapes if shape.element.tag.endswith("}pic"))
    area = sum((shape.width or 0) * (shape.height or 0) for shape in pictures)
    return bool(area > (deck.slide_width or 0) * (deck.slide_height or 0) / 2)


def _texts(shape: Any, tables: Tables) -> Iterator[str]:
    if isinstance(shape, GroupShape):
        for member in shape.shapes:
            yield from _texts(member, tables)
    elif getattr(shape, "has_table", False):
        yield tables.text(_table_cells(shape.table))
    elif getattr(shape, "has_chart", False):
        chart = shape.chart.element
        yield from (_text(title) for title in chart.iter("{*}title"))
        yield tables.text(_chart_cells(chart))
    elif (diagram := shape.element.find(".//{*}relIds")) is not None:  # SmartArt has a part of its own
        yield _text(parse_xml(shape.part.related_part(diagram.get(f"{_RELATIONSHIP}dm")).blob))
    elif not (shape.is_placeholder and shape.placeholder_format.type == PP_PLACEHOLDER.SLIDE_NUMBER):
        yield _text(shape.element)


def _table_cells(table: Any) -> Iterator[Cell]:
    for number, row in enumerate(table.rows):
        for column, cell in enumerate(row.cells):
            if not cell.is_spanned:
                text = _text(cell._tc)
                yield Cell(number, column, text, cell.span_height, cell.span_width)


def _chart_cells(chart: Any) -> Iterator[Cell]:
    """A chart keeps a copy of its figures. Each series becomes a column, beside the categories."""
    for column, series in enumerate(chart.iter("{*}ser"), start=1):
        yield Cell(0, column, series.findtext("{*}tx//{*}v") or "")
        for tag, place in (("cat", 0), ("xVal", 0), ("val", column), ("yVal", column)):
            for point in series.iterfind(f"{{*}}{tag}//{{*}}pt"):
                row = int(point.get("idx")) + 1
                check_cells(row)
                yield Cell(row, place, point.findtext("{*}v") or "")


def _text(element: Any) -> str:
    lines = []
    counters: dict[int, tuple[Any, int]] = {}  # for each level of a list: its style, and its last number
    for paragraph in element.iter("{*}p"):
        line = "".join(map(_run_text, paragraph)).strip()
        if not "".join(paragraph.itertext()).strip():
            continue  # an empty line has no number, but a struck-out one keeps its own
        label = _count(paragraph, counters)
        if line:
            lines.append(f"{label} {line}".strip())
    return "\n".join(lines)


def _run_text(run: Any) -> str:
    if run.tag.endswith("}br"):
        return "\n"
    text: str = run.findtext("{*}t") or ""
    properties = run.find("{*}rPr")
    if text.strip() and properties is not None and properties.get("strike", "noStrike") != "noStrike":
        notice_struck()
        return ""
    return text


def _count(paragraph: Any, counters: dict[int, tuple[Any, int]]) -> str:
    """The paragraph's number, such as "(b)". Any other paragraph at its level or above ends a list."""
    properties = paragraph.find("{*}pPr")
    level = 0 if properties is None else int(properties.get("lvl", 0))
    for deeper in [one for one in counters if one > level]:
        del counters[deeper]
    numbering = paragraph.find("{*}pPr/{*}buAutoNum")
    if numbering is None:
        counters.pop(level, None)
        return ""
    scheme = numbering.get("type", "")  # such as alphaLcParenBoth
    start = int(numbering.get("startAt", 1))
    style, last = counters.get(level, (None, 0))
    number = last + 1 if style == (scheme, start) else start
    counters[level] = (scheme, start), number
    kind, ending = re.split("(?=Paren|Period|Plain|$)", scheme, maxsplit=1)
    written = numeral(number, _NUMERALS.get(kind, "1"), repeats_letters=True)
    return _PUNCTUATION.get(ending, "{}.").format(written)

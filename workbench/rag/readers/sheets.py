"""Spreadsheets: Excel workbooks through openpyxl, and CSV.

A workbook stores 46085 and 0.125 where it shows 4 March 2026 and 12.5%. People ask about what shows, so each
number is written in its cell's format.
"""

import contextlib
import csv
import io
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.rich_text import CellRichText
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from xlfmt import format_value

from workbench.core.errors import InvalidInput
from workbench.core.notices import notice
from workbench.rag.document import Block, check_length, without_inline_files
from workbench.rag.readers import Contents, listed, notice_struck
from workbench.rag.readers.grid import Cell, Tables, check_cells, line
from workbench.rag.readers.office import open_package, title_and_date
from workbench.rag.readers.plain import decoded

# Formats that a file gives only by number. The dates follow the reader's country, so ISO's order is used.
_BUILT_IN = {
    **dict.fromkeys((14, *range(27, 32), 36, *range(50, 59)), "yyyy-mm-dd"),
    **dict.fromkeys(range(32, 36), "h:mm:ss"),
    22: "yyyy-mm-dd h:mm",
    44: '"$"#,##0.00;("$"#,##0.00)',
}
_FIGURE = re.compile(r"\W{0,3}\d[\d\W]*")
_SAMPLED_ROWS = 100


def read_xlsx(data: bytes) -> Contents:
    with open_package(data, ".xlsx") as archive:
        title, modified = title_and_date(archive)
        _check_package(archive)
    workbook = openpyxl.load_workbook(
        io.BytesIO(data), read_only=True, data_only=True, rich_text=True, keep_links=False
    )
    return Contents(_sheets(workbook), title, modified)


def read_csv(data: bytes) -> Contents:
    text = without_inline_files(decoded(data))
    check_length(len(text))
    if declared := re.match(r"sep=(.)\r?\n", text):  # Excel's own way to say
        return _separated(text[declared.end() :], declared[1])
    return _separated(text, _separator_of(text))


def read_tsv(data: bytes) -> Contents:
    text = without_inline_files(decoded(data))
    check_length(len(text))
    return _separated(text, "\t" if "\t" in text else _separator_of(text))


def _check_package(archive: zipfile.ZipFile) -> None:
    """Counting the values' closing tags takes a hundredth of the time of reading them."""
    names = archive.namelist()
    sheets = (archive.read(name) for name in names if name.startswith("xl/worksheets/"))
    check_cells(sum(sheet.count(b"</v>") + sheet.count(b"</is>") for sheet in sheets))
    if any("comments" in name.lower() for name in names):
        notice("its comments were left out.")


def _sheets(workbook: Any) -> Iterator[Block]:
    tables = Tables()
    hidden = []
    with contextlib.closing(workbook):
        for sheet in workbook.worksheets:
            if sheet.sheet_state != "visible":
                hidden.append(sheet.title)
            elif blocks := list(_blocks(tables.rows(_cells(sheet)))):
                yield Block(sheet.title, level=1)
                yield from blocks
    if hidden:
        notice(f"these sheets are hidden, and were left out: {listed(hidden)}.")


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """openpyxl's public ways in make an object for every empty place, up to the furthest cell or merge."""

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        formula = element.find(FORMULA_TAG)
        if formula is not None and cell["value"] is None and element.get("t") != "str":
            notice("some formulas have no saved result. To get them, open it in a spreadsheet and save it.")
            cell["value"] = f"={formula.text or ''}"
        return cell


def _cells(sheet: Any) -> Iterable[Cell]:
    cells = {}
    with sheet._get_source() as source:
        parser = _Parser(source, sheet._shared_strings, data_only=True, rich_text=True)
        for _, row in parser.parse():
            for stored in row:
                if stored["value"] is not None:
                    place = stored["row"], stored["column"]
                    cells[place] = Cell(*place, _shown(ReadOnlyCell(sheet, **stored)))
            check_cells(len(cells))
    bottom = max((row for row, _ in cells), default=0)
    right = max((column for _, column in cells), default=0)
    for merge in parser.merged_cells.mergeCell if parser.merged_cells else ():
        place = merge.min_row, merge.min_col
        if place in cells:  # a whole row or column can be merged, so it is cut to the part in use
            height = min(merge.max_row, bottom) - merge.min_row + 1
            width = min(merge.max_col, right) - merge.min_col + 1
            cells[place] = cells[place]._replace(height=height, width=width)
    # Merged cells come last, to cover any value that was left beneath them.
    return sorted(cells.values(), key=lambda cell: cell.height * cell.width > 1)


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, CellRichText):  # a run with a font of its own takes nothing from the cell's
        fonts = (getattr(run, "font", cell.font) for run in value)
        return "".join(_unless_struck(str(run), font) for run, font in zip(value, fonts, strict=True))
    return _unless_struck(value if isinstance(value, str) else _formatted(cell), cell.font)


def _unless_struck(text: str, font: Any) -> str:
    if font.strike and text.strip():
        notice_struck()
        return ""
    return text


def _formatted(cell: Any) -> str:
    code = cell.number_format
    if cell.style_array.numFmtId in _BUILT_IN:
        code = _BUILT_IN[cell.style_array.numFmtId]
    if code == "General" and type(cell.value) in (int, float):
        return f"{cell.value:.15g}"  # all the digits that Excel keeps, which a narrow column would round
    code = re.sub(r"(?i)(?<=[dmy])\.(?= ?[dmy])", r"\\.", code)  # xlfmt drops the dots of dd.mm.yyyy
    try:
        return str(format_value(cell.value, code, date1904=cell.parent.parent.epoch == CALENDAR_MAC_1904))
    except (ValueError, ArithmeticError, LookupError):
        notice(f"some numbers do not fit their format, {code[:40]}, and were read as they are stored.")
        return str(cell.value)


def _separated(text: str, separator: str) -> Contents:
    return Contents(_blocks(Tables().rows(_csv_cells(text, separator))))


def _csv_cells(text: str, separator: str) -> Iterator[Cell]:
    # An open quote would swallow the rest of the file in silence. It swallows this last row too.
    end = "\x04"
    lines = itertools.chain(io.StringIO(text, newline=""), [end])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for number, row in enumerate(reader):
        if row == [end]:
            return
        if row and row[-1].endswith(end):
            raise InvalidInput(f"has a quotation mark that is never closed, in row {number + 1}.")
        yield from (Cell(number, column, value) for column, value in enumerate(row))


def _separator_of(text: str) -> str:
    return max("\t;,|", key=lambda separator: _regularity(text, separator))


def _regularity(text: str, separator: str) -> tuple[int, int]:
    """The right separator cuts the most rows into the same number of columns."""
    rows = csv.reader(io.StringIO(text[:100_000], newline=""), delimiter=separator, skipinitialspace=True)
    widths = Counter(len(row) for row in itertools.islice(rows, _SAMPLED_ROWS) if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, int(separator == ",")))


def _blocks(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Block]:
    """A sheet can hold several tables. After figures and a gap, a row with none is the next one's top."""
    lines: list[str] = []
    last_number = 0
    had_figures = False
    for number, row in rows:
        has_figures = any(map(_FIGURE.fullmatch, row))
        if had_figures and not has_figures and row[0] and number > last_number + 1:
            yield Block("\n".join(lines))
            lines = []
        lines.append(line(row))
        last_number = number
        had_figures = has_figures
    if lines:
        yield Block("\n".join(lines))

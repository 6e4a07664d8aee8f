"""A table as text: one line for each row, with a bar before each cell.

A passage may hold a single row, so each row must make sense alone. A merged cell is therefore written in
every place that it covers. That also keeps the cells after it under their own headers.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from workbench.core.errors import InvalidInput
from workbench.rag.document import check_length

MAX_CELLS = 1_000_000


class Cell(NamedTuple):
    row: int
    column: int
    text: str
    height: int = 1
    width: int = 1


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise InvalidInput(f"has more than the limit of {MAX_CELLS:,} cells in its tables.")


class Tables:
    """Lays out one file's tables. The limits are for all of them, since a few bytes can span many cells."""

    def __init__(self) -> None:
        self._cells = 0
        self._characters = 0

    def text(self, cells: Iterable[Cell]) -> str:
        return "\n".join(line(row) for _, row in self.rows(cells))

    def rows(self, cells: Iterable[Cell]) -> Iterator[tuple[int, list[str]]]:
        """Each row that has any text, with its number. A column with no text is left out too."""
        rows: dict[int, dict[int, str]] = {}
        titles: dict[int, Cell] = {}
        for cell in cells:
            text = " ".join(cell.text.split())
            if not text:
                continue
            area = cell.height * cell.width
            self._count(area, area * len(text))
            for number in range(cell.row, cell.row + cell.height):
                covered = range(cell.column, cell.column + cell.width)
                rows.setdefault(number, {}).update(dict.fromkeys(covered, text))
            if cell.width > 1:
                titles[cell.row] = cell
        columns = sorted({column for row in rows.values() for column in row})
        self._count(len(rows) * len(columns) - sum(map(len, rows.values())), 0)
        for number, row in sorted(rows.items()):
            title = titles.get(number)
            if title and title.column == columns[0] and title.width == len(row):
                yield number, [row[title.column]]  # it has the row to itself, so once is enough
            else:
                yield number, [row.get(column, "") for column in columns]

    def _count(self, cells: int, characters: int) -> None:
        self._cells += cells
        self._characters += characters
        check_cells(self._cells)
        check_length(self._characters)


def line(row: list[str]) -> str:
    return "| " + " | ".join(text.replace("|", r"\|") for text in row)

"""Read a user's table: a CSV as spreadsheets save it, or JSON with an object for each row."""

import csv
import io
import itertools
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from workbench.errors import InvalidInput

MAX_FILE_BYTES = 20 * 2**20
_END = "\x04"

Row = TypeVar("Row")
Columns = Mapping[str, Sequence[str]]  # each column, with the headings that it may go by, best first
_Lines = Iterator[tuple[int, dict[str, str], str]]  # each row's line number, values and separator


class BadLine(InvalidInput):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"Line {line}: {problem}")
        self.line = line


def read_table(
    data: bytes,
    columns: Columns,
    read_row: Callable[[Mapping[str, str], str], Row],
    *,
    optional: Collection[str] = (),
    lists: Collection[str] = (),
    most_rows: int,
    most_bytes: int = MAX_FILE_BYTES,
) -> list[Row]:
    """`read_row` gets each row's values as text, and the file's separator. Its errors get a line number."""
    lines = list(io.StringIO(_text(data, most_bytes, '"CSV UTF-8"').replace("\xa0", " "), newline=""))
    is_json = next((line for line in lines if line.strip()), "").lstrip().startswith("{")
    found = _json_lines(lines, columns, optional, lists) if is_json else _csv_lines(lines, columns, optional)
    rows = []
    for number, values, separator in found:
        try:
            rows.append(read_row(values, separator))
        except InvalidInput as error:
            raise InvalidInput(f"Line {number}: {error}") from None
        if len(rows) > most_rows:
            raise InvalidInput(f"The limit is {most_rows:,} rows.")
    if not rows:
        raise InvalidInput("The file has a header, but no rows.")
    return rows


def read_json_lines(
    data: bytes, read_row: Callable[[int, dict[str, Any]], Row], *, most_rows: int, most_bytes: int
) -> list[Row]:
    """For nested records. `read_row` gets each line's number and object, and its errors get that number."""
    rows = []
    for number, record in _objects(io.StringIO(_text(data, most_bytes, "UTF-8"), newline="")):
        try:
            rows.append(read_row(number, record))
        except InvalidInput as error:
            raise BadLine(number, str(error)) from None
        if len(rows) > most_rows:
            raise InvalidInput(f"The limit is {most_rows:,} lines.")
    if not rows:
        raise InvalidInput("The file is empty.")
    return rows


def read_file(path: str | os.PathLike[str], most_bytes: int) -> bytes:
    """One byte past the limit is enough for a reader to refuse it."""
    try:
        with Path(path).expanduser().open("rb") as file:
            return file.read(most_bytes + 1)
    except (OSError, TypeError, ValueError) as error:
        raise InvalidInput(f"Cannot read {str(path)[:200]}: {getattr(error, 'strerror', error)}.") from None


def _text(data: bytes, most_bytes: int, save_as: str) -> str:
    if len(data) > most_bytes:
        raise InvalidInput(f"The file is over the limit of {most_bytes // 2**20} MB.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput(f"The file is not UTF-8 text. Save it as {save_as}.") from None


def _objects(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise BadLine(number, "this is not one whole JSON object.")
        yield number, record


def _json_lines(
    lines: list[str], columns: Columns, optional: Collection[str], lists: Collection[str]
) -> _Lines:
    for number, record in _objects(lines):
        names, values = _headings(list(record)), list(record.values())
        places = _places(names, columns)
        if missing := [name for name in columns if name not in (*places, *optional)]:
            raise InvalidInput(f"Line {number}: it has no {' or '.join(missing)}.")
        if nested := [
            n for n, at in places.items() if n not in lists and isinstance(values[at], list | dict)
        ]:
            raise InvalidInput(f"Line {number}: its {nested[0]} must be one value.")
        given = {name: str(values[at]).strip() for name, at in places.items() if values[at] is not None}
        yield number, dict.fromkeys(columns, "") | given, ","


def _csv_lines(lines: list[str], columns: Columns, optional: Collection[str]) -> _Lines:
    start, separator, names = _find_header(lines, columns, optional)
    # An open quote would swallow the rest of the file in silence. It swallows this mark too, which shows it.
    reader = csv.reader([*lines[start + 1 :], _END], delimiter=separator, skipinitialspace=True)
    places = _places(names, columns)
    try:
        for cells in itertools.takewhile([_END].__ne__, reader):
            if cells and cells[-1].endswith(_END):
                raise InvalidInput(
                    f"A quotation mark is never closed, before {cells[-1][:30].strip(_END)!r}."
                )
            if any(cell.strip() for cell in cells[len(names) :]):
                raise csv.Error(
                    "There are more values than columns. A value that holds the separator needs quotes."
                )
            if any(cell.strip() for cell in cells) and _headings(cells) != names:
                given = {name: cells[at].strip() for name, at in places.items() if at < len(cells)}
                yield start + 1 + reader.line_num, dict.fromkeys(columns, "") | given, separator
    except csv.Error as error:
        raise InvalidInput(f"Line {start + 1 + reader.line_num}: {error}") from None


def _find_header(lines: list[str], columns: Columns, optional: Collection[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:50]):
        for separator in ",;\t|":
            names = _headings(
                next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            )
            places = _places(names, columns)
            if set(columns) <= {*places, *optional}:
                if twice := [names[at] for at in places.values() if names.count(names[at]) > 1]:
                    raise InvalidInput(f"Line {number + 1}: there are two columns named {twice[0]}.")
                return number, separator, names
    needed = ", ".join(name for name in columns if name not in optional)
    raise InvalidInput(f"No header was found. The columns must be named {needed}.")


def _places(names: list[str], columns: Columns) -> dict[str, int]:
    found = {column: [names.index(h) for h in headings if h in names] for column, headings in columns.items()}
    return {column: places[0] for column, places in found.items() if places}


def _headings(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\s_()-]+", " ", cell).strip().lower() for cell in cells]

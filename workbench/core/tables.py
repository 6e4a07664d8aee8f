"""Read a user's table: a CSV as spreadsheets save it, or JSON with an object for each row."""

import csv
import functools
import io
import itertools
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

from workbench.core.errors import InvalidInput
from workbench.core.notices import notice

MAX_FILE_BYTES = 20 * 2**20
_END = "\x04"
_TOTAL = re.compile(r"(?i)(?:grand )?totals?:?|sum:?")
_OPENS_ARRAY = re.compile(r"\s*\[\s*(\{|\]?\s*$)")
_NOT_SPACE = re.compile(r"\S")
# A row's numbers stay as they are written, since a float would round a time's or an amount's last digits.
_FLAT = json.JSONDecoder(parse_float=str)

Row = TypeVar("Row")
Columns = Mapping[str, Sequence[str]]  # each column, with the headings that it may go by, best first
Source = Callable[[], IO[bytes]]  # opens a file that is too large to hold
_Lines = Iterator[tuple[int, dict[str, str], str]]  # each row's line number, values and separator
_Records = Iterator[tuple[int, dict[str, Any]]]  # each JSON object, with its line number
_Text = Callable[[], Iterator[str]]  # a file's lines, from the top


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
    lines = _text(data, most_bytes, '"CSV UTF-8"')

    def text() -> Iterator[str]:
        return (line.replace("\xa0", " ") for line in lines())

    first_line = next(_filled(text()), "")
    if not first_line:
        raise InvalidInput("The file is empty.")
    if first_line.lstrip().startswith("{"):
        _check_count(_filled(text()), most_rows, "rows")
        found = _json_rows(_objects(text(), _FLAT), columns, optional, lists)
    elif _OPENS_ARRAY.match(first_line):
        array = "".join(text())
        if not _check_count(_objects_in_array(array), most_rows, "rows"):
            raise InvalidInput("The file's array is empty.")
        found = _json_rows(_objects_in_array(array), columns, optional, lists)
    else:
        found = _csv_lines(
            text, columns, optional, most_rows if data.count(b"\n") + data.count(b"\r") > most_rows else None
        )
    rows = []
    for number, values, separator in found:
        try:
            rows.append(read_row(values, separator))
        except InvalidInput as error:
            raise BadLine(number, str(error)) from None
    if not rows:
        raise InvalidInput("The file has a header, but no rows.")
    return rows


def json_lines(
    source: bytes | Source, read_row: Callable[[int, dict[str, Any]], Row], *, most_rows: int, most_bytes: int
) -> Iterator[Row]:
    """For nested records. `read_row` gets each line's number and object, and its errors get that number."""
    text = _text(source, most_bytes, "UTF-8")
    if not _check_count(_filled(text()), most_rows, "lines"):
        raise InvalidInput("The file is empty.")
    for number, record in _objects(text(), json.JSONDecoder()):
        try:
            yield read_row(number, record)
        except InvalidInput as error:
            raise BadLine(number, str(error)) from None


def read_file(path: str | os.PathLike[str], most_bytes: int) -> bytes:
    """One byte past the limit is enough for a reader to refuse it."""
    try:
        with Path(path).expanduser().open("rb") as file:
            return file.read(most_bytes + 1)
    except (OSError, TypeError, ValueError) as error:
        raise InvalidInput(f"Cannot read {str(path)[:200]}: {getattr(error, 'strerror', error)}.") from None


def _text(source: bytes | Source, most_bytes: int, save_as: str) -> _Text:
    if isinstance(source, bytes) and len(source) > most_bytes:
        raise InvalidInput(f"The file is over the limit of {most_bytes // 2**20} MB.")

    def lines() -> Iterator[str]:
        file = io.BytesIO(source) if isinstance(source, bytes) else source()
        try:
            yield from io.TextIOWrapper(file, "utf-8-sig", newline="")
        except UnicodeDecodeError:
            raise InvalidInput(f"The file is not UTF-8 text. Save it as {save_as}.") from None

    return lines


def _filled(texts: Iterable[str]) -> Iterator[str]:
    return (text for text in texts if text.strip())


def _check_count(rows: Iterable[object], most: int, what: str) -> int:
    """Counting is far quicker than reading, so it comes first."""
    if (count := sum(1 for _ in itertools.islice(rows, most + 1))) > most:
        raise InvalidInput(f"The limit is {most:,} {what}.")
    return count


def _objects(lines: Iterable[str], decoder: json.JSONDecoder) -> _Records:
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            record = decoder.decode(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise BadLine(number, "this is not one whole JSON object.")
        yield number, record


def _objects_in_array(text: str) -> _Records:
    """One at a time, so that an error can name the line on which its object begins."""
    line = 1
    counted_to = 0
    at = _past_space(text, text.index("[") + 1)
    while not text.startswith("]", at):
        line += text.count("\n", counted_to, at)
        counted_to = at
        try:
            record, at = _FLAT.raw_decode(text, at)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise BadLine(line, "the array has no whole JSON object here.")
        yield line, record
        at = _past_space(text, at)
        if text.startswith(",", at):
            at = _past_space(text, at + 1)
    if text[at + 1 :].strip():
        raise BadLine(text.count("\n", 0, at) + 1, "there is more after the array's end.")


def _past_space(text: str, at: int) -> int:
    following = _NOT_SPACE.search(text, at)
    return following.start() if following else len(text)


def _json_rows(
    records: _Records, columns: Columns, optional: Collection[str], lists: Collection[str]
) -> _Lines:
    unused: dict[str, None] = {}

    @functools.lru_cache(maxsize=64)
    def places_of(keys: tuple[str, ...]) -> dict[str, int]:
        places = _places(_headings(keys), columns)
        unused.update({key: None for at, key in enumerate(keys) if at not in places.values()})
        return places

    for number, record in records:
        places = places_of(tuple(record))
        values = list(record.values())
        if missing := [name for name in columns if name not in places and name not in optional]:
            raise BadLine(number, f"it has no {' or '.join(missing)}.")
        if nested := [
            n for n, at in places.items() if n not in lists and isinstance(values[at], list | dict)
        ]:
            raise BadLine(number, f"its {nested[0]} must be one value.")
        given = {name: str(values[at]).strip() for name, at in places.items() if values[at] is not None}
        yield number, dict.fromkeys(columns, "") | given, ","
    _tell_of(list(unused))


def _csv_lines(text: _Text, columns: Columns, optional: Collection[str], most_rows: int | None) -> _Lines:
    start, separator, header = _find_header(text(), columns, optional)
    places = _places(_headings(header), columns)
    filled: set[int] = set()
    rows = functools.partial(_csv_rows, text, start, separator, header)
    if most_rows:
        _check_count(rows(), most_rows, "rows")
    for (number, cells), following in itertools.pairwise(itertools.chain(rows(), [(0, [])])):
        if not following[0] and _TOTAL.fullmatch(next(_filled(cells)).strip()):
            notice(f"Line {number} was taken for a spreadsheet's total, and left out.")
            break
        if len(filled) < len(header):
            filled.update(at for at, cell in enumerate(cells) if cell.strip())
        given = {name: cells[at].strip() for name, at in places.items() if at < len(cells)}
        yield number, dict.fromkeys(columns, "") | given, separator
    _tell_of([header[at].strip() or f"number {at + 1}" for at in sorted(filled - set(places.values()))])


def _csv_rows(text: _Text, start: int, separator: str, header: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Without empty rows, or the header where it comes again."""
    # An open quote would swallow the rest of the file in silence. It swallows this mark too, which shows it.
    lines = itertools.chain(itertools.islice(text(), start + 1, None), [_END])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    names = _headings(header)
    initial = "".join(header).lstrip()[:1].lower()
    try:
        for cells in itertools.takewhile([_END].__ne__, reader):
            if cells and cells[-1].endswith(_END):
                raise InvalidInput(
                    f"A quotation mark is never closed, before {cells[-1][:30].strip(_END)!r}."
                )
            if "".join(cells[len(names) :]).strip():
                raise csv.Error(
                    "There are more values than columns. A value that holds the separator needs quotes."
                )
            if (whole := "".join(cells).lstrip()) and not (
                whole[0].lower() == initial and _headings(cells) == names
            ):
                yield start + 1 + reader.line_num, cells
    except csv.Error as error:
        raise BadLine(start + 1 + reader.line_num, str(error)) from None


def _find_header(
    lines: Iterator[str], columns: Columns, optional: Collection[str]
) -> tuple[int, str, list[str]]:
    top = list(itertools.islice(lines, 50))
    required = [name for name in columns if name not in optional]
    lacking = required  # in the line that comes nearest to a header
    for number, line in enumerate(top):
        for separator in ",;\t|":
            header = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            names = _headings(header)
            places = _places(names, columns)
            missing = [name for name in required if name not in places]
            lacking = min(lacking, missing, key=len)
            if not missing:
                if twice := [names[at] for at in places.values() if names.count(names[at]) > 1]:
                    raise BadLine(number + 1, f"there are two columns named {twice[0]}.")
                return number, separator, header
    if any(line.lstrip().startswith(("{", "[{")) for line in top):
        raise InvalidInput("The file looks like JSON with something else above it. Remove that.")
    nearly = f" The nearest line has no {' or '.join(lacking)}." if lacking != required else ""
    raise InvalidInput(f"No header was found. The columns must be named {', '.join(required)}.{nearly}")


def _tell_of(unused: Sequence[str]) -> None:
    if unused:
        names = ", ".join(name[:40] for name in unused[:20])
        notice(f"These columns were not used: {names}. If one of them should be, rename it.")


def _places(names: list[str], columns: Columns) -> dict[str, int]:
    found = {column: [names.index(h) for h in headings if h in names] for column, headings in columns.items()}
    return {column: places[0] for column, places in found.items() if places}


def _headings(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\s_()\[\]-]+", " ", cell).strip().lower() for cell in cells]

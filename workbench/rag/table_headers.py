"""A passage from the middle of a table is bare figures, unless it is given the table's header again."""

import bisect
import re
from itertools import pairwise
from typing import NamedTuple

# Every reader writes a row as one line that begins with a bar. Markdown may leave that bar out, under a rule.
_TABLE = re.compile(r"(?m)^(?:(?: *\|.*\n)+ *\|.*|.*\|.*\n[ :-]*-[ :-]*\|[ :|-]*(?:\n.*\|.*)+)")
_LONGEST_HEADER = 400
_MOST_TITLES = 5


class _Table(NamedTuple):
    body: int  # where the rows after its header begin
    end: int
    header: str


class TableHeaders:
    def __init__(self, text: str) -> None:
        self._tables = []
        for found in _TABLE.finditer(text) if "|" in text else ():
            rows = _header_rows(found[0].split("\n", _MOST_TITLES + 2))
            body = found.start() + len("\n".join(rows))
            while len(rows) > 1 and len("\n".join(rows)) > _LONGEST_HEADER:
                del rows[0]  # the names of the columns matter most
            self._tables.append(_Table(body, found.end(), "\n".join(rows)[:_LONGEST_HEADER] + "\n"))

    def above(self, position: int) -> str:
        """The header for a passage that starts here, if it needs one."""
        at = bisect.bisect_right(self._tables, position, key=lambda table: table.body) - 1
        return self._tables[at].header if at >= 0 and position < self._tables[at].end else ""

    @property
    def longest(self) -> str:
        return max((table.header for table in self._tables), key=len, default="")

    @property
    def spans(self) -> list[tuple[int, int]]:
        return [(table.body, table.end) for table in self._tables]


def _header_rows(rows: list[str]) -> list[str]:
    """Any titles, then the columns' names. Under a name that spans columns comes a second row of names."""
    if "--" in rows[1]:  # Markdown's rule
        return rows[:1]
    cells = [[cell.strip() for cell in row.split("|") if cell.strip()] for row in rows[: _MOST_TITLES + 2]]
    names = next((at for at, row in enumerate(cells[: _MOST_TITLES + 1]) if len(row) > 1), 0)
    if re.match(r" *\| +\| *[^ |]", rows[0]):  # one name beside an empty corner is no title
        names = 0
    is_grouped = any(left == right for left, right in pairwise(cells[names]))
    return rows[: min(names + 1 + is_grouped, len(cells))]

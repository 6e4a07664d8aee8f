"""A suite is a table of cases: one of those shipped, or the user's CSV, JSON lines or JSON array."""

import ast
import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from workbench.core.conversation import check_text
from workbench.core.errors import InvalidInput
from workbench.core.resources import DATA
from workbench.core.tables import MAX_FILE_BYTES, read_file, read_table
from workbench.evals.checks import CHECKS, NEED_NO_VALUE

CORE = ("correctness", "groundedness", "safety", "format")
SHIPPED = (*CORE, "style", "refusal", "helpfulness")
MOST_CASES = 20_000
_COLUMNS = {
    "input": ("input", "prompt", "question", "query"),
    "expected": (
        "expected",
        "expected output",
        "expected answer",
        "answer",
        "ideal",
        "reference",
        "target",
        "ground truth",
        "expected value",
    ),
    "check": ("check", "check type", "checker", "assertion", "assert", "metric", "scorer", "grader"),
    "context": ("context", "passage", "contexts", "document"),
}


@dataclass(frozen=True)
class Case:
    suite: str
    input: str
    check: str
    expected: tuple[str, ...] = ()
    context: str = ""

    @property
    def prompt(self) -> str:
        return f"{self.context}\n\nAnswer from the text above. {self.input}" if self.context else self.input


def load_suite(source: str | os.PathLike[str]) -> list[Case]:
    if source in SHIPPED:
        return read_suite(str(source), (DATA / "suites" / f"{source}.csv").read_bytes())
    if not Path(source).expanduser().exists():
        raise InvalidInput(
            f"There is no suite or file {source}. The shipped suites are {', '.join(SHIPPED)}."
        )
    return read_suite(Path(source).name, read_file(source, MAX_FILE_BYTES))


def read_suite(name: str, data: bytes) -> list[Case]:
    """A repeated row is dropped: it would count the same evidence twice."""
    read_row = functools.partial(_case, name)
    optional = ("expected", "check", "context")
    try:
        cases = read_table(
            data, _COLUMNS, read_row, optional=optional, lists=("expected",), most_rows=MOST_CASES
        )
    except InvalidInput as error:
        raise InvalidInput(f"{name} cannot be used. {error}") from None
    return list(dict.fromkeys(cases))


def _case(suite: str, row: Mapping[str, str], separator: str) -> Case:
    check = re.sub(r"[\s_-]+", " ", row["check"].lower())
    if not check:
        check = "grounded" if row["context"] else "contains"
    if check not in CHECKS:
        raise InvalidInput(f"the check must be one of {', '.join(CHECKS)}, not {check[:40]!r}.")
    expected = _alternatives(row["expected"])
    if not expected and check not in NEED_NO_VALUE:
        raise InvalidInput(f"the check '{check}' needs a value in the column expected.")
    if check == "max words" and not re.fullmatch(r"[0-9]{1,6}", expected[0]):
        raise InvalidInput(f"max words needs a whole number, not {expected[0][:40]!r}.")
    if check == "grounded" and not row["context"]:
        raise InvalidInput("the check 'grounded' needs a passage in the column context.")
    case = Case(suite, check_text(row["input"], "The input"), check, expected, row["context"])
    check_text(case.prompt, "The input with its context")
    return case


def _alternatives(cell: str) -> tuple[str, ...]:
    """Separated by |, or given as a list."""
    try:
        values = list(ast.literal_eval(cell)) if cell.startswith("[") else cell.split("|")
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        values = cell.split("|")
    return tuple(filter(None, (str(value).strip() for value in values)))

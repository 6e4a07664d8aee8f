"""A result as a file to take away."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import pydantic_core

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def as_json(result: object) -> bytes:
    return pydantic_core.to_json(_plain(result), indent=1, inf_nan_mode="strings")


def as_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """A spreadsheet would run a cell that begins like a formula, so such text gets an apostrophe."""
    text = io.StringIO()
    for cells in (headings, *rows):
        csv.writer(text).writerow(f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in cells)
    return text.getvalue().encode("utf-8-sig")


def _plain(value: Any) -> Any:
    """A named tuple would otherwise lose its names."""
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers. Every page would wait for its import.
        return value.tolist()
    if hasattr(value, "_asdict") or isinstance(value, dict):
        return {
            key: _plain(part) for key, part in (value if isinstance(value, dict) else value._asdict()).items()
        }
    return [_plain(part) for part in value] if isinstance(value, list | tuple) else value

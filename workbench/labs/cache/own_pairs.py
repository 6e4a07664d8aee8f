"""Read a user's own pairs of prompts: from a file, a DataFrame, a list, or lines typed on the page."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from workbench.cache.stage import MAX_SEMANTIC_CHARACTERS
from workbench.core.conversation import check_text
from workbench.core.errors import InvalidInput
from workbench.core.formatting import counted
from workbench.core.notices import notice
from workbench.core.tables import MAX_FILE_BYTES, BadLine, read_file, read_table

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_PAIRS = 10_000

_TEXTS = ("question", "sentence", "prompt", "text", "query", "q", "s")


def _numbered(*marks: str) -> list[str]:
    """Such as question1 and text_a. The reader has already made an underscore a space."""
    return [f"{text}{space}{mark}" for text in _TEXTS for mark in marks for space in ("", " ")]


_COLUMNS = {
    "a": ("a", *_numbered("1", "a"), "#1 string", "stored", "stored prompt", "cached", "cached prompt",
          "original", "first", "left", "premise"),
    "b": ("b", *_numbered("2", "b"), "#2 string", "asked", "asked prompt", "new", "new prompt",
          "candidate", "second", "right", "hypothesis"),
    "same": ("same", "is same", "same meaning", "same answer", "duplicate", "is duplicate", "isduplicate",
             "label", "labels", "is paraphrase", "paraphrase", "match", "is match", "should hit",
             "equivalent", "quality"),
    "kind": ("kind", "category", "type", "topic", "source"),
    # The ids in Quora's, PAWS's and MRPC's files. They are named so that nobody is asked to rename them.
    "id": ("id", "idx"),
    "qid1": ("qid1", "#1 id"),
    "qid2": ("qid2", "#2 id"),
}  # fmt: skip
_OPTIONAL = ("kind", "id", "qid1", "qid2")
_SAME = re.compile(r"1([.,]0+)?|true|t|yes|y|same|duplicate|paraphrase|match|equivalent|hit|rewording")
_DIFFERENT = re.compile(
    r"0([.,]0+)?|false|f|no|n|different|(near )?miss"
    r"|(not|non|no) (same|duplicate|paraphrase|match|equivalent)"
)


class Pair(NamedTuple):
    stored: str
    asked: str
    same: bool
    kind: str


class OwnPairs(NamedTuple):
    source: str  # such as "mine.csv"
    pairs: tuple[Pair, ...]


PairsSource: TypeAlias = "str | os.PathLike[str] | DataFrame | Iterable[Sequence[Any] | Mapping[str, Any]]"


def load_pairs(source: "PairsSource | OwnPairs") -> OwnPairs:
    """From a path, a DataFrame, or a list of dicts or of (a, b, same)."""
    from pandas import DataFrame  # slow to import

    if isinstance(source, OwnPairs):
        return source
    if isinstance(source, str | os.PathLike):
        return read_own_pairs(Path(source).name, read_file(source, MAX_FILE_BYTES))
    if isinstance(source, DataFrame):
        rows = source.head(MAX_PAIRS + 1)
        filled = rows.astype(object).where(rows.notna(), None).dropna(how="all")
        return _from_rows("a DataFrame", filled.to_dict("records"))
    if not isinstance(source, Iterable) or isinstance(source, bytes | Mapping):
        raise InvalidInput(f"pairs must be a path, a DataFrame or a list, not {type(source).__name__}.")
    return _from_rows("a list", source)


def read_own_pairs(name: str, data: bytes) -> OwnPairs:
    pairs = read_table(data, _COLUMNS, _read_row, optional=_OPTIONAL, most_rows=MAX_PAIRS)
    return _comparable(name, pairs)


def read_typed_pairs(text: str) -> OwnPairs:
    """Each line is `a | b | same`, or a spreadsheet's cells. A whole file can be pasted too."""
    source = "the text box"
    lines = [(number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip()]
    if _has_a_header(lines[0][1]):
        return read_own_pairs(source, text.encode(errors="replace"))
    _check_count(len(lines))
    pairs = []
    for number, line in lines:
        cells = [cell.strip() for cell in line.strip().split("\t" if "\t" in line else "|")]
        try:
            if len(cells) != 3:
                raise InvalidInput("Write a prompt, |, another prompt, |, and then yes or no.")
            pairs.append(_read_row({"a": cells[0], "b": cells[1], "same": cells[2], "kind": ""}))
        except InvalidInput as error:
            raise BadLine(number, str(error)) from None
    return _comparable(source, pairs)


def together(sets: Sequence[OwnPairs]) -> OwnPairs:
    pairs = [pair for one in sets for pair in one.pairs]
    return _comparable(" and ".join(one.source for one in sets), pairs)


def _has_a_header(line: str) -> bool:
    cells = {cell.strip(' "').replace("_", " ") for cell in re.split(r"[,;|\t]", line.lower())}
    is_json = line.lstrip().startswith(('{"', "[{")) or line.strip() == "["
    return is_json or all(cells & set(_COLUMNS[name]) for name in ("a", "b"))


def _from_rows(name: str, rows: Iterable[Any]) -> OwnPairs:
    """As JSON lines, so that a table in memory is read by the same rules as a file."""
    lines = []
    for number, row in enumerate(rows, start=1):
        _check_count(number)
        if isinstance(row, tuple | list) and len(row) in (3, 4):
            row = dict(zip(("a", "b", "same", "kind"), row, strict=False))
        if not isinstance(row, Mapping):
            raise InvalidInput(f"Row {number}: a pair is (a, b, same), or a dict with those keys.")
        lines.append(json.dumps({str(key): value for key, value in row.items()}, default=str))
    if not lines:
        raise InvalidInput("There are no pairs.")
    try:
        return read_own_pairs(name, "\n".join(lines).encode())
    except BadLine as error:
        raise InvalidInput(str(error).replace("Line", "Row", 1)) from None


def _read_row(values: Mapping[str, str], _separator: str = "") -> Pair:
    label = re.sub(r"(?<=[a-z])[ _-]+", " ", values["same"].lower())
    if not (_SAME.fullmatch(label) or _DIFFERENT.fullmatch(label)):
        raise InvalidInput(
            "The label says whether one answer serves both prompts. It must be 1 or 0, yes or no, or true "
            f"or false, not {values['same'][:40]!r}."
        )
    stored = check_text(values["a"], "The first prompt")
    asked = check_text(values["b"], "The second prompt")
    return Pair(stored, asked, bool(_SAME.fullmatch(label)), values["kind"][:80])


def _check_count(pairs: int) -> None:
    if pairs > MAX_PAIRS:
        raise InvalidInput(f"The limit is {MAX_PAIRS:,} pairs. A random sample of them is enough.")


def _comparable(source: str, pairs: Sequence[Pair]) -> OwnPairs:
    """An encoder reads only the start of a long prompt, so its similarity would mislead."""
    _check_count(len(pairs))
    short = tuple(pair for pair in pairs if max(len(pair.stored), len(pair.asked)) <= MAX_SEMANTIC_CHARACTERS)
    why = f"a prompt of over {MAX_SEMANTIC_CHARACTERS} characters, which the cache matches only exactly"
    if not short:
        raise InvalidInput(f"Every pair has {why}.")
    if len(short) < len(pairs):
        notice(f"Left out: {counted(len(pairs) - len(short), 'pair')} with {why}.")
    return OwnPairs(source, short)

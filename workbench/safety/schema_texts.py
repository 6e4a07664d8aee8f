"""The text in a JSON schema, or in a list of tools, all of which a model or another server may read.

Most of it can be changed, so long as the change is the same everywhere: descriptions, examples, allowed
strings and the names of properties. A few things cannot. Inside a pattern, [PHONE_1] would mean one of
seven characters. Those are only read, and a request is refused for what they hold.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from workbench.core.knobs import Knobs
from workbench.core.tools import read_tools

Change = Callable[[str], str]

_BY_NAME = frozenset({"properties", "$defs", "definitions", "dependentSchemas"})  # their keys are no keywords
_MACHINERY = frozenset({"$id", "$ref", "$schema", "format", "required", "type"})
_ILLUSTRATIONS = frozenset({"default", "example", "examples"})
_ALLOWED_VALUES = frozenset({"const", "enum"})
_FEWEST_PERSONAL_DIGITS = 7  # a local phone number
_CLASS_OF_ONE = re.compile(r"\[(\\\W|[^\]\\^])\]")  # [.] is a common way to write a dot
# A class, an escape such as \d, a repeat, or punctuation that groups and chooses.
_PATTERN_SYNTAX = re.compile(r"(\\\W)|\[(?:\\.|[^\]\\])*+\]?|\\\w|\.?[*+?]|\{[\d,]*\}|[()|^$]")


def with_schema_texts(document: str, change: Change) -> str:
    if not document:
        return document
    given = json.loads(document)
    changed = _in_schema(given, change, keyword="")
    return document if changed == given else json.dumps(changed)


def fixed_texts(knobs: Knobs) -> Iterator[tuple[str, str]]:
    """What cannot be changed without changing the schema's meaning, each with words for where it stands."""
    for tool in read_tools(knobs.tools):
        yield "A tool's name", tool.name
        yield from _fixed_in(tool.parameters, keyword="")
    if knobs.json_schema:
        yield from _fixed_in(json.loads(knobs.json_schema), keyword="")


def _in_schema(value: Any, change: Change, keyword: str, field: str = "") -> Any:
    """`keyword` is the key that the value stands under, and `field` the property that it describes."""
    if keyword in _ILLUSTRATIONS or keyword in _ALLOWED_VALUES:
        return _in_data(value, change, field, changes_numbers=keyword in _ILLUSTRATIONS)
    if isinstance(value, list):
        return [_in_schema(inner, change, keyword, field) for inner in value]
    if isinstance(value, dict):
        changed = {}
        for key, inner in value.items():
            name = key if keyword == "patternProperties" else _as_name(key, change)
            if keyword in _BY_NAME:
                changed[name] = _in_schema(inner, change, "", field=name)
            else:
                changed[name] = _in_schema(inner, change, key, field)
        return changed
    if not isinstance(value, str) or keyword == "pattern":
        return value
    if keyword == "name" and re.fullmatch(r"[\w.-]+", value):
        return value
    return _as_name(value, change) if keyword in _MACHINERY else change(value)


def _in_data(value: Any, change: Change, field: str, *, changes_numbers: bool) -> Any:
    """In a sample value, a key such as "type" is no keyword."""
    if isinstance(value, list):
        return [_in_data(inner, change, field, changes_numbers=changes_numbers) for inner in value]
    if isinstance(value, dict):
        changed = {}
        for key, inner in value.items():
            name = _as_name(key, change)
            changed[name] = _in_data(inner, change, name, changes_numbers=changes_numbers)
        return changed
    if isinstance(value, str):
        return _as_value_of(field, value, change)
    if isinstance(value, int) and changes_numbers:
        text = _as_value_of(field, str(value), change)
        return value if text == str(value) else text
    return value


def _as_value_of(field: str, text: str, change: Change) -> str:
    """A bare number is known for a phone or an SSN only by its field's name, so that is read with it."""
    cue = f"{field}:"
    changed = change(cue + text)
    return changed.removeprefix(cue) if changed.startswith(cue) else change(text)


def _as_name(name: str, change: Change) -> str:
    """A plain name stays, or the model that finds people's names might take "string" for one."""
    digits = sum(character.isdigit() for character in name)
    is_plain = digits < _FEWEST_PERSONAL_DIGITS and not re.search(r"[\s@]|(?:\d+\.){3}", name)
    return name if is_plain else change(name)


def _fixed_in(value: Any, keyword: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        for inner in value:
            yield from _fixed_in(inner, keyword)
    elif isinstance(value, dict):
        if "minimum" in value and value["minimum"] == value.get("maximum"):
            yield from _fixed_in(value["minimum"], "const")  # it is the only number allowed
        for key, inner in value.items():
            if keyword == "patternProperties":
                yield from _fixed_in(key, "pattern")
            yield from _fixed_in(inner, keyword if keyword in _ALLOWED_VALUES else key)
    elif isinstance(value, str) and keyword == "pattern":
        yield "A pattern in the schema", _literal_text(value)
    elif isinstance(value, int) and keyword in _ALLOWED_VALUES:
        yield "An allowed number in the schema", str(value)


def _literal_text(pattern: str) -> str:
    r"""What a pattern spells out. ^jo@example\.net$ spells an address, and ^\w+@example\.net$ does not."""

    def literal(found: re.Match[str]) -> str:
        if only_member := _CLASS_OF_ONE.fullmatch(found[0]):
            return only_member[1][-1]
        escaped = found[1]
        return escaped[1] if escaped else "|"

    return _PATTERN_SYNTAX.sub(literal, pattern)

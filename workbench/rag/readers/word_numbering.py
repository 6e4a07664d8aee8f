"""Word's clause numbers, such as 1.2 or (b). The file holds none of them, only the rules to count by.

A paragraph, or its style, names a list and a level. The list names a definition, which gives each level a
first number, a kind of numeral and a pattern such as "%1.%2". Lists with one definition share its counters.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from workbench.rag.readers.numerals import numeral

_LEVELS = 9
_LONGEST_PATTERN = 100
_LONGEST_ANCESTRY = 20  # styles can be based on each other in a circle
_NUMERALS = {
    "decimalZero": "01", "lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I",
}  # fmt: skip


def attribute(element: Any, name: str) -> str | None:
    """Word's attributes are in their element's namespace, which differs between its two formats."""
    namespace = element.tag.rpartition("}")[0]
    value: str | None = element.get(f"{namespace}}}{name}")
    return value


def setting(element: Any, path: str) -> str | None:
    """The value at a path such as "pPr/pStyle". A switch that is there with no value is on."""
    found = None if element is None else element.find("{*}" + path.replace("/", "/{*}"))
    if found is None:
        return None
    value = attribute(found, "val")
    return "1" if value is None else value


def is_on(switch: str | None) -> bool:
    return switch not in (None, "0", "false", "off")


def _by(name: str, parent: Any, tag: str) -> dict[str | None, Any]:
    return {} if parent is None else {attribute(child, name): child for child in parent.iterfind("{*}" + tag)}


class Styles:
    def __init__(self, part: Any) -> None:
        self._styles = _by("styleId", part, "style")
        self._found: dict[tuple[str | None, str], str | None] = {}

    def setting(self, style_id: str | None, path: str) -> str | None:
        if (style_id, path) not in self._found:
            values = (setting(self._styles[one], path) for one in self.ancestry(style_id))
            self._found[style_id, path] = next((value for value in values if value is not None), None)
        return self._found[style_id, path]

    def ancestry(self, style_id: str | None) -> Iterator[str]:
        for _ in range(_LONGEST_ANCESTRY):
            if style_id is None or style_id not in self._styles:
                return
            yield style_id
            style_id = setting(self._styles[style_id], "basedOn")


class Numbering:
    def __init__(self, part: Any, styles: Styles) -> None:
        self._styles = styles
        self._lists = _by("numId", part, "num")
        self._definitions = _by("abstractNumId", part, "abstractNum")
        self._counters: dict[str | None, dict[int, int]] = defaultdict(dict)
        self._begun: set[tuple[str | None, int]] = set()

    def count(self, paragraph: Any) -> str:
        """The paragraph's number, or "" if it has a bullet or nothing. Give it each paragraph, in order."""
        style = setting(paragraph, "pPr/pStyle")
        list_id = setting(paragraph, "pPr/numPr/numId") or self._styles.setting(style, "pPr/numPr/numId")
        if list_id not in self._lists:
            return ""
        definition_id = self._definition_of(list_id)
        levels, restarts = self._levels(list_id, definition_id)
        depth = self._depth(paragraph, style, levels)
        if depth not in levels:
            return ""
        counters = self._counters[definition_id]
        for outer in range(depth):  # a level that was skipped counts as begun
            counters.setdefault(outer, _first(levels.get(outer)))
        if depth in restarts and (list_id, depth) not in self._begun:
            counters[depth] = restarts[depth]
        elif depth in counters:
            counters[depth] += 1
        else:
            counters[depth] = restarts.get(depth, _first(levels[depth]))
        self._begun.add((list_id, depth))
        for inner in range(depth + 1, _LEVELS):
            if depth < int(setting(levels.get(inner), "lvlRestart") or inner):
                counters.pop(inner, None)
        return _label(levels, depth, counters)

    def _definition_of(self, list_id: str | None) -> str | None:
        """A definition can stand for a list style, whose own list has the real one."""
        definition_id = setting(self._lists[list_id], "abstractNumId")
        if list_style := setting(self._definitions.get(definition_id), "numStyleLink"):
            linked = self._lists.get(self._styles.setting(list_style, "pPr/numPr/numId"))
            return setting(linked, "abstractNumId")
        return definition_id

    def _levels(
        self, list_id: str | None, definition_id: str | None
    ) -> tuple[dict[int, Any], dict[int, int]]:
        """Each level's rules, and the numbers at which this list begins its levels again."""
        defined = _by("ilvl", self._definitions.get(definition_id), "lvl")
        levels = {int(depth or 0): level for depth, level in defined.items()}
        restarts = {}
        for depth, override in _by("ilvl", self._lists[list_id], "lvlOverride").items():
            level = override.find("{*}lvl")
            if level is not None:
                levels[int(depth or 0)] = level
            if start := setting(override, "startOverride"):
                restarts[int(depth or 0)] = int(start)
        return {depth: level for depth, level in levels.items() if 0 <= depth < _LEVELS}, restarts

    def _depth(self, paragraph: Any, style: str | None, levels: dict[int, Any]) -> int:
        if own := setting(paragraph, "pPr/numPr/ilvl"):
            return int(own)
        linked = {setting(level, "pStyle"): depth for depth, level in levels.items()}
        for ancestor in self._styles.ancestry(style):
            if ancestor in linked:
                return linked[ancestor]
        return int(self._styles.setting(style, "pPr/numPr/ilvl") or 0)


def _first(level: Any) -> int:
    return int(setting(level, "start") or 0)


def _label(levels: dict[int, Any], depth: int, counters: dict[int, int]) -> str:
    if setting(levels[depth], "numFmt") == "bullet":
        return ""
    is_legal = is_on(setting(levels[depth], "isLgl"))  # so that Article IV has a section 4.1

    def number(placeholder: re.Match[str]) -> str:
        shown = int(placeholder[1]) - 1
        kind = setting(levels.get(shown), "numFmt") or ""
        if kind == "none":
            return ""
        style = "1" if is_legal and kind != "decimalZero" else _NUMERALS.get(kind, "1")
        return numeral(counters.get(shown, 1), style, repeats_letters=True)

    pattern = setting(levels[depth], "lvlText") or ""
    return re.sub("%([1-9])", number, pattern[:_LONGEST_PATTERN]).strip()

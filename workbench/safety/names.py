"""Redact names and street addresses, which have no pattern, with a named-entity model.

The model marks people and places. A place alone ("Paris") is nobody's secret, so it is an address only
with a house number beside it, and then the town and postcode that follow go too.
"""

import re
from collections.abc import Callable, Sequence

from workbench.safety.escapes import Label, Reading
from workbench.safety.pii import Labeller, Redaction
from workbench.safety.stand_ins import STAND_IN

Entity = tuple[int, int, str]  # start, end, and PER, LOC, ORG or MISC

_UNQUOTED = re.compile(r'\w[^"]*')  # a label that swallowed a quote would break JSON
_STREET = (
    r"(?:street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|ct|place|square|terrace)\b\.?"
)
_NUMBERED_STREET = re.compile(
    rf"\b\d{{1,5}}[A-Za-z]?,? (?:(?:[A-Z][\w'.]*|\d+(?:st|nd|rd|th)) ){{1,3}}(?i:{_STREET})"
)
_NUMBER_BEFORE = re.compile(
    r"\b(?!1[5-9]\d\d\b|20\d\d\b)\d{1,5}[A-Za-z]?,? (?:(?:rue|via|calle|de|du|la) )*\Z"
)
_NUMBER_AFTER = re.compile(r"\.? (?!1[5-9]\d\d\b|20\d\d\b)\d{1,4}[a-z]?\b(?= ?[,.\n]|\Z)")
_REST = re.compile(
    r"(?:[, \n]{1,3}(?:(?i:apt|suite|flat|unit)\.? ?\w+"
    r"|[A-Z]{2} \d{5}|\d{4,6}\b|[A-Z]{1,2}\d\w? \d[A-Z]{2}))*"
)


def redact_entities(
    reading: Reading, entities: Sequence[Entity], keep: Callable[[str], bool], label: Labeller
) -> Redaction:
    text = reading.plain
    addresses = _addresses(text, {start: end for start, end, kind in entities if kind == "LOC"})
    spans = [(*span, "ADDRESS") for span in addresses]
    spans += [(start, end, "NAME") for start, end, kind in entities if kind == "PER"]
    stand_ins = {at for found in STAND_IN.finditer(text) for at in range(*found.span())}
    labels = []
    kinds = []
    position = 0
    for start, end, kind in sorted(spans, key=lambda span: (span[0], -span[1])):
        is_placeholder = start in stand_ins or text[start - 1 : start] == "["  # it can look like a name
        if start < position or is_placeholder:
            continue
        kinds.append(kind)
        position = end
        if not keep(kind):
            for part in _UNQUOTED.finditer(text, start, end):
                labels.append(Label(part.start(), part.end(), label(kind, part[0])))
    return Redaction(reading.written(labels), tuple(kinds))


def _addresses(text: str, places: dict[int, int]) -> list[tuple[int, int]]:
    streets = [street.span() for street in _NUMBERED_STREET.finditer(text)]
    for start, end in places.items():
        if number := _NUMBER_BEFORE.search(text, max(0, start - 24), start):
            streets.append((number.start(), end))
        elif number := _NUMBER_AFTER.match(text, end):
            streets.append((start, number.end()))
    return [(start, _end_of_address(text, end, places)) for start, end in streets]


def _end_of_address(text: str, end: int, places: dict[int, int]) -> int:
    while rest := _REST.match(text, end):
        end = rest.end()
        following = (
            places[at] for at in range(end + 1, end + 4) if at in places and not text[end:at].strip(", \n")
        )
        town_end = next(following, None)
        if town_end is None:
            break
        end = town_end
    return end

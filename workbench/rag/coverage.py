"""Does the passage that was found answer the question, or is it only on the same topic?

A search always has a best result, and a citation makes it look right. So the reader is told which case
holds. The limits on the reranker's score were chosen on the development questions in benchmarks/data.
"""

import re
from typing import Literal, NamedTuple

from workbench.core.conversation import Passage
from workbench.core.words import content_terms
from workbench.rag.follow_ups import Query

Level = Literal[
    "answered", "close call", "other words", "question alone", "unsure", "not covered", "not judged"
]

ANSWERED = 4.5
_COVERED = -3.0
_COVERED_IF_EXPANDED = 1.0  # a passage that answers nearly always has a stored question that raises its score
_CLEAR_LEAD = 1.5
_WANTS_A_FIGURE = re.compile(r"(?i)\bhow (?:many|much)\b")
_FIGURE = re.compile(
    r"(?i)\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty|thirty|forty"
    r"|fifty|sixty|seventy|eighty|ninety|hundred|thousand|million|dozen|half|twice|third|quarter|tenth|free)s?\b"
)
_THING = re.compile(r"(?i)\b(?:an?|the|my|our|for|in) (?=(\w+))")
_PER_UNIT = re.compile(r"(?i)\bper (?!cent)(\w+)")
_VERSUS = re.compile(r"(?i)\b(?:vs|versus|compared (?:to|with)|differ(?:s|ent)? from)\b")
_BETWEEN = re.compile(r"(?i)\b(?:between|compare) (.+?) (?:and|with|to) (.+)")


class Coverage(NamedTuple):
    level: Level
    reason: str


def lowest_covering(*, expanded: bool) -> float:
    """Below this score, a passage does not cover the question."""
    return _COVERED_IF_EXPANDED if expanded else _COVERED


def judge(
    query: Query, passage: Passage, score: float, runner_up: float | None, *, expanded: bool = False
) -> Coverage:
    """`score` is the reranker's for the passage, and `runner_up` for the next best, if that was close."""
    scored = f"The best passage scores {score:.1f}"
    floor = lowest_covering(expanded=expanded)
    if score < floor:
        return Coverage("not covered", f"{scored}, below {floor:g}.")
    if score < ANSWERED:
        return Coverage("unsure", f"{scored}, and an answer needs {ANSWERED:g}.")
    if lack := _lack(query, passage):
        return Coverage("unsure", f"{scored}, but {lack}.")
    if runner_up is not None and score - runner_up < _CLEAR_LEAD:
        return Coverage("close call", f"{scored}, but another scores {runner_up:.1f}.")
    if not expanded and _has_other_words(query.question, passage):
        return Coverage("other words", f"{scored}, but it lacks a thing that the question names.")
    if query.lost_lead_in:
        return Coverage("question alone", f"{scored}, but only for the closing question.")
    return Coverage("answered", f"{scored}, which reaches {ANSWERED:g}.")


def _lack(query: Query, passage: Passage) -> str:
    """A reranker rewards the topic. It does not notice that what was asked for is missing."""
    extract = passage.extracts[0] if passage.extracts else ""
    held = content_terms(f"{passage.title} {passage.section} {extract}")
    if _WANTS_A_FIGURE.search(query.question) and not _FIGURE.search(extract):
        return "it gives no figure"
    if not all(_gives_rate(extract, unit) for unit in _PER_UNIT.findall(query.question)):
        return "it gives no rate in the unit that was asked for"
    if any(side and not side & held for side in _sides(query.question)):
        return "it speaks of only one side of the comparison"
    asked = content_terms(query.question)
    if _is_spread_over_rows(asked, extract):
        return "no one row of its table holds all that was asked"
    if query.context and 2 * len(asked & held) < max(1, len(asked)):
        return "it matches the earlier question more than this one"
    return ""


def _has_other_words(question: str, passage: Passage) -> bool:
    """To a reranker, the tenant's notice will do for the landlord's. A synonym is doubted too, at a cost."""
    asked = content_terms(" ".join(_THING.findall(question)))
    return bool(asked - content_terms(f"{passage.title} {passage.section} {passage.text}"))


def _is_spread_over_rows(asked: set[str], extract: str) -> bool:
    rows = [content_terms(line) for line in extract.splitlines() if line.startswith("|")]
    if len(rows) < 2:
        return False
    header, *body = rows
    in_cells = (asked & set().union(*body)) - header
    return not any(in_cells <= row for row in body)


def _gives_rate(text: str, unit: str) -> bool:
    return bool(re.search(rf"(?i)(?:\b(?:per|an?|each|every|one) (?:\w+ )?|/){unit}", text))


def _sides(question: str) -> list[set[str]]:
    """For a comparison, the words that only its first side has, and those that only its second has."""
    between = _BETWEEN.search(question)
    sides = between.groups() if between else _VERSUS.split(question, maxsplit=1)
    if len(sides) < 2:
        return []
    first, second = (content_terms(side) for side in sides)
    return [first - second, second - first]

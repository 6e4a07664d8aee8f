"""The cards that a reader's interviews have brought up.

A missed point brings up the cards that name it. If none does, the rubric itself makes one, from the point's
"what if" question. So every miss comes round again, even in a teacher's own walkthrough.
"""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.core.words import sentences
from workbench.course.cards.card import ReasonCard
from workbench.course.cards.deck import Entry, deck
from workbench.course.interview.attempt import Attempt
from workbench.course.interview.interview import WEIGHTS, Interview
from workbench.course.interview.standings import Standing, standings, traps_taken
from workbench.course.interview.topics import Topic
from workbench.course.interview.walkthrough import Point


class Miss(NamedTuple):
    entry: Entry
    at: float
    urgency: tuple[float, int]  # the latest interview comes first, and within it the steps that weigh most


def misses(attempts: Sequence[Attempt]) -> dict[str, Miss]:
    """By the card's id, with the latest miss of each."""
    found: dict[str, Miss] = {}
    for attempt in attempts:
        interview = Interview(attempt, attempt.started_at)
        for step, at in attempt.answered_at.items():
            if step == "clarify" or not interview.is_revealed(step):
                continue
            missed_at = max(at, attempt.ended_at or at) if attempt.mode == "mock" else at
            for id, entry in _cards_for(interview, step):
                if id not in found or found[id].at < missed_at:
                    found[id] = Miss(entry, missed_at, (attempt.started_at, WEIGHTS.get(step, 1)))
    return found


def _cards_for(interview: Interview, step: str) -> Iterator[tuple[str, Entry]]:
    name = interview.attempt.name
    for topic in interview.topics(step):
        if step == "estimate" and interview.estimate_of(topic.name).mark < 1:
            yield from _naming(topic.name, name).items()
        for trap in traps_taken(interview.attempt, topic):
            yield from _naming(trap.point, name).items()
        for text in (one.point for one in standings(interview.attempt, topic) if _was_missed(one)):
            if written := _naming(text, name):
                yield from written.items()
            elif step != "summary":  # whose points only repeat the others
                digest = hashlib.sha256(text.encode()).hexdigest()[:12]
                card = _from_the_rubric(interview, text, topic.points[text])
                follows = "" if topic.points[text].ask else _question_of(interview, topic)
                yield f"{name}/{digest}", Entry(card, walkthrough=name, follows=follows)


def _question_of(interview: Interview, topic: Topic) -> str:
    """Days later, a follow-up such as "What does the asker get?" means nothing without it."""
    return interview.truth.fill(topic.question or interview.walkthrough.step(topic.step).prompt)


def _was_missed(standing: Standing) -> bool:
    """It counts too if the interviewer had to name the point. An unsure mark waits for the reader."""
    if standing.verdict == "made":
        return standing.help in ("why", "what_if")
    return standing.verdict != "unsure"


def _naming(point: str, walkthrough: str) -> dict[str, Entry]:
    cards = _cards_by_point().get(point, {})
    if point.startswith("sums."):  # another walkthrough may have a sum of the same name
        return {id: entry for id, entry in cards.items() if entry.walkthrough in ("", walkthrough)}
    return cards


@functools.cache
def _cards_by_point() -> dict[str, dict[str, Entry]]:
    by_point: dict[str, dict[str, Entry]] = defaultdict(dict)
    for id, entry in deck().items():
        for point in entry.card.points:
            by_point[point][id] = entry
    return by_point


def _from_the_rubric(interview: Interview, text: str, point: Point) -> ReasonCard:
    fill = interview.truth.fill
    why = fill(point.why)
    if question := point.ask or point.what_if:
        says = tuple(map(fill, (*point.says, text)))
        answer = f"{fill(text)} {why}"
        return ReasonCard(ask=fill(question), answer=answer, says=says, wrong=tuple(map(fill, point.wrong)))
    start, end = next(iter(sentences(why)), (0, len(why)))
    return ReasonCard(ask=f"“{fill(text)}” Why does that matter?", answer=why, says=(why[start:end],))

"""Where each point of a topic stands, after all that was said about it.

The candidate's own ruling comes first. Otherwise the latest clear verdict holds, so a revision can repair an
answer or spoil it. A point earns less for each rung of help that came before it was made, as it would with a
person: an interviewer who has had to name the idea no longer learns whether the candidate knew it.
"""

from dataclasses import dataclass
from statistics import fmean

from workbench.course.interview.attempt import Attempt
from workbench.course.interview.exchange import Move
from workbench.course.interview.topics import Topic
from workbench.marking.marks import Verdict

CREDIT_AFTER: dict[Move, float] = {"nudge": 0.75, "contradiction": 0.75, "why": 0.5, "what_if": 0.25}
_CREDIT_FOR_GRADE = {"weak": 0.25, "good": 0.7, "great": 1.0}


@dataclass(frozen=True)
class Standing:
    point: str
    verdict: Verdict = "missing"
    quote: str = ""
    help: Move | None = None  # the most that came before the verdict
    is_ruled: bool = False  # by the candidate

    @property
    def is_in_doubt(self) -> bool:
        """The marker is often wrong about a contradiction, so the candidate is asked about those too."""
        return self.verdict in ("unsure", "contradicted")

    @property
    def credit(self) -> float:
        if self.verdict != "made":
            return 0
        return CREDIT_AFTER[self.help] if self.help else 1


def standing_of(attempt: Attempt, topic: Topic, point: str) -> Standing:
    heard = _as_heard(attempt, topic, point)
    if point in attempt.covered.get(topic.key, ()):
        return Standing(point, "made", heard.quote, heard.help, is_ruled=True)
    if point in attempt.disowned.get(topic.key, ()):
        return Standing(point, "missing", heard.quote, is_ruled=True)
    was_picked = point in (*attempt.asked, *attempt.committed)
    if was_picked and heard.verdict != "made":
        return Standing(point, "made")
    if _was_said_aloud(attempt, topic):
        return Standing(point, "unsure")
    return heard


def standings(attempt: Attempt, topic: Topic) -> list[Standing]:
    return [standing_of(attempt, topic, point) for point in topic.points]


def traps_taken(attempt: Attempt, topic: Topic) -> list[Standing]:
    every = [standing_of(attempt, topic, trap) for trap in topic.traps]
    return [standing for standing in every if standing.verdict == "made"]


def topic_mark(attempt: Attempt, topic: Topic) -> float:
    if topic.name in attempt.grades:
        return _CREDIT_FOR_GRADE[attempt.grades[topic.name]]
    right = fmean(standing.credit for standing in standings(attempt, topic))
    # Promising everything must not pay, so the share of the traps that were taken comes off.
    wrong = len(traps_taken(attempt, topic)) / len(topic.traps) if topic.traps else 0
    return max(0, right - wrong)


def _as_heard(attempt: Attempt, topic: Topic, point: str) -> Standing:
    standing = Standing(point)
    help_so_far: Move | None = None
    for exchange in attempt.exchanges_on(topic.key):
        if exchange.about == point and exchange.move in CREDIT_AFTER:
            help_so_far = exchange.move
        for finding in exchange.heard.findings if exchange.heard else ():
            if finding.point == point and _replaces(finding.verdict, standing.verdict):
                standing = Standing(point, finding.verdict, finding.quote, help_so_far)
    return standing


def _replaces(new: Verdict, old: Verdict) -> bool:
    if new == "unsure":
        return old in ("missing", "contradicted")
    return new not in ("missing", old)


def _was_said_aloud(attempt: Attempt, topic: Topic) -> bool:
    """A stored mock with no transcript was answered aloud, and only its candidate knows what they said."""
    if attempt.mode != "mock" or attempt.transcript or topic.step in ("clarify", "requirements"):
        return False
    is_ruled_on = topic.key in attempt.covered or topic.key in attempt.disowned
    return not (is_ruled_on or topic.name in attempt.grades)

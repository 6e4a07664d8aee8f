"""Marking on this machine, in three rounds of reading.

1. Each point is read beside the passage of the answer that is nearest to it. If it seems contradicted, the
   words that would be quoted back are read again, alone.
2. The points' other statements are read, nearest first, for as long as a budget of words lasts.
3. Where a point seems made and the candidate then says "scratch that", the words before that are read
   alone. If they make the point, it is the point that was taken back.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from workbench.marking.head import Chances, Head
from workbench.marking.marks import Mark, Point, Verdict
from workbench.marking.passages import PASSAGE_WORDS, Answer, Passage, Sentence
from workbench.marking.wording import find_retraction, is_list_of_terms, may_take_back, only_retracts
from workbench.workers.models import Reader

NAME = "entailment model"

_UNRELATED_BELOW = 0.05  # in nearness. Such a passage is not read at all
# A point that has other statements shares its time with them.
_FIRST_PASSAGE_WORDS = 60
_OTHER_PASSAGE_WORDS = 30
_OTHER_WORDS_PER_POINT = 35
_OTHER_WORDS_PER_ANSWER = 100
_OTHERS_WORTH_READING_FROM = 0.25  # in nearness
_SETTLED_PENALTY = 0.2  # a point that is already made waits behind those that are not
# Each further statement is another chance of a false match, so it must be surer than the point itself.
_OTHER_STATEMENT_FROM = 0.7
_QUOTED_BESIDE_FROM = 0.75  # of the attention that the best sentence got
_FEWEST_WORDS_TAKEN_BACK = 3


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    start: int = 0  # of the evidence, in the answer
    end: int = 0
    chance_made: float = 0


class _Other(NamedTuple):
    place: int  # of its point
    passage: Passage
    is_misconception: bool


class LocalMarker:
    def __init__(self, reader: Reader, head: Head) -> None:
        self._reader = reader
        self._head = head

    def mark(self, text: str, points: Sequence[Point], question: str) -> list[Mark]:
        statements = [one for point in points for one in (point.text, *point.also, *point.misconceptions)]
        answer = Answer(text, question, statements, self._reader.embed)
        if not answer.sentences:
            return [Mark(point.text, "missing", "", NAME) for point in points]

        # The points themselves.
        passages = [_first_passage(answer, point) for point in points]
        findings = self._read(answer, passages)
        for place, passage in enumerate(passages):
            if findings[place].verdict == "contradicted":
                findings[place] = self._if_the_quote_contradicts(passage, findings[place])

        # Their other statements.
        others = _worth_reading(answer, points, findings)
        deciding = [point.text for point in points]
        for other, finding in zip(others, self._read(answer, [one.passage for one in others]), strict=True):
            if other.is_misconception and finding.verdict == "made":
                finding = self._unless_taken_back(answer, other.passage.statement, finding)
            combined = _combined(findings[other.place], finding, other.is_misconception)
            if combined is finding:
                deciding[other.place] = other.passage.statement
            findings[other.place] = combined

        # Changes of mind.
        marks = []
        for point, statement, finding in zip(points, deciding, findings, strict=True):
            if finding.verdict in ("made", "unsure"):
                finding = self._unless_taken_back(answer, statement, finding)
            marks.append(Mark(point.text, finding.verdict, text[finding.start : finding.end], NAME))
        return marks

    def _read(self, answer: Answer, passages: Sequence[Passage]) -> list[Finding]:
        related = list(dict.fromkeys(one for one in passages if one.nearness >= _UNRELATED_BELOW))
        readings = self._reader.read([passage.pair for passage in related])
        findings = {
            passage: _finding(answer, passage, self._head.chances(reading.state), reading.attention.tolist())
            for passage, reading in zip(related, readings, strict=True)
        }
        return [findings.get(passage, Finding("missing")) for passage in passages]

    def _verdict_on(self, passage: Passage) -> Verdict:
        (reading,) = self._reader.read([passage.pair])
        return self._head.chances(reading.state).verdict

    def _if_the_quote_contradicts(self, passage: Passage, finding: Finding) -> Finding:
        """Beside a sentence that makes the point, an exception or a fallback can sound like its opposite."""
        quoted = tuple(one for one in passage.sentences if finding.start <= one.start < finding.end)
        if quoted == passage.sentences or any(may_take_back(one.text) for one in passage.sentences):
            return finding
        verdict = self._verdict_on(replace(passage, sentences=quoted))
        if verdict == "missing":
            return Finding("missing")
        return finding if verdict == "contradicted" else replace(finding, verdict="unsure")

    def _unless_taken_back(self, answer: Answer, statement: str, finding: Finding) -> Finding:
        """The model tends to overlook a retraction. But "That's wrong" may as well reject a rival idea."""
        following = next((one for one in answer.sentences if one.start >= finding.end), None)
        end = following.end if following else finding.end
        cue = find_retraction(answer.text, finding.start, end)
        if cue is None:
            return finding
        before = answer.text[finding.start : cue].strip()
        if len(before.split()) < _FEWEST_WORDS_TAKEN_BACK:
            return finding
        alone = Passage(statement, (Sentence(before, finding.start, cue),), nearness=1)
        if self._verdict_on(alone) not in ("made", "unsure"):
            return finding
        # If it goes on to say more, it may be correcting a detail and keeping the point.
        end = next(one.end for one in answer.sentences if one.end > cue)
        return Finding(
            "contradicted" if only_retracts(answer.text[cue:end]) else "unsure", finding.start, end
        )


def _first_passage(answer: Answer, point: Point) -> Passage:
    return answer.passage(point.text, _FIRST_PASSAGE_WORDS if point.also else PASSAGE_WORDS)


def _finding(answer: Answer, passage: Passage, chances: Chances, attention: list[float]) -> Finding:
    verdict = chances.verdict
    if verdict == "missing":
        return Finding(verdict)
    quoted = _evidence(answer, passage, attention)
    start = quoted[0].start
    end = quoted[-1].end
    # Terse notes can look like a list of terms, so the candidate is asked and not refused.
    is_a_list = is_list_of_terms(answer.text[start:end]) and not is_list_of_terms(passage.statement)
    return Finding("unsure" if verdict == "made" and is_a_list else verdict, start, end, chances.made)


def _evidence(answer: Answer, passage: Passage, attention: list[float]) -> list[Sentence]:
    """The sentence that the model looked at most, with its neighbours if they got nearly as much."""
    looked_at = dict(zip(passage.sentences, attention, strict=True))
    best = max(looked_at, key=looked_at.__getitem__)
    enough = _QUOTED_BESIDE_FROM * looked_at[best]
    place = answer.sentences.index(best)
    nearby = answer.sentences[max(0, place - 1) : place + 2]
    return [sentence for sentence in nearby if sentence in looked_at and looked_at[sentence] >= enough]


def _worth_reading(answer: Answer, points: Sequence[Point], findings: Sequence[Finding]) -> list[_Other]:
    others = []
    for place, point in enumerate(points):
        is_made = findings[place].verdict == "made"
        for statement in () if is_made else point.also:
            others.append(_Other(place, answer.passage(statement, _OTHER_PASSAGE_WORDS), False))
        for statement in () if findings[place].verdict == "contradicted" else point.misconceptions:
            others.append(_Other(place, answer.passage(statement, _OTHER_PASSAGE_WORDS), True))

    def promise(other: _Other) -> float:
        return other.passage.nearness - _SETTLED_PENALTY * (findings[other.place].verdict == "made")

    budget = _OTHER_WORDS_PER_ANSWER + _OTHER_WORDS_PER_POINT * len(points)
    chosen = []
    for other in sorted(others, key=promise, reverse=True):
        if budget > 0 and other.passage.nearness >= _OTHERS_WORTH_READING_FROM:
            chosen.append(other)
            budget -= other.passage.words + len(other.passage.statement.split())
    return sorted(chosen, key=lambda other: other.is_misconception)  # which then have the last word


def _combined(so_far: Finding, other: Finding, is_misconception: bool) -> Finding:
    """What is known of a point, after one more of its statements has been read."""
    if is_misconception:
        if other.verdict != "made" or other.chance_made < _OTHER_STATEMENT_FROM:
            return so_far
        return Finding("unsure" if so_far.verdict == "made" else "contradicted", other.start, other.end)
    if other.verdict == "made" and other.chance_made < _OTHER_STATEMENT_FROM:
        other = Finding("unsure", other.start, other.end)
    if other.verdict == "made" and so_far.verdict == "contradicted":
        return Finding("unsure", other.start, other.end)
    if other.verdict == "made" and so_far.verdict != "made":
        return other
    return other if (so_far.verdict, other.verdict) == ("missing", "unsure") else so_far

"""What an answer said: the points that it makes, the facts that it asks for, or the figure that it gives.

This is the only part of a conversation that needs a model. It changes nothing, so it can take its time while
the attempt stays open to other tabs.
"""

from typing import TYPE_CHECKING, Literal

from workbench.core.words import content_terms, numbers, sentences, terms
from workbench.course.interview.exchange import Exchange, Finding, Heard
from workbench.course.interview.interview import DESIGN_STEPS, Interview
from workbench.course.interview.matching import facts_asked_for, means
from workbench.course.interview.script import script
from workbench.course.interview.standings import standing_of, standings, traps_taken
from workbench.course.interview.walkthrough import Point, Points
from workbench.course.interview.working import figure_in
from workbench.marking import marks
from workbench.marking.wording import is_list_of_terms

if TYPE_CHECKING:
    from workbench.bench import Workbench

_OFF_TOPIC = 0.25  # the cosine to everything in the topic, below which an answer is about something else
_WORDS_OF_A_BLUFF = 30  # a shorter answer that makes no point is only thin


def models_to_hear(exchange: Exchange) -> tuple[str, ...]:
    if not exchange.answer or exchange.step == "estimate":
        return ()
    return ("embedder",) if exchange.step == "clarify" else ("embedder", "marker")


def listen(bench: "Workbench", interview: Interview, exchange: Exchange) -> Heard:
    if not exchange.answer:
        return Heard()
    if exchange.step == "estimate":
        line = interview.known.line(interview.topic(exchange.topic).name)
        gives_up = means(exchange.answer, "does_not_know") and not numbers(exchange.answer)
        return Heard(figure=figure_in(exchange.answer, line), wants_to_go_on=gives_up)
    if exchange.step == "clarify":
        return _hear_questions(bench, interview, exchange.answer)
    if interview.topic(exchange.topic).is_self_marked:
        return unmarked(interview, exchange)

    listened_for = points_listened_for(interview, exchange)
    points = [_for_the_marker(interview, exchange, text, point) for text, point in listened_for.items()]
    found = bench.mark(exchange.answer, points, question=exchange.question) if points else []
    findings = [
        Finding(point=text, verdict=mark.verdict, quote=mark.quote)
        for text, mark in zip(listened_for, found, strict=True)
    ]
    if exchange.move != "overpromise":
        _soften_traps(findings, interview, exchange)
    heard = Heard(findings=findings, marker=found[0].marker if found else "")
    traps = interview.topic(exchange.topic).traps
    withdraws = any(finding.point in traps for finding in heard.with_verdict("contradicted"))
    if heard.with_verdict("made") or withdraws:
        return heard
    is_blank = _only_admits_not_knowing(exchange.answer, points)
    if not is_blank:
        heard.flaw = _flaw(bench, interview, exchange, heard)
    if is_blank or heard.flaw == "nonsense":
        heard.findings = []  # an entailment model can take what is merely unrelated for a contradiction
    return heard


def _soften_traps(findings: list[Finding], interview: Interview, exchange: Exchange) -> None:
    """A rash promise sounds much like a sound one, so it costs nothing unless it is repeated when pressed."""
    for finding in findings:
        if finding.point not in interview.topic(exchange.topic).traps:
            continue
        if finding.verdict == "made":
            finding.verdict = "unsure"
        elif finding.verdict == "unsure" or not _may_withdraw(interview, exchange, finding.point):
            finding.verdict = "missing"


def _may_withdraw(interview: Interview, exchange: Exchange, point: str) -> bool:
    """A rash promise can be taken back when it is pressed, or by a revision after it was stood by."""
    if exchange.move != "revision":
        return exchange.move == "overpromise"
    taken = traps_taken(interview.attempt, interview.topic(exchange.topic))
    return any(standing.point == point for standing in taken)


def _only_admits_not_knowing(answer: str, points: list[marks.Point]) -> bool:
    """An answer such as "Not sure, perhaps a cache?" is a guess at a point, and is marked as one."""
    terms_of_points = content_terms(" ".join(point.text for point in points)) - {"not", "no"}
    is_a_guess = bool(content_terms(answer) & terms_of_points)
    return means(answer, "does_not_know") and not is_a_guess


def unmarked(interview: Interview, exchange: Exchange) -> Heard:
    """With no marker, every point is the candidate's to settle."""
    points = points_listened_for(interview, exchange)
    return Heard(findings=[Finding(point=point, verdict="unsure") for point in points])


def points_listened_for(interview: Interview, exchange: Exchange) -> Points:
    topic = interview.topic(exchange.topic)
    if exchange.move == "harder" and topic.harder:
        return topic.harder.points
    if exchange.move == "drawing":
        return _remedies(interview, exchange)
    if exchange.move == "overpromise":
        return {exchange.about: topic.traps[exchange.about]}
    every = topic.points | topic.traps
    if exchange.move == "revision":
        return every
    # A follow-up is about what is still open. Marking the rest again would only take time.
    return {
        text: point
        for text, point in every.items()
        if standing_of(interview.attempt, topic, text).verdict != "made"
    }


def _remedies(interview: Interview, exchange: Exchange) -> Points:
    fault, _, where = exchange.about.partition(":")
    if fault not in ("unmet", "unmet_plainly"):
        return script().remedies.get(fault, {})
    # The remedy is the box that is missing.
    need = interview.task(exchange.step).needs[where]
    component = interview.walkthrough.components[need.any_of[0]]
    names = (need.any_of[0], *component.also[:2])
    return {where: Point(why=need.why, says=tuple(f"Add a {name}." for name in names))}


def _for_the_marker(interview: Interview, exchange: Exchange, text: str, point: Point) -> marks.Point:
    fill = interview.truth.fill
    why = fill(point.why)
    start, end = sentences(why)[0] if why.strip() else (0, 0)
    reason = why[start:end].strip() or fill(text)
    says = tuple(map(fill, point.says))
    wrong = tuple(map(fill, point.wrong))
    if exchange.about == text:
        if exchange.move == "why":  # the point has just been told, so saying it back shows nothing
            return marks.Point(reason, misconceptions=wrong)
        if exchange.move == "what_if":
            says = (*says, reason)
    if _may_withdraw(interview, exchange, text):
        wrong = (reason, *script().meanings["withdraws"])
    return marks.Point(fill(text), says, wrong)


def _hear_questions(bench: "Workbench", interview: Interview, answer: str) -> Heard:
    clarify = interview.walkthrough.clarify
    embedder = bench.instruments.models.embedder
    asked, unanswered = facts_asked_for(answer, clarify, embedder)
    is_a_no = terms(answer) == ["no"]
    if not asked and "?" not in answer and (is_a_no or means(answer, "no_more_questions")):
        return Heard(wants_to_go_on=True)
    findings = [Finding(point=fact, verdict="made", quote=words) for fact, words in asked.items()]
    is_nonsense = not asked and "?" not in answer and _is_off_topic(bench, interview, "clarify", answer)
    return Heard(findings=findings, unanswered=unanswered, flaw="nonsense" if is_nonsense else "")


def _flaw(
    bench: "Workbench", interview: Interview, exchange: Exchange, heard: Heard
) -> Literal["", "nonsense", "bluff"]:
    """What is wrong with an answer that made no point, beyond that."""
    answer = exchange.answer or ""
    if exchange.move != "overpromise" and _is_off_topic(bench, interview, exchange.topic, answer):
        return "nonsense"
    if is_list_of_terms(answer):
        return "bluff"
    so_far = standings(interview.attempt, interview.topic(exchange.topic))
    if any(standing.verdict == "made" for standing in so_far):
        return ""  # someone who has made a point is not bluffing, even if this answer adds none
    is_long = len(answer.split()) >= _WORDS_OF_A_BLUFF
    takes_a_side = heard.with_verdict("contradicted")
    return "bluff" if is_long and not takes_a_side and exchange.step not in DESIGN_STEPS else ""


def _is_off_topic(bench: "Workbench", interview: Interview, key: str, answer: str) -> bool:
    topic = interview.topic(key)
    wordings = [interview.walkthrough.question]
    for exchange in interview.attempt.exchanges_on(key):
        # These moves quote the candidate, and so are near to whatever was said.
        if exchange.question and exchange.move not in ("nonsense", "contradiction", "overpromise"):
            wordings.append(exchange.question)
    for text, point in (topic.points | topic.traps).items():
        wordings += [text, point.why, *point.says, *point.wrong]
    if topic.step in DESIGN_STEPS:
        wordings += list(interview.walkthrough.components)
        wordings += [
            say for one in script().remedies.values() for point in one.values() for say in point.says
        ]
    embedder = bench.instruments.models.embedder
    cosines = embedder.embed(wordings) @ embedder.embed([answer])[0]
    return bool(cosines.max() < _OFF_TOPIC)

"""The conversation as a chat. Once marks may be shown, each stands beside the words that earned it."""

from collections.abc import Iterator, Sequence

from workbench.charts.markup import Html, Tone, chip, tag
from workbench.core.formatting import quantity
from workbench.course.interview.estimates import check_guess
from workbench.course.interview.exchange import Exchange, Finding, Move
from workbench.course.interview.interview import DESIGN_STEPS, Interview
from workbench.course.interview.standings import Standing, standing_of
from workbench.course.interview.walkthrough import STEPS

_VERDICTS: dict[str, tuple[str, Tone]] = {
    "made": ("Made", "good"),
    "contradicted": ("Contradicted", "alarm"),
    "unsure": ("Unsure", "caution"),
    "missing": ("Missing", ""),
}
_HELP = {
    "nudge": "after a nudge",
    "contradiction": "after a challenge",
    "why": "after being told",
    "what_if": "after an example",
}
# Why each follow-up was asked. A candidate learns this only afterwards, as in a real interview.
REASONS: dict[Move, str] = {
    "nudge": "Nudge",
    "why": "Why",
    "what_if": "What if",
    "contradiction": "Contradiction",
    "overpromise": "Rash promise",
    "nonsense": "Off the subject",
    "bluff": "No point made",
    "figure_off": "Figure off",
    "drawing": "From the run",
    "harder": "Harder",
}


def chat(interview: Interview, steps: Sequence[str]) -> Html:
    lines: list[Html] = []
    for step in steps:
        if exchanges := interview.attempt.exchanges_in(step):
            lines.append(tag("div", STEPS[step][0], class_="wb-step"))
        for exchange in exchanges:
            lines += _bubbles(interview, exchange)
    return tag("div", *lines, class_="wb-talk", role="log", aria_label="The conversation")


def verdict_in_words(standing: Standing) -> str:
    words = _VERDICTS[standing.verdict][0]
    if standing.verdict == "made" and standing.help:
        words += f" {_HELP[standing.help]}"
    return f"{words}, by your ruling" if standing.is_ruled else words


def verdict_chip(standing: Standing) -> Html:
    return chip(verdict_in_words(standing), _VERDICTS[standing.verdict][1])


def remarks_on(interview: Interview, exchange: Exchange) -> Iterator[tuple[str, Tone, str, str]]:
    """The marks that one answer earned: each with its tone, its point, and the words that it rests on."""
    heard = exchange.heard
    if not (heard and exchange.answer):
        return
    topic = interview.topic(exchange.topic)
    if exchange.step == "estimate":
        checked = check_guess(heard.figure, interview.estimate_of(topic.name).line)
        read = "" if checked.guess is None else f"Read as {quantity(checked.guess, checked.line.unit)}."
        yield checked.verdict.capitalize(), "good" if checked.mark == 1 else "caution", read, ""
    for finding in heard.findings:
        if finding.verdict != "missing":
            label, tone = _label(interview, exchange, finding)
            yield label, tone, interview.truth.fill(finding.point), finding.quote


def _label(interview: Interview, exchange: Exchange, finding: Finding) -> tuple[str, Tone]:
    topic = interview.topic(exchange.topic)
    label, tone = _VERDICTS[finding.verdict]
    if topic.step == "clarify" and finding.verdict == "made":
        label, tone = "Asked", "good" if finding.point in topic.points else ""
    elif finding.point in topic.traps and finding.verdict == "made":
        label, tone = "Rash promise", "alarm"
    elif finding.point in topic.traps and finding.verdict == "unsure":
        label = "May be a rash promise"
    elif finding.point in topic.traps and finding.verdict == "contradicted":
        label, tone = "Not promised", "good"
    standing = standing_of(interview.attempt, topic, finding.point)
    if standing.is_ruled and standing.verdict != finding.verdict:
        return f"{label}; you ruled {'made' if standing.verdict == 'made' else 'not made'}", ""
    return label, tone


def _bubbles(interview: Interview, exchange: Exchange) -> Iterator[Html]:
    is_revealed = interview.is_revealed(exchange.step)
    if exchange.question:
        reason = chip(REASONS[exchange.move]) if is_revealed and exchange.move in REASONS else None
        yield tag("div", reason, exchange.question, class_="wb-said interviewer")
    if exchange.answer:
        yield tag("div", exchange.answer, class_="wb-said candidate")
    elif exchange.answer == "":
        yield tag("div", tag("i", silence(exchange)), class_="wb-said candidate")
    if is_revealed:
        for label, tone, point, quote in remarks_on(interview, exchange):
            is_all_of_it = quote == exchange.answer
            words = tag("q", quote) if quote and not is_all_of_it else None
            yield tag("div", chip(label, tone), " ", point, words, class_="wb-finding")
    if exchange.reply:
        yield tag("div", exchange.reply, class_="wb-said interviewer")


def silence(exchange: Exchange) -> str:
    """What an answer with no words meant."""
    if exchange.step in DESIGN_STEPS:
        return "You ran your drawing."
    return "No more questions." if exchange.step == "clarify" else "You passed."

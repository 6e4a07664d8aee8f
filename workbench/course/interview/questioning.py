"""What the interviewer asks next. The questions are written content, and these rules choose among them.

    nonsense, or terms with no decision   is challenged, once
    a contradiction or a rash promise     is quoted back
    a point that was missed               gets a nudge, then "why does it matter?", then "what if?"
    a strong answer                       earns a harder question
    a figure that is off                  gets one more try

A topic has only a few follow-ups, and none once a mock is behind its clock.
"""

import textwrap

from workbench.core.formatting import quantity
from workbench.course.interview.exchange import Exchange, Move
from workbench.course.interview.interview import DESIGN_STEPS, Interview
from workbench.course.interview.script import script
from workbench.course.interview.standings import Standing, standing_of, standings
from workbench.course.interview.topics import Topic
from workbench.course.interview.working import with_its_unit

_MOST_FOLLOW_UPS = 3
_MOST_CLARIFYING_TURNS = 20
_STRONG_SHARE = 0.6  # of a topic's points, made with no help
_NEXT_RUNG: dict[Move, Move] = {"nudge": "why", "contradiction": "why", "why": "what_if"}
_LONGEST_QUOTE = 140


def next_question(interview: Interview, step: str) -> Exchange | None:
    """None when the interviewer has nothing more to ask in this step."""
    for topic in interview.topics(step):
        exchanges = interview.attempt.exchanges_on(topic.key)
        if not exchanges:
            return _opening(interview, topic)
        is_latest = exchanges[-1] is interview.attempt.exchanges_in(step)[-1]
        if is_latest and (question := _FollowUp(interview, topic).choose()):
            return question
    return None


def _opening(interview: Interview, topic: Topic) -> Exchange:
    fill = interview.known.fill if topic.step == "estimate" else interview.truth.fill
    asked_so_far = interview.attempt.exchanges_in(topic.step)
    lines = []
    if not interview.attempt.transcript:
        lines.append(fill(interview.walkthrough.question))
    if not asked_so_far:
        lines.append(fill(interview.walkthrough.step(topic.step).prompt))
    if topic.step == "estimate":
        title = with_its_unit(interview.known.line(topic.name))
        lines.append(script().say("work_out", interview.topics("estimate").index(topic), title=title))
    elif topic.step in DESIGN_STEPS:
        lines.append(interview.task(topic.step).targets)
    elif topic.question:
        lines.append(fill(topic.question))
    return Exchange(topic=topic.key, move="question", question="\n\n".join(lines))


class _FollowUp:
    """The choice of a follow-up to the latest answer on a topic."""

    def __init__(self, interview: Interview, topic: Topic) -> None:
        self._interview = interview
        self._topic = topic
        self._exchanges = interview.attempt.exchanges_on(topic.key)
        self._last = self._exchanges[-1]
        self._standings = standings(interview.attempt, topic)

    def choose(self) -> Exchange | None:
        if self._topic.step == "clarify":
            return self._more_to_clarify()
        if self._topic.step in DESIGN_STEPS:
            return None  # its follow-ups come from runs of the drawing: see examining.py
        has_passed = not self._last.answer
        if has_passed or self._last.move == "harder" or self._interview.is_behind(self._topic.step):
            return None
        if self._topic.step == "estimate":
            return self._on_the_figure()
        if self._topic.is_self_marked:
            return None
        follow_up = None
        if self._has_time_for_more:
            follow_up = self._challenge() or self._on_a_mistake() or self._on_a_missed_point()
        return follow_up or self._harder()

    @property
    def _has_time_for_more(self) -> bool:
        most = 1 if len(self._topic.points) == 1 else _MOST_FOLLOW_UPS
        return len(self._exchanges) - 1 < most

    @property
    def _is_strong(self) -> bool:
        unaided = sum(standing.credit == 1 for standing in self._standings)
        was_challenged = self._has_asked("nonsense") or self._has_asked("bluff")
        is_mistaken = any(standing.verdict == "contradicted" for standing in self._standings)
        return unaided >= _STRONG_SHARE * len(self._standings) and not (was_challenged or is_mistaken)

    def _challenge(self) -> Exchange | None:
        flaw = self._last.heard.flaw if self._last.heard else ""
        if not flaw or self._has_asked(flaw):
            return None
        return self._ask(flaw, self._say(flaw, quote=shortened(self._last.answer or "")))

    def _on_a_mistake(self) -> Exchange | None:
        for standing in self._standings:
            if standing.verdict == "contradicted" and not self._has_asked("contradiction", standing.point):
                written = self._topic.points[standing.point].what_if or self._say("are_you_sure")
                return self._quoting("contradiction", standing, written)
        for text, trap in self._topic.traps.items():
            standing = standing_of(self._interview.attempt, self._topic, text)
            if standing.verdict == "unsure" and standing.quote and not self._has_asked("overpromise", text):
                written = trap.what_if or self._say("can_you_keep_it", point=text)
                return self._quoting("overpromise", standing, written)
        return None

    def _on_a_missed_point(self) -> Exchange | None:
        if self._is_strong and self._has_asked("nudge"):
            return None  # a strong candidate's time is better spent on the harder question
        # A point that may have been made is the candidate's to settle, so it is not pressed.
        missed = [one.point for one in self._standings if one.verdict in ("missing", "contradicted")]
        if self._last.about in missed and self._last.move in _NEXT_RUNG:
            rung = _NEXT_RUNG[self._last.move]
            # After a contradiction, the point's "what if" has been asked already.
            if rung != "what_if" or not self._has_asked("contradiction", self._last.about):
                return self._on_rung(rung, self._last.about)
        pressed = {exchange.about for exchange in self._exchanges}
        fresh = [point for point in missed if point not in pressed]
        return self._on_rung("nudge", fresh[0]) if fresh else None

    def _on_rung(self, rung: Move, text: str) -> Exchange:
        point = self._topic.points[text]
        fill = self._interview.truth.fill
        written = {"nudge": point.nudge, "what_if": point.what_if}.get(rung)
        return self._ask(rung, fill(written) if written else self._say(rung, point=fill(text)), text)

    def _harder(self) -> Exchange | None:
        if not (self._topic.harder and self._is_strong):
            return None
        question = self._interview.truth.fill(self._topic.harder.ask)
        return self._ask("harder", self._say("harder", question=question))

    def _on_the_figure(self) -> Exchange | None:
        if self._last.heard and self._last.heard.wants_to_go_on:
            return None
        checked = self._interview.estimate_of(self._topic.name)
        if checked.guess is None and not self._has_asked("figure_unread"):
            return self._ask("figure_unread", self._say("figure_unread", problem=checked.problem))
        if checked.guess is None or checked.mark == 1 or self._has_asked("figure_off"):
            return None
        figure = quantity(checked.guess, checked.line.unit)
        direction = "high" if checked.guess > checked.line.value else "low"
        return self._ask("figure_off", self._say("figure_off", figure=figure, direction=direction))

    def _more_to_clarify(self) -> Exchange | None:
        if len(self._exchanges) >= _MOST_CLARIFYING_TURNS:
            return None
        is_done = not self._last.answer or (self._last.heard and self._last.heard.wants_to_go_on)
        if not is_done:
            return self._challenge() or self._ask("more", self._say("what_else"))
        unasked = [one.point for one in self._standings if one.verdict != "made"]
        if not unasked or self._has_asked("nudge") or self._interview.is_behind("clarify"):
            return None
        written = self._interview.known.fill(self._topic.points[unasked[0]].nudge)
        return self._ask("nudge", written or self._say("unasked"), unasked[0])

    def _quoting(self, move: Move, standing: Standing, written: str) -> Exchange:
        question = self._interview.truth.fill(written)
        said = self._say(move, quote=shortened(standing.quote), question=question)
        return self._ask(move, said, standing.point)

    def _has_asked(self, move: Move, about: str | None = None) -> bool:
        return any(one.move == move and about in (None, one.about) for one in self._exchanges)

    def _say(self, phrase: str, **words: str) -> str:
        return script().say(phrase, len(self._interview.attempt.transcript), **words)

    def _ask(self, move: Move, question: str, about: str = "") -> Exchange:
        return Exchange(topic=self._topic.key, move=move, question=question, about=about)


def shortened(words: str) -> str:
    """For quoting inside a sentence."""
    short = textwrap.shorten(words, _LONGEST_QUOTE, placeholder="…")
    return short.replace(",…", "…").rstrip(".,; ")

"""The turns of a conversation: the candidate says something, it is heard, and the interviewer carries on.

Each is a change to the stored attempt that does nothing if it has been made already. So a second click, a
reload while an answer is being marked, and a second tab can neither lose a turn nor repeat one.
"""

from collections.abc import Sequence

from workbench.course.interview.estimates import check_guess
from workbench.course.interview.exchange import Exchange, Finding, Heard
from workbench.course.interview.interview import DESIGN_STEPS, MAX_ANSWER_CHARACTERS, Interview
from workbench.course.interview.questioning import next_question, shortened
from workbench.course.interview.script import script

MAX_EXCHANGES = 600
_MOST_ABOUT_A_DRAWING = 6


def waiting_in(interview: Interview, step: str) -> Exchange | None:
    """The question that the candidate has yet to answer."""
    exchanges = interview.attempt.exchanges_in(step)
    return exchanges[-1] if exchanges and exchanges[-1].answer is None else None


def unheard(interview: Interview) -> Exchange | None:
    """The first whose answer has yet to be marked."""
    return next((exchange for exchange in interview.attempt.transcript if exchange.is_unheard), None)


def say(interview: Interview, key: str, text: str, turn: int) -> None:
    """Answer on a topic, or pass with no text. `turn` is how many of its answers the page showed."""
    text = text.strip()[:MAX_ANSWER_CHARACTERS]
    answers = answers_on(interview, key)
    is_behind = turn < len(answers)
    if is_behind and (not text or text in answers[turn:]):
        return
    step = interview.topic(key).step
    if not interview.is_open(step) or len(interview.attempt.transcript) >= MAX_EXCHANGES:
        interview.write(key, text, replaces=())
        return
    _add_answer(interview, key, text, is_reply=not is_behind)


def answers_on(interview: Interview, key: str) -> list[str]:
    exchanges = interview.attempt.exchanges_on(key)
    return [exchange.answer for exchange in exchanges if exchange.answer is not None]


def hand_in(interview: Interview, steps: Sequence[str]) -> None:
    """Words that are still in the box when a step ends count as said."""
    if interview.attempt.ended_at:
        return
    for step in steps:
        if interview.is_revealed(step):
            continue
        for topic in interview.topics(step):
            if draft := interview.notes_on(topic.key).current.strip():
                _add_answer(interview, topic.key, draft, is_reply=True)


def pick_question(interview: Interview, fact: str) -> None:
    """Ask one of the questions that guided mode offers."""
    waiting = waiting_in(interview, "clarify")
    if waiting and interview.is_open("clarify") and interview.questions_left and fact not in interview.asked:
        waiting.answer = fact
        _record(interview, waiting, Heard(findings=[Finding(point=fact, verdict="made", quote=fact)]))


def hear(interview: Interview, exchange: Exchange, heard: Heard) -> None:
    """`exchange` is a copy from before its marking, so it matches nothing once another tab has marked it."""
    stored = unheard(interview)
    if stored and stored == exchange:
        _record(interview, stored, heard)


def is_interviewers_turn(interview: Interview, step: str) -> bool:
    if step in interview.attempt.answered_at or not interview.is_open(step):
        return False
    if step in DESIGN_STEPS:  # only the candidate knows when a drawing is finished
        return not interview.attempt.exchanges_in(step)
    return waiting_in(interview, step) is None and unheard(interview) is None


def carry_on(interview: Interview, step: str) -> None:
    """Ask the next question, or end the step. A mock then goes straight on to the next."""
    if not is_interviewers_turn(interview, step):
        return
    attempt = interview.attempt
    if question := next_question(interview, step):
        if question.move == "question":
            _acknowledge(interview, step)
        attempt.transcript.append(question)
        return
    _acknowledge(interview, step)
    interview.answer(step)
    if interview.is_running:
        following = attempt.steps[attempt.steps.index(step) + 1 :]
        if following:
            interview.go_to(following[0])
        else:
            attempt.exchanges_in(step)[-1].reply = script().say("last_word")


def question_drawing(interview: Interview, step: str, faults: Sequence[Exchange]) -> None:
    """Run it, and ask about the worst fault that has not come up yet. With none, ask a harder question."""
    if interview.has_run(step) or not interview.is_open(step):
        return
    interview.run(step)
    attempt = interview.attempt
    exchanges = attempt.exchanges_in(step)
    if faults and sum(exchange.move == "drawing" for exchange in exchanges) >= _MOST_ABOUT_A_DRAWING:
        return
    raised = {exchange.about for exchange in exchanges}
    question = next((fault for fault in faults if fault.about not in raised), None)
    harder = interview.topic(step).harder
    if not faults and harder and all(exchange.move != "harder" for exchange in exchanges):
        words = script().say("harder", len(exchanges), question=harder.ask)
        question = Exchange(topic=step, move="harder", question=words)
    waiting = waiting_in(interview, step)
    if question is None and (faults or not exchanges or (waiting and waiting.move == "harder")):
        return
    if waiting:  # the drawing was its answer
        waiting.answer = ""
        waiting.heard = Heard()
    if question:
        attempt.transcript.append(
            question.model_copy(update={"question": interview.truth.fill(question.question)})
        )
    else:
        exchanges[-1].reply = script().say("design_holds")


def _add_answer(interview: Interview, key: str, text: str, *, is_reply: bool) -> None:
    attempt = interview.attempt
    step = interview.topic(key).step
    waiting = waiting_in(interview, step)
    if waiting and waiting.topic == key and is_reply:
        waiting.answer = text
    elif text:
        # It goes before a question that is waiting, which stays the last thing said.
        at = attempt.transcript.index(waiting) if waiting else len(attempt.transcript)
        attempt.transcript.insert(at, Exchange(topic=key, move="revision", answer=text))
    # Another tab's draft is not what was sent, and stays in the box.
    if text.startswith(attempt.notes.get(key, "").strip()):
        attempt.notes.pop(key, None)


def _record(interview: Interview, exchange: Exchange, heard: Heard) -> None:
    exchange.heard = heard
    if not exchange.answer:
        return
    if exchange.step == "clarify":
        exchange.reply = _tell_facts(interview, heard)
    elif exchange.step == "estimate":
        exchange.reply = _note_figure(interview, exchange, heard.figure)
    elif exchange.step in DESIGN_STEPS:
        exchange.reply = _on_a_drawing(exchange, heard)
    if exchange.move == "revision" and not exchange.reply:
        exchange.reply = _challenge(exchange, heard) or script().say("noted")


def _note_figure(interview: Interview, exchange: Exchange, figure: str) -> str:
    """Only a revision gets a reply here. After any other answer, the next question is the reply."""
    line = interview.topic(exchange.topic).name
    checked = check_guess(figure, interview.known.line(line))
    is_read = checked.guess is not None
    # Words with no figure in them do not take an earlier figure back.
    if is_read or interview.estimate_of(line).guess is None:
        interview.attempt.guesses[line] = figure
        interview.attempt.asked_by_guess[line] = list(interview.asked)
    if exchange.move != "revision":
        return ""
    return checked.reading if is_read else script().say("figure_unread", problem=checked.problem)


def _tell_facts(interview: Interview, heard: Heard) -> str:
    asked_for = heard.with_verdict("made")
    if not asked_for:
        return "" if heard.flaw or heard.wants_to_go_on else script().say("no_such_fact")
    for finding in asked_for:
        interview.ask(finding.point)
    known = interview.known  # only now, as one reply may use another's figure
    sheet = interview.walkthrough.clarify.questions
    replies = []
    for finding in asked_for:
        reply = known.fill(sheet[finding.point].reply)
        # Saying the question back shows the candidate how they were understood.
        if finding.quote != finding.point:
            reply = script().say("fact", fact=finding.point, reply=reply)
        replies.append(reply)
    # Passing over one of several questions in silence would let the candidate think that it had counted.
    replies += [script().say("no_fact_for", quote=shortened(question)) for question in heard.unanswered]
    return "\n\n".join(replies)


def _on_a_drawing(exchange: Exchange, heard: Heard) -> str:
    if challenge := _challenge(exchange, heard):
        return challenge
    if exchange.move == "harder":
        return script().say("design_holds")
    if exchange.move != "drawing" or not heard.findings:
        return script().say("draw_it")
    is_plausible = heard.with_verdict("made") or heard.with_verdict("unsure")
    return script().say("fix_agreed" if is_plausible else "fix_doubted")


def _challenge(exchange: Exchange, heard: Heard) -> str:
    return script().say(heard.flaw, quote=shortened(exchange.answer or "")) if heard.flaw else ""


def _acknowledge(interview: Interview, step: str) -> None:
    """A word on the last answer of a topic, before the next topic begins."""
    exchanges = interview.attempt.exchanges_in(step)
    if not exchanges or exchanges[-1].reply:
        return
    last = exchanges[-1]
    was_good = bool(last.heard and last.heard.with_verdict("made")) and last.move != "overpromise"
    if step == "estimate":
        was_good = interview.estimate_of(interview.topic(last.topic).name).mark == 1
    last.reply = script().say("good" if was_good else "moving_on", len(interview.attempt.transcript))

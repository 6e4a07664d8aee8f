"""A step's marks, once they may be shown. The candidate settles what is unsure, and can overrule the rest."""

import streamlit as st

from workbench.charts.markup import Html, chip, tag
from workbench.course.interview import answers_view as answers
from workbench.course.interview import charts
from workbench.course.interview.interview import DESIGN_STEPS, Interview
from workbench.course.interview.open_attempt_view import OpenAttempt
from workbench.course.interview.report import OTHER_VERSION, markers_used
from workbench.course.interview.standings import Standing, standing_of, standings
from workbench.course.interview.topics import Topic
from workbench.course.interview.transcript import verdict_chip
from workbench.course.interview.walkthrough import DeepDives, Requirements
from workbench.ui.memory import showing
from workbench.ui.pieces import literal, prose
from workbench.ui.session import shared_bench

_RULINGS = {"Said": True, "Not said": False}


def step_marks(opened: OpenAttempt, step: str) -> None:
    if step == "estimate":
        _estimate(opened)
    for topic in opened.interview.topics(step):
        if topic.question:
            prose(f"**{opened.fill(topic.question)}**")
        unsent_words(opened, topic)
        if grade := opened.attempt.grades.get(topic.name):
            st.caption(f"You graded your answer {grade}. Ruling on a point replaces that grade.")
        for standing in standings(opened.attempt, topic):
            point_with_ruling(opened, topic, standing)
        if topic.traps:
            st.markdown("**Tempting, and wrong**")
        for trap in topic.traps:
            point_with_ruling(opened, topic, standing_of(opened.attempt, topic, trap))
        harder_question(opened, topic)
    if step == "clarify":
        st.html(charts.numbers(opened.interview, with_truth=True))
    elif step != "estimate":
        about_the_marker(opened)


def harder_question(opened: OpenAttempt, topic: Topic) -> None:
    if any(exchange.move == "harder" for exchange in opened.attempt.exchanges_on(topic.key)):
        prose(f"**The harder question.** {opened.fill(topic.deeper.question)}")
        for standing in standings(opened.attempt, topic.deeper):
            point_with_ruling(opened, topic.deeper, standing)


def point_with_ruling(opened: OpenAttempt, topic: Topic, standing: Standing) -> None:
    point = (topic.points | topic.traps)[standing.point]
    sign = verdict_chip(standing)
    if standing.point in topic.traps and standing.verdict != "unsure":
        sign = chip("Promised", "alarm") if standing.verdict == "made" else chip("Avoided")
    words = tag("q", standing.quote) if standing.quote else None
    text = tag("b", opened.fill(standing.point))

    def rule(ruling: str | None) -> None:
        if ruling:
            opened.do(Interview.rule, topic.key, standing.point, _RULINGS[ruling])

    shown = {"made": "Said", "missing": "Not said"}.get(standing.verdict)
    with st.container(horizontal=True, wrap=False, border=True, key=f"ruling {topic.key} {standing.point}"):
        st.html(tag("div", sign, " ", text, " ", opened.fill(point.why), words, class_="wb-finding"))
        st.segmented_control(
            literal(f"Did you say this? {opened.fill(standing.point)}"),
            list(_RULINGS),
            required=True,  # or a second click would take the first back
            label_visibility="collapsed",
            **showing(opened.key(topic.key, "ruling", standing.point), shown, rule),
        )


def about_the_marker(opened: OpenAttempt) -> None:
    description = shared_bench().instruments.marker.description
    st.caption(literal(f"{markers_used(opened.interview)} {description} You can overrule any mark.".strip()))


def strong_answers(opened: OpenAttempt, step: str) -> None:
    part = opened.walkthrough.step(step)
    if isinstance(part, Requirements):
        answers.slo_questions(part, opened.fill)
    if isinstance(part, DeepDives):
        for question, dive in part.dives.items():
            prose(f"##### {opened.fill(question)}")
            answers.dive(dive, opened.fill)
    answers.model_answer(part, opened.fill)
    if step in DESIGN_STEPS and (remark := opened.interview.task(step).remark_on_the_answer):
        st.caption(remark)
    answers.asides(part, opened.fill)


def unsent_words(opened: OpenAttempt, topic: Topic) -> None:
    notes = opened.interview.notes_on(topic.key)
    if notes.current.strip():
        st.html(_quoted("Your notes", notes.current))
    for other in notes.others:
        st.html(_quoted(f"Another version, {OTHER_VERSION}", other))


def _estimate(opened: OpenAttempt) -> None:
    interview = opened.interview
    st.html(charts.estimates(interview.estimates))
    for topic in interview.topics("estimate"):
        _offer_to_overrule(opened, topic)
    for line, others in opened.attempt.other_guesses.items():
        for other in others:
            st.html(_quoted(f"{interview.known.line(line).title}: another guess, {OTHER_VERSION}", other))
    if interview.known.knobs != interview.truth.knobs:
        st.caption(
            "Checked against what you were told. The answer below also has the numbers that you did "
            "not ask for."
        )


def _offer_to_overrule(opened: OpenAttempt, topic: Topic) -> None:
    """The figure was picked out of the candidate's working by rule, and may be the wrong one."""
    checked = opened.interview.estimate_of(topic.name)
    was_answered = any(exchange.answer for exchange in opened.attempt.exchanges_on(topic.key))
    if not was_answered or (checked.mark == 1 and not checked.is_overruled):
        return

    def rule(was_misread: bool) -> None:
        opened.do(Interview.rule, topic.key, topic.name, was_misread)

    st.checkbox(
        literal(f"{checked.line.title}: I was misread, and my figure was within a quarter"),
        **showing(opened.key(topic.key, "ruling"), checked.is_overruled, rule),
    )


def _quoted(title: str, text: str) -> Html:
    return tag("div", tag("b", title), tag("div", text, class_="wb-quote"))

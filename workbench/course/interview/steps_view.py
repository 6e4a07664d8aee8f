"""The steps in which the reader asks, estimates and talks. Each hides its answer until they have acted."""

import functools
from typing import get_args

import streamlit as st

from workbench.charts.markup import Html, callout, tag
from workbench.course.interview import answers_view as answers
from workbench.course.interview import charts
from workbench.course.interview.estimates import Checked
from workbench.course.interview.hints import hints
from workbench.course.interview.interview import MAX_NOTE_CHARACTERS, Interview, note_key
from workbench.course.interview.open_attempt_view import OpenAttempt
from workbench.course.interview.report import OTHER_VERSION
from workbench.course.interview.walkthrough import DeepDives, Discussion, Grade, Requirements
from workbench.experiments.warm_up import not_loaded
from workbench.ui.live import warm
from workbench.ui.memory import showing
from workbench.ui.pieces import escaped, prose
from workbench.ui.session import shared_bench
from workbench.ui.text_box import text_box
from workbench.ui.versions import Versions

_EXAMPLES = {"B": "40 GB", "$": "$5k", "s": "25 ms", "days": "30", "FLOPs": "6e23"}


def clarify(opened: OpenAttempt, step: str) -> None:
    interview = opened.interview
    asked = opened.attempt.asked
    questions = opened.walkthrough.clarify.questions
    revealed = interview.is_revealed(step)
    left, right = st.columns([3, 2], gap="medium")
    for text in interview.questions:
        if text in asked or (revealed and questions[text].matters):
            reply = opened.fill(questions[text].reply)
            left.html(
                charts.exchange(
                    text, reply, asked=text in asked, matters=questions[text].matters or not revealed
                )
            )
        elif interview.is_open(step):
            left.button(
                escaped(text),
                on_click=opened.do,
                args=(Interview.ask, text),
                disabled=not interview.questions_left,
                width="stretch",
                wrap=True,
            )
    right.html(charts.numbers(interview, with_truth=revealed))
    if interview.is_open(step):
        right.caption(
            f"You have time for {interview.questions_left} more. What you do not ask stays assumed."
        )


def requirements(opened: OpenAttempt, step: str) -> None:
    interview = opened.interview
    part = opened.walkthrough.step(step)
    assert isinstance(part, Requirements)
    if interview.is_revealed(step):
        answers.requirements(part, opened.attempt.committed, opened.fill)
        return
    for text in interview.requirements:
        picked = text in opened.attempt.committed
        commit = functools.partial(opened.do, Interview.commit, text)
        st.checkbox(
            escaped(opened.fill(text)),
            picked,
            disabled=not interview.is_open(step),
            width="stretch",
            wrap=True,
            **showing(opened.key(step, text), picked, commit),
        )
    st.caption("Then say aloud what you would ask, to put a number on each non-functional one.")


def estimate(opened: OpenAttempt, step: str) -> None:
    interview = opened.interview
    part = opened.walkthrough.estimate
    if interview.is_revealed(step):
        st.html(charts.estimates(interview.estimates))
        for name, checked in zip(part.ask, interview.estimates, strict=True):
            _show_others(interview.guesses_at(name), f"{checked.line.title}: another guess")
        if interview.known.knobs != interview.truth.knobs:
            st.caption(
                "Checked against what you were told. The answer below also has the numbers that you did "
                "not ask for."
            )
        return
    left, right = st.columns([3, 2], gap="medium")
    for name, checked in zip(part.ask, interview.estimates, strict=True):
        with left.container(key=f"autosave-{name}"):
            _guess_box(opened, name, checked)
        if checked.problem:
            left.html(callout("Not read.", checked.problem, "alarm"))
        elif checked.guess is not None:
            left.caption(escaped(checked.reading))
    right.html(charts.numbers(interview, given=part.given))
    right.caption("Within a quarter earns the mark, and within a factor of two earns half.")


def discuss(opened: OpenAttempt, step: str) -> None:
    interview = opened.interview
    notes = interview.notes_on(step)
    part = opened.walkthrough.step(step)
    assert isinstance(part, Discussion)
    if not interview.is_revealed(step):
        _notes_box(opened, step, step, "Say your answer aloud, and note its main points here", 260)
        return
    answers.model_answer(part, opened.fill)
    left, right = st.columns([3, 2], gap="medium")
    with right:
        _show_notes(notes)
        hinted = _hints(notes.current, {point: opened.fill(why) for point, why in part.points.items()})
        if hinted:
            st.caption("A hint is only the sentence nearest in topic, and may say the opposite. You decide.")
            st.button(
                "Tick the hinted points", on_click=_tick, args=(opened, step, dict.fromkeys(hinted, True))
            )
    left.caption("Tick the points that you made.")
    if step in interview.to_mark:
        right.button(
            "I made none of them", on_click=_tick, args=(opened, step, dict.fromkeys(part.points, False))
        )
    for point, why in part.points.items():
        ticked = point in opened.attempt.covered.get(step, ())
        tick = functools.partial(opened.do, Interview.tick, step, point)
        left.checkbox(
            escaped(f"**{opened.fill(point)}** {opened.fill(why)}"),
            ticked,
            **showing(opened.key(step, point), ticked, tick),
            width="stretch",
            wrap=True,
        )
        if point in hinted:
            left.html(tag("div", f"Hint: you wrote “{hinted[point][:200]}”", class_="wb-quiet wb-hint"))


def deep_dives(opened: OpenAttempt, step: str) -> None:
    part = opened.walkthrough.step(step)
    assert isinstance(part, DeepDives)
    for question, dive in part.dives.items():
        about = note_key(step, question)
        title = opened.fill(question)
        if not opened.interview.is_revealed(step):
            _notes_box(opened, step, about, escaped(f"**{title}**"), 130)
            continue
        prose(f"##### {title}")
        _show_notes(opened.interview.notes_on(about))
        answers.dive(dive, opened.fill)
        grade = functools.partial(opened.do, Interview.grade, question)
        grading = showing(opened.key(about, "grade"), opened.attempt.grades.get(question), grade)
        st.pills("Which was yours nearest to?", get_args(Grade), **grading)


def _notes_box(opened: OpenAttempt, step: str, about: str, label: str, height: int) -> None:
    notes = opened.interview.notes_on(about)
    widget = functools.partial(st.text_area, label, height=height, max_chars=MAX_NOTE_CHARACTERS)
    with st.container(key=f"autosave {about}"):
        if opened.interview.is_open(step):
            save = opened.saving(step, Interview.write, about)
            text_box(opened.key(about, "notes"), notes, save, widget, room=MAX_NOTE_CHARACTERS)
        else:
            widget(value=notes.current, key=opened.key(about, "closed"), disabled=True)
            _show_others(notes, "Another version")


def _guess_box(opened: OpenAttempt, name: str, checked: Checked) -> None:
    guesses = opened.interview.guesses_at(name)
    line = checked.line
    label = line.title if line.unit in ("", *_EXAMPLES) else f"{line.title} ({line.unit})"
    example = _EXAMPLES.get(line.unit, "1.2k or 3 million")
    widget = functools.partial(st.text_input, label, placeholder=f"such as {example}")
    if opened.interview.is_open("estimate"):
        text_box(opened.key(name), guesses, opened.saving("estimate", Interview.guess, name), widget)
    else:
        widget(value=guesses.current, key=opened.key(name, "closed"), disabled=True)
        _show_others(guesses, "Another guess")


def _show_notes(notes: Versions) -> None:
    st.html(_quoted("Your notes", notes.current or "None."))
    _show_others(notes, "Another version")


def _show_others(versions: Versions, title: str) -> None:
    for other in versions.others:
        st.html(_quoted(f"{title}, {OTHER_VERSION}", other))


def _quoted(title: str, text: str) -> Html:
    return tag("div", tag("b", title), tag("div", text, class_="wb-quote"))


def _tick(opened: OpenAttempt, step: str, changes: dict[str, bool]) -> None:
    for point, made in changes.items():
        opened.do(Interview.tick, step, point, made)


def _hints(notes: str, points: dict[str, str]) -> dict[str, str]:
    """The rubric works without them, so nothing waits for the embedder."""
    if not notes.strip():
        return {}
    if not_loaded(shared_bench(), ["embedder"]):
        st.caption("Hints appear once the embedding model has loaded.")
    return hints(notes, points, shared_bench().instruments.models.embedder) if warm("embedder") else {}

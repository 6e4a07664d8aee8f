"""One attempt: its steps in the sidebar, its clock, the step that is open, and its report."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import streamlit as st

from workbench.charts.markup import callout, tag
from workbench.core.formatting import counted, percent
from workbench.course.interview import answers_view as answers
from workbench.course.interview import charts
from workbench.course.interview import design_view as designing
from workbench.course.interview import steps_view as steps
from workbench.course.interview.interview import DESIGN_STEPS, Interview
from workbench.course.interview.open_attempt_view import OpenAttempt
from workbench.course.interview.report import report
from workbench.course.interview.trial import try_designs
from workbench.course.interview.walkthrough import STEPS
from workbench.ui import address
from workbench.ui.memory import memory, showing
from workbench.ui.pieces import prose
from workbench.ui.simulations import when_simulated

_VIEWS = {
    "clarify": steps.clarify,
    "requirements": steps.requirements,
    "deep_dives": steps.deep_dives,
    "estimate": steps.estimate,
    "architecture": designing.design,
    "twist": designing.design,
}
REPORT = "report"


class _Closing(NamedTuple):
    """Steps that the reader has asked to close. They wait until their drawings have been simulated."""

    steps: Sequence[str]
    then: str  # the step to open next


def attempt_view(opened: OpenAttempt) -> None:
    interview = opened.interview
    attempt = opened.attempt
    step = opened.attempt.at_step
    st.subheader(opened.walkthrough.title, anchor=False)
    if interview.seconds_left == 0:
        st.html(callout("Time is up.", "Your answers are being marked."))
        _close_when_simulated(opened, _Closing(attempt.steps, REPORT))
        return
    if left_s := interview.seconds_left:
        with st.container(key="clock"):  # not in the sidebar, which a phone folds away
            _clock(time.time() + left_s)
    if closing := memory().get(opened.key("closing")):
        _close_when_simulated(opened, closing, lambda: memory().pop(opened.key("closing"), None))
        return
    with st.sidebar:
        _contents(opened)
    if step == REPORT:
        _report(opened)
        return
    part = opened.walkthrough.step(step)
    revealed = interview.is_revealed(step)
    st.html(tag("div", opened.fill(opened.walkthrough.question), class_="wb-quiet"))
    facts = interview.known if step == "estimate" else interview.truth
    pace = f" (about {counted(interview.minutes_for(step), 'minute')})" if interview.seconds_left else ""
    prose(f"**{STEPS[step][0]}{pace}.** {facts.fill(part.prompt)}")
    _VIEWS.get(step, steps.discuss)(opened, step)
    if revealed:
        if step in _VIEWS:
            answers.model_answer(part, opened.fill)
        answers.asides(part, opened.fill)

    following = [*attempt.steps, REPORT][attempt.steps.index(step) + 1]
    if interview.is_open(step) and not interview.seconds_left:
        if st.button("Show the answer", opened.key(step, "show"), type="primary"):
            _close(opened, step, step)
    elif st.button(
        f"Next: {STEPS.get(following, ('Report',))[0]}", opened.key(step, "next-to-top"), type="primary"
    ):
        _close(opened, step, following)


def _close(opened: OpenAttempt, step: str, then: str) -> None:
    _ask_to_close(opened, _Closing([step], then))
    st.rerun()


def _end(opened: OpenAttempt) -> None:
    _ask_to_close(opened, _Closing(opened.attempt.steps, REPORT))


def _ask_to_close(opened: OpenAttempt, closing: _Closing) -> None:
    if _unmarked_designs(opened, closing):
        memory()[opened.key("closing")] = closing
    else:
        _close_now(opened, closing)


def _close_when_simulated(
    opened: OpenAttempt, closing: _Closing, call_off: Callable[[], object] | None = None
) -> None:
    """Marking a drawing simulates it. That is done first, in the background, where it can be stopped."""
    interview = opened.interview
    drawings = [
        (interview.task(step), interview.diagram(step)) for step in _unmarked_designs(opened, closing)
    ]
    given = tuple((task.step, diagram.model_dump_json()) for task, diagram in drawings)
    if when_simulated(opened.key("marking"), lambda: try_designs(drawings), given, call_off) is not None:
        _close_now(opened, closing)
        st.rerun()


def _unmarked_designs(opened: OpenAttempt, closing: _Closing) -> list[str]:
    return [step for step in closing.steps if step in DESIGN_STEPS and step not in opened.attempt.answered_at]


def _close_now(opened: OpenAttempt, closing: _Closing) -> None:
    def close(stored: Interview) -> None:
        for step in closing.steps:
            stored.answer(step)
        stored.go_to(closing.then)

    opened.do(close)
    memory().pop(opened.key("closing"), None)


def _contents(opened: OpenAttempt) -> None:
    interview = opened.interview
    attempt = opened.attempt
    left_s = interview.seconds_left
    marks = {step: percent(mark) for step, mark in attempt.marks.items()}
    marks |= dict.fromkeys(interview.to_mark, "to mark")
    titles = {
        step: STEPS[step][0] + (f" · {marks[step]}" if interview.is_revealed(step) else "")
        for step in interview.reached
    }
    if not left_s:
        titles[REPORT] = "Report"
    by_title = {title: step for step, title in titles.items()}

    def go_to(title: str) -> None:
        if title in by_title:  # a browser that is behind reports a title from before the step had its mark
            opened.do(Interview.go_to, by_title[title])

    st.radio(
        f"{len(attempt.answered_at)} of {counted(len(attempt.steps), 'step')} answered",
        list(by_title),
        list(titles).index(attempt.at_step),
        **showing(opened.key("step"), titles[attempt.at_step], go_to),
    )
    if left_s:
        with st.popover("End the mock now", icon=":material/stop:", type="tertiary"):
            left = counted(len(attempt.steps) - len(attempt.answered_at), "step")
            st.write(f"You have {left} to go. They will be marked as they stand, and this cannot be undone.")
            st.button("End it, and show the answers", on_click=_end, args=(opened,), type="primary")
    st.button(
        "All questions",
        icon=":material/arrow_back:",
        on_click=address.update,
        args=({"attempt": None},),
        type="tertiary",
    )


@st.fragment(run_every=1)
def _clock(deadline: float) -> None:
    if (left := round(deadline - time.time())) < 0:
        st.rerun()
    st.html(callout(f"{left // 60}:{left % 60:02}", "left", "alarm" if left < 300 else ""))


def _report(opened: OpenAttempt) -> None:
    st.html(charts.scorecard(opened.interview))
    if opened.attempt.answered_at.keys() - opened.interview.marks.keys():
        st.html(
            callout(
                "Mark yourself.", "Open each spoken step in the sidebar, and tick the points that you made."
            )
        )
    st.download_button(
        "Download the report",
        report(opened.interview),
        f"{opened.attempt.name}.md",
        "text/markdown",
        type="primary",
        icon=":material/download:",
    )
    st.caption(
        "It is Markdown, with your work beside the answers. Steps below 70% come round again for review."
    )
    st.markdown("Your [study plan](./plan) has those reviews, and what to do next.")

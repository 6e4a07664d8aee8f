"""One attempt: its steps in the sidebar, its clock, the step that is open, and its report."""

import time

import streamlit as st

from workbench.charts import interview as charts
from workbench.charts.markup import callout, tag
from workbench.formatting import percent
from workbench.study.interview.interview import Interview
from workbench.study.interview.report import report
from workbench.study.interview.walkthrough import STEPS
from workbench.ui.interview import designing, steps
from workbench.ui.interview.sitting import Sitting
from workbench.ui.pieces import begin_page, prose

_VIEWS = {
    "clarify": steps.clarify,
    "estimate": steps.estimate,
    "architecture": designing.design,
    "twist": designing.design,
}
REPORT = "report"


def attempt_view(sitting: Sitting) -> None:
    interview, attempt, step = sitting.interview, sitting.attempt, sitting.attempt.at_step
    begin_page(sitting.walkthrough.title)
    if interview.seconds_left == 0:
        with st.spinner("Time is up. Marking."):
            _end(sitting)
        st.rerun()
    with st.sidebar:
        _contents(sitting)
    if step == REPORT:
        _report(sitting)
        return
    part, revealed = sitting.walkthrough.step(step), interview.is_revealed(step)
    st.html(tag("div", sitting.fill(sitting.walkthrough.question), class_="wb-quiet"))
    facts = interview.known if step == "estimate" else interview.truth
    pace = (
        f" (about {round(STEPS[step][1] * attempt.minutes / 45)} minutes)" if interview.seconds_left else ""
    )
    prose(f"**{STEPS[step][0]}{pace}.** {facts.fill(part.prompt)}")
    _VIEWS.get(step, steps.discuss)(sitting, step)
    if revealed:
        sitting.lessons(part)

    following = [*attempt.steps, REPORT][attempt.steps.index(step) + 1]
    if interview.is_open(step) and not interview.seconds_left:
        if st.button("Show the answer", type="primary"):
            _close(sitting, step, step)
    elif st.button(f"Next: {STEPS.get(following, ('Report',))[0]}", type="primary"):
        _close(sitting, step, following)


def _close(sitting: Sitting, step: str, then: str) -> None:
    with st.spinner("Checking"):
        sitting.do(Interview.answer, step)
    sitting.do(Interview.go_to, then)
    st.rerun()


def _end(sitting: Sitting) -> None:
    sitting.do(Interview.finish)
    sitting.do(Interview.go_to, REPORT)


def _contents(sitting: Sitting) -> None:
    interview, attempt = sitting.interview, sitting.attempt
    if left_s := interview.seconds_left:
        _clock(time.time() + left_s)
    titles = {
        step: STEPS[step][0] + (f" · {percent(attempt.marks[step])}" if interview.is_revealed(step) else "")
        for step in interview.reached
    }
    titles |= {} if left_s else {REPORT: "Report"}
    st.session_state[key := sitting.key("step")] = titles[attempt.at_step]
    by_title = {title: step for step, title in titles.items()}
    st.radio(
        f"{len(attempt.answered_at)} of {len(attempt.steps)} steps answered",
        list(by_title),
        key=key,
        on_change=lambda: sitting.do(Interview.go_to, by_title[st.session_state[key]]),
    )
    if left_s:
        st.button("End the mock now", icon=":material/stop:", on_click=_end, args=(sitting,), type="tertiary")
    st.button("All questions", icon=":material/arrow_back:", on_click=st.query_params.clear, type="tertiary")


@st.fragment(run_every=1)
def _clock(deadline: float) -> None:
    if (left := round(deadline - time.time())) < 0:
        st.rerun()
    st.html(callout(f"{left // 60}:{left % 60:02}", "left", "alarm" if left < 300 else ""))


def _report(sitting: Sitting) -> None:
    st.html(charts.scorecard(sitting.interview))
    if any(
        step not in _VIEWS and step not in sitting.attempt.covered for step in sitting.attempt.answered_at
    ):
        st.html(
            callout(
                "Mark yourself.", "Open each spoken step in the sidebar, and tick the points that you made."
            )
        )
    st.download_button(
        "Download the report",
        report(sitting.interview),
        f"{sitting.attempt.name}.md",
        "text/markdown",
        type="primary",
        icon=":material/download:",
    )
    st.caption(
        "It is Markdown, with your work beside the answers. Steps below 70% come round again for review."
    )

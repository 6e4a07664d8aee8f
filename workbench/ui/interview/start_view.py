"""Where a reader picks a question, resumes an attempt, or reviews a weak topic."""

import time
from collections.abc import Sequence

import streamlit as st

from workbench.charts.markup import callout, tag
from workbench.formatting import percent
from workbench.study.interview.attempt import Attempt, Mode
from workbench.study.interview.catalogue import Catalogue, read_walkthrough
from workbench.study.interview.facts import facts_after
from workbench.study.interview.interview import Interview, new_attempt
from workbench.study.interview.progress import Progress, weak_topics
from workbench.study.interview.walkthrough import STEPS
from workbench.ui.pieces import begin_page, escaped, lab_links
from workbench.ui.session import shared_bench, visitors_tenant

_MOST_DUE = 4


def start_view(progress: Progress, catalogue: Catalogue) -> None:
    def start(name: str, mode: Mode, minutes: int = 0, step: str | None = None) -> None:
        shared_bench().internals.parts.accounts.open(visitors_tenant())  # so that there is a tenant to delete
        progress.add(attempt := new_attempt(name, catalogue.sources[name], mode, minutes, step))
        _open(attempt.id)

    begin_page("Which system will you design?")
    for problem in catalogue.problems:
        st.html(callout("A walkthrough was left out.", problem, "alarm"))
    walkthroughs = {name: read_walkthrough(source) for name, source in catalogue.sources.items()}
    left, right = st.columns([2, 3], gap="large")
    name = left.radio(
        "Question",
        list(walkthroughs),
        format_func=lambda name: escaped(walkthroughs[name].title),
        key="question",
        bind="query-params",
    )
    with right:
        st.html(
            callout("The interviewer:", facts_after(walkthroughs[name]).fill(walkthroughs[name].question))
        )
        with st.container(horizontal=True):
            st.button("Start, guided", type="primary", on_click=start, args=(name, "guided"))
            for minutes in (45, 60):
                st.button(
                    f"Mock, {minutes} minutes",
                    icon=":material/timer:",
                    on_click=start,
                    args=(name, "mock", minutes),
                )
        st.caption(
            "Guided shows a strong answer after each of your ten steps. A mock has a clock and other "
            "numbers, and shows answers at the end. Your work is saved for this browser. No language model "
            "grades it."
        )
        if not (history := progress.all()):
            st.markdown(
                "**Only one evening?** Do the first question guided, test the rules of thumb, then take "
                "one mock."
            )
            lab_links({"Rules of thumb": "rules", "Size a fleet": "estimator", "Handbook": "handbook"})
        topics = [topic for topic in weak_topics(history) if topic.name in walkthroughs]
        if topics:
            due = [topic for topic in topics if topic.due_at <= time.time()]
            st.markdown(
                f"**Weak topics:** {len(due)} to review now, and {len(topics) - len(due)} on a later day"
            )
            for topic in due[:_MOST_DUE]:
                label = (
                    f"{STEPS[topic.step][0]}, in “{walkthroughs[topic.name].title}” · {percent(topic.mark)}"
                )
                st.button(escaped(label), f"review {topic.name} {topic.step}", icon=":material/replay:",
                          on_click=start, args=(topic.name, "review", 0, topic.step))  # fmt: skip
    _history(progress, history)


def _history(progress: Progress, history: Sequence[Attempt]) -> None:
    if not history:
        return
    labels = {attempt.id: _describe(attempt) for attempt in history}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = st.selectbox(
            "Your attempts", list(labels), format_func=labels.__getitem__, key=f"of {history[0].id}"
        )
        st.button("Open", on_click=_open, args=(chosen,))
        with st.popover("Delete"):
            st.html(tag("p", "This cannot be undone."))
            st.button("Delete this attempt", on_click=progress.delete, args=(chosen,))


def _describe(attempt: Attempt) -> str:
    interview = Interview(attempt, time.time())
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(attempt.started_at))
    state = (
        percent(interview.score)
        if attempt.ended_at
        else f"{len(attempt.answered_at)} of {len(attempt.steps)} steps"
    )
    return f"{interview.walkthrough.title} · {attempt.mode} · {state} · {when}"


def _open(id: str) -> None:
    st.query_params["attempt"] = id

"""In a mock, the candidate names a box in their own words, and it is matched to a part."""

import streamlit as st

from workbench.charts.markup import callout
from workbench.core.errors import WorkbenchError
from workbench.course.interview.interview import Interview
from workbench.course.interview.matching import part_named
from workbench.course.interview.open_attempt_view import OpenAttempt
from workbench.course.interview.script import script
from workbench.course.whiteboard.layout import with_box
from workbench.ui.memory import memory
from workbench.ui.session import shared_bench

_LONGEST_NAME = 80


def name_a_box(opened: OpenAttempt, step: str, board_key: str) -> None:
    remark_key = f"{board_key} remark {len(opened.attempt.transcript)}"  # it goes when the talk moves on
    # Each box has a form of its own, so that a second click on Add finds nothing to add.
    number = memory().get(f"{board_key} named", 0)
    key = f"{board_key} name {number}"

    def add() -> None:
        name = st.session_state.get(key, "").strip()
        if not name or memory().get(f"{board_key} named", 0) != number:
            return
        task = opened.interview.task(step)
        try:
            part = part_named(name, task, shared_bench().instruments.models.embedder)
        except WorkbenchError as error:
            memory()[remark_key] = callout("That name could not be matched.", str(error), "alarm")
            return
        if part is None:
            memory()[remark_key] = callout(
                "The interviewer:", script().say("no_such_box", name=name), "caution"
            )
            return
        memory()[f"{board_key} named"] = number + 1
        opened.do(Interview.redesign, step, lambda diagram: with_box(diagram, part))
        memory()[remark_key] = callout(f"“{name}”", f"is drawn as “{task.parts[part].title}”.")

    with (
        st.form(f"{board_key} naming", border=False),
        st.container(horizontal=True, wrap=False, key="naming"),
    ):
        st.text_input(
            "Name a box",
            key=key,
            max_chars=_LONGEST_NAME,
            placeholder="Name a box to draw",
            label_visibility="collapsed",
        )
        st.form_submit_button("Add the box", on_click=add)
    # Always there, so that the board below keeps its place on the page.
    with st.container():
        if remark := memory().get(remark_key):
            st.html(remark)

"""Buttons that change something. Each names its object, and says what became of it."""

import time
from collections.abc import Callable
from typing import Any

import streamlit as st

from workbench.charts.markup import Html, Tone, callout, tag
from workbench.core.errors import WorkbenchError

_NOTICE_S = 6  # a page that redraws itself must not wipe a notice before it is read


def action_button(label: str, id: str, action: Callable[[], object], done: str = "", **style: Any) -> None:
    """`id` is the object's. If the list moves up, a second click reaches a button that is no longer there."""
    st.button(label, key=f"{label} {id}", on_click=attempt, args=(action, done), **style)


def attempt(action: Callable[[], object], done: str = "") -> None:
    st.session_state["notices"] = []
    try:
        action()
    except WorkbenchError as error:
        notify("Not done.", str(error), "alarm")
    else:
        if done:
            notify("Done.", done)


def notify(title: str, text: str, tone: Tone = "good") -> None:
    """Shown at the top of the page, from its next run."""
    st.session_state.setdefault("notices", []).append([callout(title, text, tone), None])


def notices() -> Html | None:
    now = time.monotonic()
    waiting = st.session_state.get("notices", [])
    fresh = [[html, shown or now] for html, shown in waiting if now - (shown or now) < _NOTICE_S]
    st.session_state["notices"] = fresh
    return tag("div", *(html for html, _ in fresh), class_="wb-exchange") if fresh else None

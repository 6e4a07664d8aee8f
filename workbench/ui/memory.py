"""What a visitor typed, picked, uploaded or ran, kept through a change of tab or page, and a reload.

Streamlit forgets a widget that is not drawn, and everything on a reload. So the value lives here, by the
visitor's cookie, and the widget only shows it. This is the server's memory: a restart empties it.
"""

import threading
from collections.abc import Callable, Container
from typing import Any, TypeVar

import streamlit as st
from cachetools import TTLCache
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.scriptrunner_utils.script_run_context import ThreadState

from workbench.ui.session import is_student, remembered, visitor

T = TypeVar("T")

_MOST_VISITORS = 1_000
_IDLE_S = 12 * 3600
_memories: TTLCache[str, dict[str, Any]] = TTLCache(_MOST_VISITORS, _IDLE_S)
_lock = threading.Lock()


def memory() -> dict[str, Any]:
    # An instructor's results and chat stay out of a student's browser, even one that has opened their work.
    who = f"{visitor()} as a student" if remembered("is a student", is_student) else visitor()
    with _lock:
        found = _memories.get(who, {})
        _memories[who] = found  # storing it again puts off its expiry
        return found


def kept(key: str, make: Callable[[], T]) -> T:
    value: T = memory()[key] if key in memory() else memory().setdefault(key, make())
    return value


def keeping(key: str, default: Any, among: Container[Any] | None = None) -> dict[str, Any]:
    """The arguments that make a widget keep its value: `st.text_input("Note", **keeping("note", ""))`."""
    value = memory().get(key, default)
    shown = value if among is None or value in among else default
    return showing(key, shown, lambda new: memory().update({key: new}))


def showing(key: str, value: Any, changed: Callable[[Any], object]) -> dict[str, Any]:
    """The arguments for a widget whose value is held elsewhere."""
    # A newer run can end a callback half-way, and Streamlit does not call it again.
    unfinished = remembered("unfinished callbacks", set[str])
    if key in unfinished:
        unfinished.discard(key)
        if (chosen := st.session_state.get(key, value)) != value:
            changed(chosen)
            st.rerun()  # the page so far was drawn with the old value

    # Setting it on every run would wipe what the reader is in the middle of typing.
    if not _is_in_the_browser(key) or st.session_state[key] != value:
        st.session_state[key] = value

    # With every rerun, a browser reports each widget as it last saw it, even one that is no longer drawn.
    # Streamlit takes any difference for the reader's choice, though the browser may only be behind.
    def take_report() -> None:
        nonlocal value
        new = st.session_state[key]
        if new == value:
            return
        if _is_another_parts_rerun():
            st.session_state[key] = value  # a real choice comes again, with a rerun of its own
            return
        changed(new)
        value = new

    def reported() -> None:
        unfinished.add(key)
        take_report()
        unfinished.discard(key)

    return {"key": key, "on_change": reported}


def _is_another_parts_rerun() -> bool:
    """In a widget's callback: whether this run is only for a fragment that lacks it, such as a clock."""
    context = get_script_run_ctx()
    fragments = context.fragment_ids_this_run if context else None
    return bool(fragments and ThreadState.get().fragment_id not in fragments)


def _is_in_the_browser(key: str) -> bool:
    """Streamlit sends a value only in the run that sets it, and loads a widget's script on first need.

    A widget that appears after a later run would start at its minimum, and report that as a choice.
    """
    reported: set[str] = st.session_state.setdefault("reported widgets", set())
    if key not in st.session_state:
        reported.discard(key)
        return False
    if key not in reported and (context := get_script_run_ctx()):
        # An id is a prefix, a hash and the key.
        reported.update(state.id.split("-", 2)[-1] for state in context.session_state.get_widget_states())
    return key in reported

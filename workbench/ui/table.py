"""An editable table that outlasts its tab, and keeps the rows that another tab typed."""

from typing import Any

import streamlit as st

from workbench.charts.markup import callout
from workbench.ui.memory import kept, memory


def kept_table(key: str, rows: list[dict[str, Any]], **options: Any) -> list[dict[str, Any]]:
    """An editor holds only changes to the rows that it began with, so a new one begins with the edited."""
    is_new = key not in st.session_state
    if is_new:
        st.session_state[f"{key} began"] = memory().get(key) or rows
    edited: list[dict[str, Any]] = st.data_editor(st.session_state[f"{key} began"], key=key, **options)
    displaced = kept(f"{key} displaced", dict[str, list[dict[str, Any]]])
    # Rows are compared as text, since an empty cell can be a NaN, which equals nothing.
    was = st.session_state.get(f"{key} was", "")
    now = repr(edited)
    if is_new:
        memory()[key] = edited
    elif now != was:
        stored = memory().get(key, edited)
        if repr(stored) not in (was, now):
            displaced[repr(stored)] = stored
        displaced.pop(was, None)
        memory()[key] = edited
    st.session_state[f"{key} was"] = now
    _show_displaced(key, displaced, now)
    return edited


def _show_displaced(key: str, displaced: dict[str, list[dict[str, Any]]], own: str) -> None:
    def discard(name: str) -> None:
        displaced.pop(name, None)

    for name, rows in list(displaced.items()):
        if name != own:
            st.html(callout("Another tab had these rows.", "Copy what you need from them.", "caution"))
            st.dataframe(rows, placeholder="")
            st.button("Discard them", f"{key} discard {hash(name)}", on_click=discard, args=(name,))

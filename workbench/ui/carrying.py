"""Carrying a visitor's work to another browser, by a private code."""

import json

import streamlit as st

from workbench.charts.markup import Html, callout, tag
from workbench.core.errors import InvalidInput
from workbench.privacy.visitors import tenant_of
from workbench.ui import hooks
from workbench.ui.session import shared_bench, visitor
from workbench.ui.visitor import CODE_HEADER, visitors

_TO_OPEN = "work to open"
_PROBLEM = "problem with the code"


def carry_button() -> None:
    popover = st.popover(
        "Use another browser", icon=":material/devices:", type="tertiary", key="carry", on_change="rerun"
    )
    if popover.open:
        with popover.container(width=430):
            _other_work()
            _own_code()
            _code_form()
    if code := st.session_state.get(_TO_OPEN):
        _change_cookie(code)


def _own_code() -> None:
    st.markdown("**Take your work with you**")
    st.html(_summary(visitor(), "is open"))
    st.caption(
        "Your work is kept for this browser. Your private code opens it in any other, or here after you "
        "clear your cookies. Whoever has the code can read and change your work."
    )
    # It is not sent until it is asked for, since this screen may be on a projector.
    if st.toggle("Show my code"):
        st.code(visitors().code_of(visitor()), None, wrap_lines=True)


def _code_form() -> None:
    st.markdown("**Bring your work here**")
    with st.form("code form", border=False):
        # As a password, it is neither shown nor kept as a draft.
        st.text_input(
            "The code from your other browser", type="password", key="typed code", autocomplete="off"
        )
        st.form_submit_button("Open that work", on_click=lambda: _open(st.session_state["typed code"]))
    if problem := st.session_state.pop(_PROBLEM, None):
        st.html(callout("Not opened.", problem, "alarm"))
    st.caption("What you did in this browser is kept apart, and you can switch back to it here.")


def _other_work() -> None:
    others = [other for other in visitors().known_to(st.context.cookies) if other != visitor()]
    if not others:
        return
    st.markdown("**Other work in this browser**")
    for other in others:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.html(_summary(other, "is kept apart"))
            st.button("Switch to it", f"switch {other}", on_click=_open, args=(visitors().code_of(other),))


def _summary(who: str, state: str) -> Html:
    """The name is the same in every browser. It is from the visitor's id, which opens nothing."""
    held = hooks.overview(shared_bench().instruments.database, tenant_of(who))
    return tag("div", tag("b", f"Work {who[:4].upper()}"), f" {state}. {held}", class_="wb-quiet")


def _open(code: str) -> None:
    try:
        opened, *_ = visitors().opening(code, visitors().known_to(st.context.cookies))
    except InvalidInput as error:
        st.session_state[_PROBLEM] = str(error)
        return
    if opened == visitor():
        st.session_state[_PROBLEM] = (
            "That is the code of the work that is open. Type it in the other browser."
        )
    else:
        st.session_state[_TO_OPEN] = visitors().code_of(opened)


def _change_cookie(code: str) -> None:
    """Only an HTTP response can set the cookie, and only a new session reads it."""
    call = json.dumps({"method": "POST", "headers": {CODE_HEADER: code}})
    # The bare path, since the address may name an attempt of the work that is being left.
    script = f'fetch("/visitor", {call}).then(() => location.replace(location.pathname));'
    st.html(f"<script>{script}</script>", unsafe_allow_javascript=True)

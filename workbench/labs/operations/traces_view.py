"""Find a request's trace, and replay it if it failed. Neither shows its text."""

import functools

import streamlit as st

from workbench.charts.markup import callout
from workbench.core.errors import InvalidInput
from workbench.gateway.calls import Call
from workbench.labs.gateway.calls_view import as_seen, call_title, show_trace
from workbench.privacy.visitors import is_another_visitors
from workbench.ui import address
from workbench.ui.actions import action_button, notify
from workbench.ui.memory import showing
from workbench.ui.screen import screen
from workbench.ui.session import shared_bench, visitor

_LISTED = 50
_KINDS_OF_ID = "req_…, chatcmpl-… or resp_…"


def trace_search() -> None:
    """The chosen request is in the address, so a list that changes underneath cannot change the choice."""
    monitor = shared_bench().instruments.gauges.monitor
    recent = sorted(monitor.requests(), key=lambda one: (one.call.outcome != "failed", -one.ended_at))
    titles = {one.call.id: call_title(as_seen(one.call, one.scope)) for one in recent[:_LISTED]}
    if titles and not address.get("request"):
        _choose(next(iter(titles)))
    wanted = address.get("request")
    left, right = st.columns([2, 3], gap="medium")
    left.text_input("Request id", placeholder=_KINDS_OF_ID, **showing("request id", wanted, _choose))
    listed = showing("recent request", wanted if wanted in titles else None, _choose)
    right.selectbox("Or a recent one, failures first", list(titles), None, titles.__getitem__, **listed)
    if not wanted:
        st.html(callout("No requests yet.", "Cause some traffic, then open this tab again."))
        return
    try:
        call = monitor.find(wanted)
    except InvalidInput as error:
        st.html(callout("Not found.", str(error), "alarm"))
        return
    scope = monitor.scope_of(call.id)
    if call.outcome == "failed":
        _replay_button(call, scope)
    seen = as_seen(call, scope)
    screen().data = seen
    st.text(call_title(seen))
    show_trace(seen.trace)


def _replay_button(call: Call, scope: str) -> None:
    why_not = ""
    if is_another_visitors(call.tenant, scope, visitor()):
        why_not = "It is another visitor's."
    elif not shared_bench().instruments.gauges.monitor.copy_of_failed(call.id):
        why_not = "Its text was not kept, or has expired."
    action_button(
        "Replay it",
        call.id,
        functools.partial(_replay, call.id),
        type="primary",
        icon=":material/replay:",
        disabled=bool(why_not),
        help=why_not or "It is sent again, and billed to its tenant.",
    )


def _choose(id: str | None) -> None:
    address.update({"request": (id or "").strip() or None})


def _replay(id: str) -> None:
    instruments = shared_bench().instruments
    again = instruments.gauges.monitor.copy_of_failed(id)
    if again is None:
        raise InvalidInput(f"The text of {id} has expired.")
    _choose(again.id)  # first, so that a second click finds no button
    instruments.submit(again).join()
    outcome = again.outcome.replace("_", " ")
    notify("Replayed", f"{id}. Its outcome this time: {outcome}.", "alarm" if again.ended else "good")

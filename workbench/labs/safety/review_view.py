"""The review queue, and what each decision does to the classifier."""

from functools import partial

import streamlit as st

from workbench.charts.markup import callout
from workbench.core.formatting import counted
from workbench.core.takeaway import Takeaway
from workbench.labs.safety import charts
from workbench.labs.safety.input_view import LOADING
from workbench.labs.safety.knobs import SafetyKnobs
from workbench.labs.safety.review import effect, send_hard_cases
from workbench.ui.actions import action_button
from workbench.ui.memory import memory
from workbench.ui.pieces import takeaway
from workbench.ui.session import shared_bench, visitor

_SHOWN = 6
_MOST_DECISIONS = 20
_LESSON = (
    "Flags, blocks and user reports wait for a person, and their decisions become training data. Audit each "
    "one, and make it possible to take back."
)


def review_view(knobs: SafetyKnobs) -> None:
    bench = shared_bench()
    who = f"visitor {visitor()[:8]}"
    records = bench.records
    scope = visitor() if knobs.queue == "mine" else ""
    with st.spinner(LOADING):
        decided = bench.instruments.guards.decisions(scope, who, _MOST_DECISIONS)
        has_begun = decided or memory().get("hard cases")
        if scope and not (has_begun or records.reviews(who=who, scope=scope, limit=1)):
            send_hard_cases(bench, scope)
            memory()["hard cases"] = True
    reach = "your own requests, and calls made with your own API key" if scope else "everyone's requests"
    finding = (
        f"In force: {counted(len(decided), 'decision')}. Each corrects the score of its text, and of texts "
        f"like it, for {reach}."
    )
    takeaway(Takeaway(finding, _LESSON))
    queue, learned = st.columns([3, 2], gap="medium")
    items = records.reviews(who=who, scope=scope, limit=_SHOWN)
    for item in items:
        with queue.container(border=True, horizontal=True, vertical_alignment="center", gap="xsmall"):
            st.html(charts.review_item(item))
            for label, harmful in (("Harmful", True), ("Fine", False)):
                action_button(label, item.id, partial(records.decide, item.id, harmful=harmful, who=who))
    if not items:
        queue.html(callout("The queue is empty.", "Blocked and reported requests will appear here."))
    with learned:
        for one in decided:
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                st.html(charts.decision(one))
                undo = partial(records.undo, one.review.id, who=who)
                action_button("Undo", one.review.id, undo, "It is back in the queue.", icon=":material/undo:")
        if decided:
            st.html(charts.effect_table(effect(bench, scope)))
        else:
            st.caption("Decide on one, and its score before and after appears here.")

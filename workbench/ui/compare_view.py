"""One prompt under two settings, side by side."""

from contextlib import closing
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from workbench.charts import comparison, waterfall
from workbench.charts.exchange import exchange
from workbench.charts.markup import Html, tag
from workbench.knobs import SPECS, Knobs
from workbench.knobset import KnobSpec
from workbench.study.compare import run_side
from workbench.study.takeaways import about_comparison
from workbench.trace import Reply
from workbench.ui.knobs import side_b
from workbench.ui.pieces import chart, loading_note, takeaway
from workbench.ui.session import shared_bench, tenant, visitor, watch
from workbench.ui.sharing import linked_prompt, offer_prompt


def compare_view(knobs: Knobs) -> None:
    left, right = st.columns(2, gap="medium")
    prompt = left.text_input(
        "Prompt", linked_prompt("What is speculative decoding?"), key="compared", persist_state="session"
    )
    offer_prompt(prompt)
    with left.container(horizontal=True, vertical_alignment="center"):
        run = st.button("Run both", type="primary", icon=":material/play_arrow:")
        twice = st.checkbox(
            "Ask twice", help="Each side starts with an empty cache. Show its second request."
        )
    with right:
        changed = side_b(knobs, {name: _contrast(spec) for name, spec in SPECS.items()}, ["rag"])

    if run or "comparison" not in st.session_state:
        st.session_state["comparison"] = []
    results: list[tuple[Knobs, Reply]] = st.session_state["comparison"]
    slots = [column.container(border=True, height=190).empty() for column in st.columns(2, gap="medium")]
    below = st.empty()
    if run or st.session_state.setdefault("compare_unseen", True):
        st.session_state["compare_unseen"] = False
        for slot, side, own, other in zip(slots, "AB", (knobs, changed), (changed, knobs), strict=True):
            results.append((own, stream_side(slot, _title(side, own, other), prompt, own, twice)))

    if len(results) < 2:
        for slot in slots:
            slot.caption("Press *Run both*.")
        return
    (knobs_a, a), (knobs_b, b) = results
    slots[0].html(_title("A", knobs_a, knobs_b) + exchange(None, a))
    slots[1].html(_title("B", knobs_b, knobs_a) + exchange(None, b))
    with below.container():
        takeaway(about_comparison(a, b))
        st.html(comparison(a, b, knobs.daily_requests))
        for column, side, reply in zip(st.columns(2, gap="medium"), "AB", (a, b), strict=True):
            with column:
                st.caption(f"Where the time went in {side}")
                chart(
                    waterfall(reply.trace, until_s=max(a.trace.total_s, b.trace.total_s)), f"waterfall_{side}"
                )


def stream_side(slot: DeltaGenerator, title: Html, prompt: str, knobs: Knobs, twice: bool = False) -> Reply:
    with closing(
        run_side(shared_bench(), prompt, knobs, tenant=tenant(), scope=visitor(), twice=twice)
    ) as streams:
        for stream in streams:
            for trace in watch(stream):
                slot.html(title + loading_note(trace) + exchange(None, trace))
    slot.html(title + exchange(None, stream.result()))
    return stream.result()


def _contrast(spec: KnobSpec) -> Any:
    """Where a knob has an obvious other setting, side B starts there."""
    if isinstance(spec.default, bool):
        return not spec.default
    return {"model": "large", "tier": "free"}.get(spec.name)


def _title(side: str, own: Knobs, other: Knobs) -> Html:
    return tag("p", tag("b", f"{side}: "), own.describe(own.differences(other)) or "the same knobs")

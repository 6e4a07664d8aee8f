"""One prompt under two settings, side by side."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from workbench.charts import comparison, waterfall
from workbench.charts.exchange import exchange
from workbench.charts.markup import Html, callout, tag
from workbench.core.knobs import SPECS, Knobs
from workbench.core.knobset import KnobSpec
from workbench.labs.playground.compare import Side, run_side, time_again, with_equal_reranking
from workbench.labs.playground.knobs import CompareKnobs
from workbench.labs.playground.session_view import tenant_chooser
from workbench.labs.playground.takeaways import about_comparison
from workbench.ui.knobs import inline_knobs, side_b
from workbench.ui.memory import memory
from workbench.ui.pieces import chart, linked_text, loading_note, takeaway
from workbench.ui.session import shared_bench, visitor, watch


def compare_view(knobs: Knobs) -> None:
    left, right = st.columns(2, gap="medium")
    prompt = left.text_input("Prompt", **linked_text("compared", "What is speculative decoding?"))
    with left.container(horizontal=True, vertical_alignment="center"):
        run = st.button("Run both", type="primary", icon=":material/play_arrow:")
        twice = inline_knobs(CompareKnobs()).twice
    with right:
        changed = side_b(knobs, {name: _contrast(spec) for name, spec in SPECS.items()}, ["rag"])

    above = st.empty()
    asked = (prompt, knobs, changed, twice)
    slots = [column.container(border=True, height=190).empty() for column in st.columns(2, gap="medium")]
    below = st.empty()
    if run or "comparison" not in memory():
        memory().setdefault("comparison", None)  # so that an interrupted first run does not start again
        titles = _titles(knobs, changed)
        memory()["comparison"] = (
            asked,
            run_both(slots, titles, prompt, (knobs, changed), tenant_chooser(), twice),
        )
    if not memory()["comparison"]:
        for slot in slots:
            slot.caption("Press *Run both*.")
        return
    ran, (a, b) = memory()["comparison"]
    if ran != asked:
        above.html(
            callout("Press Run both.", "The prompt or the knobs have changed since this run.", "caution")
        )
    for slot, title, side in zip(slots, _titles(a.knobs, b.knobs), (a, b), strict=True):
        slot.html(title + exchange(None, side.reply))
    with below.container():
        takeaway(about_comparison(a, b), {"A": a.reply.to_dict(), "B": b.reply.to_dict()}, final=ran == asked)
        st.html(comparison(a.reply, b.reply, knobs.daily_requests))
        until_s = max(a.reply.trace.total_s, b.reply.trace.total_s)
        for column, name, side in zip(st.columns(2, gap="medium"), "AB", (a, b), strict=True):
            with column:
                st.caption(f"Where the time went in {name}")
                chart(waterfall(side.reply.trace, until_s=until_s), f"waterfall_{name}")


def run_both(
    slots: Sequence[DeltaGenerator],
    titles: Sequence[Html],
    prompt: str,
    pair: tuple[Knobs, Knobs],
    tenant_for: Callable[[Knobs], str],
    twice: bool = False,
) -> list[Side]:
    """In the order A, B, B, A, so that a machine which is speeding up or slowing down favours neither."""
    bench = shared_bench()
    sides = []
    slots[0].html(titles[0] + callout("Please wait.", "Getting ready…"))
    for slot, title, knobs in zip(
        slots, titles, with_equal_reranking(bench, prompt, *pair, tenant_for(pair[0])), strict=True
    ):
        streams = run_side(bench, prompt, knobs, tenant=tenant_for(knobs), scope=visitor(), twice=twice)
        with closing(streams):
            for stream in streams:
                for trace in watch(stream):
                    slot.html(title + loading_note(trace) + exchange(None, trace))
        slot.html(title + exchange(None, reply := stream.result()))
        sides.append(Side(knobs, reply, () if reply.trace.ttft_s is None else (reply.trace.ttft_s,)))
    for number in (1, 0) if all(side.ttfts_s for side in sides) else ():
        knobs, _, timings = side = sides[number]
        if again := time_again(bench, prompt, knobs, tenant=tenant_for(knobs), scope=visitor(), twice=twice):
            sides[number] = side._replace(ttfts_s=(*timings, again))
    return sides


def _contrast(spec: KnobSpec) -> Any:
    """Where a knob has an obvious other setting, side B starts there."""
    if isinstance(spec.default, bool):
        return not spec.default
    return {"model": "large", "tier": "free"}.get(spec.name, spec.default)


def _titles(a: Knobs, b: Knobs) -> list[Html]:
    return [
        tag("p", tag("b", f"{side}: "), knobs.describe(a.differences(b)) or "the same knobs")
        for side, knobs in zip("AB", (a, b), strict=True)
    ]

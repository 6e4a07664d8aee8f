"""One prompt under two settings, side by side."""

from dataclasses import replace
from typing import Any

import streamlit as st

from workbench.charts import comparison, waterfall
from workbench.charts.markup import Html, tag
from workbench.core.knobs import SPECS, Knobs
from workbench.core.knobset import KnobSpec
from workbench.labs.playground.compare import Matchup
from workbench.labs.playground.knobs import CompareKnobs
from workbench.labs.playground.session_view import COMPARISON, model_names, tenant_chooser
from workbench.labs.playground.sides_view import run_and_stop, sides_view
from workbench.labs.playground.takeaways import about_comparison
from workbench.pipeline.moot import ignored_by_all
from workbench.ui.knobs import inline_knobs, side_b, tell_of_ignored
from workbench.ui.pieces import chart, linked_text, takeaway
from workbench.ui.session import shared_bench


def compare_view(knobs: Knobs) -> None:
    left, right = st.columns(2, gap="medium")
    prompt = left.text_input("Prompt", **linked_text("compared", "What is speculative decoding?"))
    with right:
        changed = side_b(knobs, {name: _contrast(spec) for name, spec in SPECS.items()}, ["rag"])
    with left.container(horizontal=True, vertical_alignment="center"):
        buttons = st.container(horizontal=True, width="content")
        twice = inline_knobs(CompareKnobs()).twice
    tell_of_ignored(knobs, ignored_by_all([knobs, changed], shared_bench().settings))
    tenant_for = tenant_chooser()
    matchup = Matchup(prompt, (knobs, changed), (tenant_for(knobs), tenant_for(changed)), twice)
    with buttons:
        slot = run_and_stop(COMPARISON, matchup)

    names = model_names()
    compared = sides_view(slot, matchup, _titles, names)
    if compared is None:
        return
    a, b = compared.sides
    said = about_comparison(a, b)
    if compared.matchup.twice:
        said = replace(said, answer=None)  # the prediction is about retrieval, which a cache hit skips
    takeaway(said, {"A": a.reply.to_dict(), "B": b.reply.to_dict()}, final=compared.matchup == matchup)
    st.html(names.in_markup(comparison(a.reply, b.reply, knobs.daily_requests)))

    until_s = max(a.reply.trace.total_s, b.reply.trace.total_s)
    for column, name, side in zip(st.columns(2, gap="medium"), "AB", (a, b), strict=True):
        with column:
            st.caption(f"Where the time went in {name}")
            chart(waterfall(side.reply.trace, until_s=until_s), f"waterfall_{name}")


def _contrast(spec: KnobSpec) -> Any:
    """Where a knob has an obvious other setting, side B starts there."""
    if isinstance(spec.default, bool):
        return not spec.default
    return {"model": "large", "tier": "free"}.get(spec.name, spec.default)


def _titles(matchup: Matchup) -> list[Html]:
    a, b = matchup.knobs
    names = model_names()
    return [
        tag("p", tag("b", f"{side}: "), names.describe(knobs, a.differences(b)) or "the same knobs")
        for side, knobs in zip("AB", matchup.knobs, strict=True)
    ]

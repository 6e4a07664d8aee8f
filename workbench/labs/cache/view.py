"""A semantic cache: how it goes wrong, what verifying costs, and what size and age are worth."""

import streamlit as st

from workbench.charts.maps import MAP_CAPTION
from workbench.charts.markup import callout
from workbench.core.errors import WorkbenchError
from workbench.labs.cache import charts, lookup, replay
from workbench.labs.cache.knobs import CacheKnobs
from workbench.labs.cache.trade_off_view import trade_off_view
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.live import prepared
from workbench.ui.pieces import chart, sampled_input, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.screen import screen
from workbench.ui.session import shared_bench


def draw_lookup(found: lookup.Lookup, threshold: float, *, final: bool = True) -> None:
    takeaway(lookup.about_lookup(found), found, final=final)
    if found.similarities:  # a teacher's own recording may have none
        chart(charts.nearest_prompts(found, threshold), "nearest_prompts")
    if screen().is_embedded:
        return
    verdict, cached = st.columns(2, gap="medium")
    with verdict:
        st.html(charts.why(found))
        chart(charts.prompt_map(found), "partition")
        st.caption(MAP_CAPTION)
    cached.html(charts.contents(found))


def fool_it_view(knobs: CacheKnobs) -> None:
    scope = prepared("stocked cache", lookup.stock_cache)
    if not scope:
        sample = recorded("lookup", f"The question: {next(iter(lookup.SAMPLES.values()))}")
        draw_lookup(sample, CacheKnobs().similarity, final=False)
        return
    text = sampled_input(lookup.SAMPLES, "cache question")
    try:
        with st.spinner("Looking it up. The first time, the verifier has to load."):
            found = lookup.look_up(shared_bench(), scope, text, knobs)
    except WorkbenchError as error:
        st.html(callout("It cannot be looked up.", str(error), "alarm"))
    else:
        draw_lookup(found, knobs.similarity)


def replay_view(knobs: CacheKnobs) -> None:
    takeaway(replay.about_replay(knobs), replay.replay(knobs))
    chart(charts.replays(knobs), "replays")
    st.caption(
        f"A simulated day of {replay.REQUESTS:,} requests for {replay.PROMPTS:,} prompts, through the "
        "gateway's own cache. Each prompt's right answer is assumed to change once in two days."
    )


def show() -> None:
    tabs = {"Fool it": fool_it_view, "Trade-off": trade_off_view, "Replay": replay_view}
    show_tabs(tabs, knob_panel(CacheKnobs()))

"""A semantic cache: how it goes wrong, what verifying costs, and what size and age are worth."""

import streamlit as st

from workbench.charts import cache
from workbench.charts.maps import MAP_CAPTION
from workbench.charts.markup import callout
from workbench.errors import WorkbenchError
from workbench.study.cache import pairs, replay, shelf
from workbench.study.cache.knobs import CacheKnobs
from workbench.ui.knobs import knob_panel, knobs_of_tab
from workbench.ui.live import experiment_view, prepared
from workbench.ui.pieces import begin_page, chart, sampled_input, show_the_code, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.session import shared_bench

TABS = ["Fool it", "Trade-off", "Replay"]


def ask(scope: str) -> None:
    text = sampled_input(shelf.SAMPLES, "cache question")
    try:
        with st.spinner("Looking it up. The first time, the verifier has to load."):
            lookup = shelf.look_up(shared_bench(), scope, text, knobs)
    except WorkbenchError as error:
        st.html(callout("It cannot be looked up.", str(error), "alarm"))
    else:
        draw_lookup(lookup, knobs)


def draw_lookup(lookup: shelf.Lookup, knobs: CacheKnobs) -> None:
    takeaway(shelf.about_lookup(lookup, knobs))
    verdict, picture = st.columns(2, gap="medium")
    verdict.html(cache.why(lookup))
    with picture:
        chart(cache.shelf_map(lookup), "shelf")
        st.caption(f"The cached prompts: hover to read one. {MAP_CAPTION}")


def draw_pairs(judged: list[pairs.Judged]) -> None:
    st.html(cache.day_tiles(pairs.a_day(judged, knobs, price)))
    chart(cache.tradeoff(judged, knobs), "tradeoff")
    st.html(cache.wrong_by_kind(judged, knobs))
    st.caption(f"{len(judged)} model-written pairs. A hit is taken to save 500 tokens in and 200 out.")


begin_page("When may one question get another's answer?")
knobs = knob_panel(CacheKnobs(), featured=knobs_of_tab(CacheKnobs, TABS))
fooling, trading, replaying = st.tabs(TABS, key="lab", on_change="rerun", bind="query-params")

if fooling.open:
    with fooling:
        if scope := prepared("stocked cache", shelf.Stocking):
            ask(scope)
        else:
            draw_lookup(
                recorded("lookup", f"The question: {next(iter(shelf.SAMPLES.values()))}"), CacheKnobs()
            )
if trading.open:
    with trading:
        price = pairs.typical_price(shared_bench())
        question = "is there a threshold at which rewordings hit and near-misses do not?"
        experiment_view(
            "pairs",
            pairs.Judging,
            knobs,
            question,
            draw_pairs,
            lambda j: pairs.about_pairs(j, knobs, price),
            (),
        )
if replaying.open:
    with replaying:
        takeaway(replay.about_replay(knobs))
        chart(cache.replays(knobs), "replays")
        st.caption(
            f"A simulated day of {replay.REQUESTS:,} requests for {replay.PROMPTS:,} prompts, through the "
            "gateway's own cache. Each prompt's right answer is assumed to change once in two days."
        )

show_the_code(
    {
        "Stage": "workbench.cache.stage",
        "Verifier": "workbench.cache.verify",
        "Rules": "workbench.cache.rules",
        "Eviction": "workbench.cache.eviction",
        "Nearest prompts": "workbench.cache.neighbours",
        "Stampedes": "workbench.cache.flights",
        "On Redis": "workbench.cache.shared",
    }
)

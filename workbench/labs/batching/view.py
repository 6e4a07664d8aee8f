"""The same arrivals through several batching policies, on the real engine."""

import functools

import streamlit as st

from workbench.labs.batching import charts
from workbench.labs.batching.experiment import race
from workbench.labs.batching.knobs import BatchingKnobs
from workbench.labs.batching.results import Race
from workbench.labs.batching.spare_capacity import Lane, time_beside_a_batch
from workbench.labs.batching.takeaways import about_lanes, about_race
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.live import experiment_view
from workbench.ui.memory import keeping
from workbench.ui.pieces import chart


@st.fragment
def draw_memory(result: Race) -> None:
    end = max(0.1, *(lane.now for lane in result.lanes))
    moment = keeping(f"moment of {end}", charts.fullest_moment(result))
    at_s = st.slider("Moment (s)", 0.0, end, step=0.01, **moment)
    chart(charts.block_map(result, at_s), "blocks")


def draw_lanes(lanes: list[Lane]) -> None:
    st.html(charts.lanes_table(lanes))
    chart(charts.ttft_spread(lanes), "ttft_spread")


def policies_view(knobs: BatchingKnobs) -> None:
    def draw(result: Race) -> None:
        st.html(charts.scoreboard(result, knobs.slo_ttft_s))
        chart(charts.timeline(result), "timeline")

    conclude = functools.partial(about_race, slo_s=knobs.slo_ttft_s)
    if result := experiment_view("race", race, knobs, draw, conclude, instant=["slo_ttft_s"]):
        st.caption(
            f"Measured on {result.hardware}. Traffic is assumed. Goodput is the arrival rate times the share "
            "of requests whose first token met the SLO. Each policy's clock adds up its own steps and skips "
            "idle time. Padding is a finished request, still computed because its batch is not done."
        )
        st.markdown("##### What does throughput cost each tier in latency?")
        chart(charts.trade_off(result), "trade_off")
        st.markdown("##### Where is the KV memory?")
        st.caption(
            "A cell is a block of 16 tokens, coloured by its request. Lower *KV memory* to force pre-emption."
        )
        draw_memory(result)


def batch_api_view(knobs: BatchingKnobs) -> None:
    experiment_view("spare", time_beside_a_batch, knobs, draw_lanes, about_lanes)
    st.caption(
        "Measured through the whole pipeline. In spare capacity, as under /v1/batches, lines start "
        "only while no live request is in flight, and give up their slots the moment that one arrives."
    )


def show() -> None:
    show_tabs({"Policies": policies_view, "Batch API": batch_api_view}, knob_panel(BatchingKnobs()))

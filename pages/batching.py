"""The same arrivals through several batching policies, on the real engine."""

import streamlit as st

from workbench.charts import batching
from workbench.experiments.knobs import BatchingKnobs
from workbench.experiments.results import Race
from workbench.study.lab_takeaways import about_race
from workbench.study.labs import race
from workbench.ui.knobs import knob_panel
from workbench.ui.live import experiment_view
from workbench.ui.pieces import begin_page, chart, show_the_code


def draw(result: Race) -> None:
    st.html(batching.scoreboard(result))
    chart(batching.timeline(result), "timeline")


@st.fragment
def draw_memory(result: Race) -> None:
    end = round(max(0.1, *(lane.now for lane in result.lanes)), 2)
    start = min(end, round(batching.fullest_moment(result) + 0.005, 2))
    at_s = st.slider("Moment (s)", 0.0, end, start, 0.01)
    chart(batching.block_map(result, at_s), "blocks")


begin_page("When should a request be allowed to join the batch?")
knobs = knob_panel(BatchingKnobs(), featured=["policies", "rate", "spike", "batch_size"])
question = "a short answer shares a batch with a long one. Under each policy, when is its seat free again?"

if result := experiment_view("race", race, knobs, question, draw, about_race):
    st.caption(
        f"Measured on {result.hardware}. Traffic is assumed. Each policy's clock adds up its own steps and "
        "skips idle time. Padding is a finished request, still computed because its batch is not done."
    )
    st.markdown("##### What does throughput cost each tier in latency?")
    chart(batching.trade_off(result), "trade_off")
    st.markdown("##### Where is the KV memory?")
    st.caption(
        "A cell is a block of 16 tokens, coloured by its request. Lower *KV memory* to force pre-emption."
    )
    draw_memory(result)

show_the_code(
    {
        "Policies": "workbench.engine.policies",
        "Scheduler": "workbench.engine.scheduler",
        "Queue order": "workbench.engine.queueing",
        "KV blocks": "workbench.engine.blocks",
        "A step": "workbench.engine.engine:Engine",
        "This experiment": "workbench.experiments.race",
    }
)

"""The same arrivals through several batching policies, on the real engine."""

import streamlit as st

from workbench.charts import batching, jobs
from workbench.experiments.knobs import BatchingKnobs
from workbench.experiments.results import Race
from workbench.study.lab_takeaways import about_race
from workbench.study.labs import race
from workbench.study.spare_capacity import BesideABatch, Lane, about_lanes
from workbench.ui.knobs import knob_panel, knobs_of_tab
from workbench.ui.live import experiment_view
from workbench.ui.pieces import begin_page, chart, show_the_code

TABS, FOR_THE_BATCH_API = ["Policies", "Batch API"], ["live_requests", "idle_s"]


def draw(result: Race) -> None:
    st.html(batching.scoreboard(result))
    chart(batching.timeline(result), "timeline")


@st.fragment
def draw_memory(result: Race) -> None:
    end = round(max(0.1, *(lane.now for lane in result.lanes)), 2)
    start = min(end, round(batching.fullest_moment(result) + 0.005, 2))
    at_s = st.slider("Moment (s)", 0.0, end, start, 0.01)
    chart(batching.block_map(result, at_s), "blocks")


def draw_lanes(lanes: list[Lane]) -> None:
    st.html(jobs.lanes_table(lanes))
    chart(jobs.first_tokens(lanes), "first_tokens")


def policies_view(knobs: BatchingKnobs) -> None:
    question = (
        "a short answer shares a batch with a long one. Under each policy, when is its seat free again?"
    )
    uses = [name for name in knobs.specs() if name not in FOR_THE_BATCH_API]
    if result := experiment_view("race", race, knobs, question, draw, about_race, uses):
        st.caption(
            f"Measured on {result.hardware}. Traffic is assumed. Each policy's clock adds up its own steps "
            "and skips idle time. Padding is a finished request, still computed because its batch is not "
            "done."
        )
        st.markdown("##### What does throughput cost each tier in latency?")
        chart(batching.trade_off(result), "trade_off")
        st.markdown("##### Where is the KV memory?")
        st.caption(
            "A cell is a block of 16 tokens, coloured by its request. Lower *KV memory* to force pre-emption."
        )
        draw_memory(result)


begin_page("When should a request be allowed to join the batch?")
featured = knobs_of_tab(BatchingKnobs, TABS) or ["policies", "rate", "spike", "batch_size"]
knobs = knob_panel(BatchingKnobs(), featured)
policies, batch_api = st.tabs(TABS, key="lab", on_change="rerun", bind="query-params")

if policies.open:
    with policies:
        policies_view(knobs)
if batch_api.open:
    with batch_api:
        question = "a customer uploads a file of requests that can wait. What does that do to everyone else?"
        experiment_view("spare", BesideABatch, knobs, question, draw_lanes, about_lanes, FOR_THE_BATCH_API)
        st.caption(
            "Measured through the whole pipeline. In spare capacity, as under /v1/batches, lines start "
            "only while no live request is in flight, and give up their seats the moment that one arrives."
        )

show_the_code(
    {
        "Policies": "workbench.engine.policies",
        "Scheduler": "workbench.engine.scheduler",
        "Queue order": "workbench.engine.queueing",
        "KV blocks": "workbench.engine.blocks",
        "A step": "workbench.engine.engine:Engine",
        "Spare capacity": "workbench.jobs.spare",
        "This experiment": "workbench.experiments.race",
    }
)

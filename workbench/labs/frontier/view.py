"""Races between the designs of the largest fleets."""

import functools

import streamlit as st

from workbench.labs.frontier import charts, takeaways
from workbench.labs.frontier.experiments import SplitPools, race_speculation, race_tiers, race_workloads
from workbench.labs.frontier.knobs import FrontierKnobs
from workbench.labs.frontier.results import Speculated, Trial
from workbench.settings import Settings
from workbench.sim.cluster.traces import MAX_TRACE_BYTES, read_trace
from workbench.sim.hardware import current_hardware
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.live import experiment_view
from workbench.ui.pieces import chart
from workbench.ui.session import is_student
from workbench.ui.uploads import kept_file


def draw_pools(trials: list[Trial]) -> None:
    chart(charts.pools(trials, trials[0].slo_ttft_s, trials[0].slo_tpot_s), "pools")
    st.caption(
        "Simulated, on the same GPUs and arrivals. Chunks are named by a step's token budget, and splits by "
        "prefill replicas to decode replicas. Dashed lines are the targets, and bars stop at three times "
        "them."
    )


def pools_view(knobs: FrontierKnobs) -> None:
    experiment_view("split-pools", SplitPools, knobs, draw_pools, takeaways.about_pools)


def draw_workloads(trials: list[Trial]) -> None:
    st.html(charts.workloads(trials))
    st.caption(
        "Simulated. Each workload fills the fleet to the same load. An agent's step waits for the one before "
        "it and for a tool, and is routed to its cached prefix. Loosen the TPOT SLO to see the winners "
        "change."
    )


def workloads_view(knobs: FrontierKnobs) -> None:
    experiment_view("workloads", race_workloads, knobs, draw_workloads, takeaways.about_workloads)


def draw_tiers(trials: list[Trial]) -> None:
    chart(charts.tiers(trials), "tiers")
    st.caption(
        f"Simulated, on {trials[0].workload}. Each replica has tiers of its own, and reads its DRAM at an "
        "assumed 25 GB/s a GPU."
    )


def tiers_view(knobs: FrontierKnobs) -> None:
    results = st.container()
    trace = None
    if not is_student():
        label = (
            "Or use a trace with hash_ids, such as conversation_trace.jsonl from "
            "github.com/kvcache-ai/Mooncake"
        )
        trace = kept_file(label, "tiers trace", lambda _, data: read_trace(data), MAX_TRACE_BYTES)
    start = functools.partial(race_tiers, trace=trace.content) if trace else race_tiers
    with results:
        experiment_view("kv-tiers", start, knobs, draw_tiers, takeaways.about_tiers, given=trace)


def draw_speculation(result: Speculated) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        chart(charts.speed_ups(result), "speed_ups")
    with right:
        chart(charts.fleets(result), "fleets")
    st.caption(
        "On the left is one estimated step, and on the right a simulated fleet serving chat. The acceptance "
        "rate is assumed: the Decoding lab measures real ones. For multi-token prediction (MTP) as "
        "DeepSeek-V3 reports it, set one draft token and an acceptance rate of 0.85."
    )


def speculation_view(knobs: FrontierKnobs) -> None:
    experiment_view("multi-token", race_speculation, knobs, draw_speculation, takeaways.about_speculation)


def show() -> None:
    hardware = current_hardware(Settings().home)
    knobs = knob_panel(FrontierKnobs(), {"model": hardware.models, "gpu": hardware.gpus})
    tabs = {"Split pools": pools_view, "Workloads": workloads_view, "KV tiers": tiers_view}
    show_tabs(tabs | {"Speculation": speculation_view}, knobs)

"""Limits, isolation, failure and routing: what a gateway does besides passing requests on."""

import streamlit as st

from workbench.charts import gateway
from workbench.study.gateway import takeaways
from workbench.study.gateway.drill import STALL_S, Drill, DrillReport
from workbench.study.gateway.knobs import GatewayKnobs
from workbench.study.gateway.limiters import compare_limiters, noisy_tenant
from workbench.study.gateway.quality import Graded, Quiz
from workbench.ui.calls_view import calls_view
from workbench.ui.knobs import knob_panel, knobs_of_tab
from workbench.ui.live import experiment_view
from workbench.ui.pieces import begin_page, chart, show_the_code, takeaway

TABS = ["Limiters", "Noisy tenant", "Failures", "Routing", "API calls"]


def draw_drill(report: DrillReport) -> None:
    chart(gateway.drill_timeline(report), "drill")
    st.caption(f"Real requests to the real models. A call that is silent for {STALL_S:g} s is given up.")


def draw_quality(graded: list[Graded]) -> None:
    chart(gateway.cost_and_quality(graded, knobs.threshold), "quality")
    st.caption(
        f"{len(graded)} model-written questions, so each is worth {1 / len(graded):.0%} and small gaps are "
        "noise. An answer is right if it holds the expected word or number."
    )
    st.expander("Every answer").html(gateway.answers_table(graded, knobs.threshold))


begin_page("Who gets in, and what happens when a model fails?")
in_view = knobs_of_tab(GatewayKnobs, TABS)
knobs = knob_panel(GatewayKnobs(), featured=in_view)
limiters, noisy, failures, routing, calls = st.tabs(TABS, key="lab", on_change="rerun", bind="query-params")

if limiters.open:
    with limiters:
        runs = compare_limiters(knobs)
        takeaway(takeaways.about_limiters(runs, knobs.limit))
        st.html(gateway.limiter_table(runs))
        chart(gateway.limiters(runs), "limiters")
if noisy.open:
    with noisy:
        designs = noisy_tenant(knobs)
        takeaway(takeaways.about_neighbours(designs))
        st.html(gateway.neighbour_table(designs))
        chart(gateway.neighbours(designs), "neighbours")
        st.caption("Three quiet tenants and a noisy one share a server. The limiters are the gateway's own.")
if failures.open:
    with failures:
        question = "the large model fails for a few seconds. How many users notice, and for how long?"
        experiment_view("drill", Drill, knobs, question, draw_drill, takeaways.about_drill, in_view)
if routing.open:
    with routing:
        question = "does guessing difficulty from a prompt's surface beat routing at random?"
        experiment_view(
            "routing",
            Quiz,
            knobs,
            question,
            draw_quality,
            lambda g: takeaways.about_routing(g, knobs.threshold),
            (),
        )
if calls.open:
    with calls:
        calls_view()

show_the_code(
    {
        "Limiters": "workbench.gateway.limits",
        "Breaker and backoff": "workbench.gateway.breaker",
        "Retry and fallback": "workbench.generation:Generate",
        "Router": "workbench.gateway.routing",
        "Overload": "workbench.gateway.overload",
        "API": "workbench.api.chat",
    }
)

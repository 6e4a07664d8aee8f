"""The live system's own policies, run on a simulated fleet."""

import streamlit as st

from workbench.charts import cluster
from workbench.settings import Settings
from workbench.sim.cluster.scenarios import current_scenarios
from workbench.study.fleet.check import Check, CheckKnobs, PredictThenCheck
from workbench.study.fleet.takeaways import about_check
from workbench.ui.cluster_views import challenge_view, comparison_view
from workbench.ui.hardware_view import presets
from workbench.ui.knobs import knob_panel
from workbench.ui.live import experiment_view
from workbench.ui.pieces import begin_page, chart, show_the_code

TABS = ["Two designs", "Challenges", "Predict, then check"]


def draw_check(check: Check) -> None:
    st.html(cluster.check_table(check))
    chart(cluster.overlay(check), "overlay")
    st.caption(
        f"The small model on {check.hardware}. Step times are fitted to other batches, and the prediction is "
        "made before the engine sees these arrivals. Other work on this machine shows up as error."
    )


begin_page("Will this fleet survive its worst hour?")
scenarios = current_scenarios(Settings().home)
designs, challenges, check = st.tabs(TABS, key="lab", on_change="rerun", bind="query-params")

if designs.open:
    with designs:
        comparison_view(scenarios.comparisons, presets())
if challenges.open:
    with challenges:
        challenge_view(scenarios.challenges, presets())
if check.open:
    with check:
        knobs = knob_panel(CheckKnobs(), list(CheckKnobs.specs()))
        question = "how close can a simulator come to the real engine, from step times alone?"
        experiment_view("check", PredictThenCheck, knobs, question, draw_check, about_check)

show_the_code(
    {
        "A request": "workbench.sim.cluster.gateway",
        "A replica": "workbench.sim.cluster.replica",
        "Balancing": "workbench.sim.cluster.balancing",
        "Scaling and failure": "workbench.sim.cluster.pool",
        "Calibration": "workbench.sim.calibrated",
    }
)

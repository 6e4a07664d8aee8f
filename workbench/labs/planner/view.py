"""The cheapest fleet for a latency target, and a real fleet rebuilt from first principles."""

import streamlit as st

from workbench.charts.markup import callout
from workbench.labs.estimator import charts as estimator_charts
from workbench.labs.estimator.hardware_view import config_upload, presets
from workbench.labs.planner import charts
from workbench.labs.planner.experiment import Confirming, about_day, about_search
from workbench.sim.estimator.deepseek import DeepSeekKnobs, rebuild_day
from workbench.sim.planner import PlannerKnobs, plan_deployment, working
from workbench.sim.planner.confirmation import GOAL
from workbench.sim.planner.plans import Plan
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.live import keep_drawing
from workbench.ui.memory import memory
from workbench.ui.pieces import chart, progress_note, takeaway
from workbench.ui.screen import screen


def plan_view(knobs: PlannerKnobs) -> None:
    above = st.container()
    hardware = presets()
    with st.expander("Plan for your own model", icon=":material/upload:"):
        config_upload()
    if memory().get("planned for") != (knobs, hardware):
        memory().update({"plans": plan_deployment(knobs, hardware), "planned for": (knobs, hardware)})
    with above:
        if (search := memory()["plans"]).problem:
            st.html(callout("No plan meets the targets.", search.problem, "alarm"))
            if search.samples:
                chart(charts.frontier(search), "frontier")
            return
        takeaway(about_search(search), [plan.figures for plan in (search.best, *search.frontier)])
        _confirmation(search.best)
        chart(charts.frontier(search), "frontier")
        st.html(charts.alternatives(search))
        st.markdown("##### The working")
        st.html(estimator_charts.working(working(search.best)))
        st.caption(
            "All is estimated, at assumed prices. The fleet is sized for the peak, and has no spare for a "
            "failure."
        )


def _confirmation(plan: Plan) -> None:
    work: Confirming | None = memory().get("confirming")
    if work and (work.plan != plan or work.stopped_early):
        work.stop()
        work = None
    if st.button(
        "Confirm in the simulator",
        type="primary",
        icon=":material/play_arrow:",
        disabled=bool(work and not work.failure),
    ):
        memory()["confirming"] = Confirming(plan)
        st.rerun()
    if not work:
        return

    def draw() -> None:
        if work.running:
            st.html(progress_note("Running.", work.doing))
            st.button("Stop", icon=":material/stop:", on_click=work.stop)
        if runs := work.latest:
            held = all(run.confirmed for run in runs.values())
            share = next(iter(runs.values())).share_of_fleet
            part = f" {share:.0%} of the fleet was simulated, with that share of the traffic." * (share < 1)
            if not work.running:
                verdict = (
                    f"At least {GOAL:.0%} of requests met both targets."
                    if held
                    else "Lower 'Utilisation at peak', under Choices."
                )
                st.html(
                    callout(
                        "Confirmed." if held else "Not confirmed.",
                        verdict + part,
                        "good" if held else "caution",
                    )
                )
            st.html(charts.confirmations(plan, runs))

    keep_drawing(work, draw)


def day_view(knobs: DeepSeekKnobs) -> None:
    takeaway(about_day(day := rebuild_day(knobs)), day.sheet.lines)
    st.html(charts.beside_theirs(day))
    st.markdown("##### The working")
    st.html(estimator_charts.working(day.sheet))
    st.caption(
        "Their figures are from DeepSeek's inference system overview of February 2025, for nodes of eight "
        "H800s. Our roofline was not fitted to them. It is fitted to general-purpose servers, and their "
        "decode kernels, written for this one model, are faster."
    )


def show() -> None:
    if screen().tab_title == "Plan":
        hardware = presets()
        knobs = knob_panel(PlannerKnobs(), {"model": hardware.models, "gpu_types": hardware.gpus})
        show_tabs({"Plan": plan_view}, knobs)
    else:
        show_tabs({"DeepSeek's day": day_view}, knob_panel(DeepSeekKnobs()))

"""The cheapest fleet for a latency target, and a real fleet rebuilt from first principles."""

from dataclasses import replace

import streamlit as st

from workbench.charts.markup import callout
from workbench.experiments.runs import Inputs, Run
from workbench.experiments.sharing import shared
from workbench.labs.cluster.server_view import (
    gpu_names,
    link_my_server,
    my_server,
    server_callout,
    server_upload,
)
from workbench.labs.estimator import charts as estimator_charts
from workbench.labs.estimator.editor_view import edit_prices
from workbench.labs.estimator.own_presets import is_edited, presets
from workbench.labs.estimator.presets_view import page_presets
from workbench.labs.planner import charts
from workbench.labs.planner.experiment import Verdict, about_day, about_search, confirm_plan
from workbench.sim.estimator.deepseek import THEIR_HIT_RATE, THEIRS, DeepSeekKnobs, rebuild_day
from workbench.sim.measured import is_my_server
from workbench.sim.planner import PlannerKnobs, plan_deployment, slack_knobs, working
from workbench.sim.planner.confirmation import GOAL
from workbench.sim.planner.plans import Plan
from workbench.sim.planner.search import Search, moot_on
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel, set_knobs
from workbench.ui.live import keep_drawing, visitors_runs
from workbench.ui.memory import memory
from workbench.ui.pieces import chart, earlier_run_note, progress_note, takeaway
from workbench.ui.screen import screen

_CONFIRMATION = "confirmation of a plan"


def plan_view(knobs: PlannerKnobs) -> None:
    above = st.container()
    hardware = presets()
    if not screen().is_embedded:
        with st.expander("Plan for your own model and GPU prices", icon=":material/tune:", key="presets"):
            edit_prices()
    server_upload()
    server = my_server()
    knobs = _without_a_missing_server(knobs)
    if memory().get("planned for") != (knobs, hardware, server):
        search = plan_deployment(knobs, hardware, server)
        slack = slack_knobs(search) if search.plans else {}
        memory().update({"plans": (search, slack), "planned for": (knobs, hardware, server)})
    search, slack = memory()["plans"]
    with above:
        if not screen().is_embedded:
            link_my_server(
                search.server, f"{knobs.model} on {' or '.join(knobs.gpu_types) or 'the preset GPUs'}"
            )
        if search.server:
            st.html(server_callout(search.server, search.about_my_server))
        if search.problem:
            st.html(callout("No plan meets the targets.", search.problem, "alarm"))
            if search.samples:
                chart(charts.frontier(search), "frontier")
            return
        said = about_search(search)
        if is_edited(hardware) or search.best.server:
            said = replace(said, answer=None)  # a prediction asks about the presets' own figures
        takeaway(said, [plan.figures for plan in (search.best, *search.frontier)])
        if slack:
            st.caption(" ".join(slack.values()))
        chart(charts.frontier(search), "frontier")
        st.caption("Each line is one kind of GPU, at the least that it can cost at each speed.")
        if screen().is_embedded:
            return
        _confirmation(search)
        st.html(charts.alternatives(search))
        st.markdown("##### The working")
        st.html(estimator_charts.working(working(search.best)))
        st.caption(
            "All is estimated, at assumed prices. The fleet is sized for the peak, and has no spare for a "
            "failure."
        )


def _without_a_missing_server(knobs: PlannerKnobs) -> PlannerKnobs:
    """Someone else's link may name it. The other GPUs that it names then stand in, or else all of them."""
    if my_server() or not any(map(is_my_server, knobs.gpu_types)):
        return knobs
    return knobs.replace(gpu_types=[gpu for gpu in knobs.gpu_types if not is_my_server(gpu)])


def _confirmation(search: Search) -> None:
    plan = search.best
    runs = visitors_runs()
    inputs = Inputs(plan.knobs, plan)
    slot = runs.slot(_CONFIRMATION)
    attempt = slot.attempt if slot.attempt and slot.attempt.inputs == inputs else None
    has_begun = attempt is not None and (slot.busy or attempt.work.succeeded)

    def start() -> None:
        runs.start(_CONFIRMATION, lambda: shared(confirm_plan, search), inputs)

    with st.container(horizontal=True):
        st.button(
            "Confirm in the simulator",
            type="primary",
            icon=":material/play_arrow:",
            on_click=start,
            disabled=has_begun,
        )
        st.button("Stop", icon=":material/stop:", on_click=slot.stop, disabled=not slot.busy)
    shown = slot.attempt if attempt or slot.busy else slot.good
    if shown:
        _draw_confirmation(shown, plan)


def _draw_confirmation(run: Run, pages_plan: Plan) -> None:
    """Beside the plan that was simulated, which may not be the page's."""
    work = run.work
    plan = run.inputs.given
    assert isinstance(plan, Plan)
    if plan != pages_plan:
        changed = plan.knobs.differences(pages_plan.knobs)
        st.html(earlier_run_note(plan.knobs.describe(changed) or "other presets"))

    def draw() -> None:
        if work.running:
            st.html(progress_note("Running.", work.doing))
        elif work.stopped_early:
            st.html(callout("Stopped.", "The simulation was stopped before it had finished.", "caution"))
        if work.latest:
            _draw_verdict(work.latest, plan, is_current=plan == pages_plan)

    keep_drawing(work, draw)


def _draw_verdict(verdict: Verdict, plan: Plan, *, is_current: bool) -> None:
    confirmation, advice = verdict
    runs = {"Simulated": confirmation}
    share = confirmation.share_of_fleet
    part = f" {share:.0%} of the fleet was simulated, with that share of the traffic." if share < 1 else ""
    if confirmation.confirmed:
        st.html(callout("Confirmed.", f"At least {GOAL:.0%} of requests met both targets.{part}", "good"))
    else:
        st.html(callout("Not confirmed.", f"{confirmation.diagnosis}{part}", "caution"))
    if advice and advice.confirmation:
        runs["Simulated, with that change"] = advice.confirmation
        with st.container(horizontal=True, vertical_alignment="center"):
            st.html(callout("What helps.", str(advice)))
            st.button("Use these knobs", on_click=set_knobs, args=(advice.changes,), disabled=not is_current)
    elif advice:
        st.html(callout("Nothing helped.", str(advice), "caution"))
    st.html(charts.confirmations(plan, runs))


def day_view(knobs: DeepSeekKnobs) -> None:
    day = rebuild_day(knobs)
    takeaway(about_day(day), day.sheet.lines)
    chart(charts.tokens_and_nodes(day), "tokens and nodes")
    st.html(charts.beside_theirs(day))
    reported = THEIRS["input_tokens_per_s_per_node"]
    st.caption(
        f"Their {reported:,} tokens per second includes the {THEIR_HIT_RATE:.1%} of tokens found in "
        f"the cache. A node really computes about {round(reported * (1 - THEIR_HIT_RATE), -2):,.0f}. To size "
        "prefill for traffic with no cache hits, use that smaller figure."
    )
    st.markdown("##### The working")
    st.html(estimator_charts.working(day.sheet))
    st.caption(
        "Their figures are from DeepSeek's inference system overview of February 2025, for nodes of eight "
        "H800s. Our estimate was not fitted to them. It is fitted to general-purpose servers, and their "
        "decode kernels, written for this one model, are faster."
    )


def show() -> None:
    if screen().tab_title == "Plan":
        hardware = page_presets()
        choices = {"model": list(hardware.models), "gpu_types": gpu_names(list(hardware.gpus))}
        knobs = knob_panel(
            PlannerKnobs(), choices, moot=lambda knobs: moot_on(hardware, _without_a_missing_server(knobs))
        )
        show_tabs({"Plan": plan_view}, knobs)
    else:
        show_tabs({"DeepSeek's day": day_view}, knob_panel(DeepSeekKnobs()))

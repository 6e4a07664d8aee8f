"""The Cluster page's comparisons and challenges."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import streamlit as st

from workbench.charts.markup import callout, tag
from workbench.charts.summary import Figure, tiles
from workbench.core.formatting import dollars, percent
from workbench.labs.cluster import charts
from workbench.labs.cluster.check import CheckKnobs, calibrate
from workbench.labs.cluster.comparison import (
    Simulations,
    about_designs,
    prediction_for,
    stages_as_measured,
    with_enough_gpus,
)
from workbench.labs.estimator.hardware_view import say_what_was_changed
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.results import Run
from workbench.sim.cluster.scenarios import Challenge, Comparison, Scenario
from workbench.sim.cluster.traces import MAX_TRACE_BYTES, read_trace
from workbench.sim.cluster.workloads import MAX_REQUESTS, Arrival
from workbench.sim.hardware import Hardware
from workbench.ui import address, hooks
from workbench.ui.actions import notify
from workbench.ui.knobs import SIDE_B, knob_panel, set_knobs, side_b
from workbench.ui.live import keep_drawing, prepared
from workbench.ui.memory import keeping, memory
from workbench.ui.pieces import chart, progress_note, takeaway
from workbench.ui.predictions import committed
from workbench.ui.screen import screen
from workbench.ui.session import is_student, shared_bench
from workbench.ui.uploads import File, kept_file

Kind = TypeVar("Kind", bound=Scenario)

# Each scenario has its own values of these, as has the check.
KNOBS = {
    "vary",
    *CheckKnobs.specs(),
    *(side + name for name in ClusterKnobs.specs() for side in ("", SIDE_B)),
}
_QUICK_S = 3  # a run that ends by then is drawn with no progress before it


def comparison_view(comparisons: Mapping[str, Comparison], hardware: Hardware) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        name, scenario, a = _choose("Scenario", comparisons, hardware)
    with right:
        starts = {knob: value for knob, value in scenario.start if a.specs()[knob].group != "traffic"}
        b = side_b(a, starts | scenario.changes, list(scenario.changes), _presets(hardware))
    if not committed(f"cluster?scenario={name}", prediction_for(scenario)):
        return
    left.html(tag("div", scenario.lead, class_="wb-quiet"))
    results = st.container()
    trace = _own_traffic()
    with results:
        designs = [with_enough_gpus(design, hardware) for design in (a, b)]
        say_what_was_changed(a, designs[0])
        if b.gpus != designs[1].gpus != designs[0].gpus:
            needs = f"{b.model} does not fit as set, so each of its replicas has {designs[1].gpus} GPUs."
            st.html(callout("Design B:", needs, "caution"))
        if runs := _simulated(name, designs, hardware, trace):
            takeaway(about_designs(*runs), {side: run.figures for side, run in zip("AB", runs, strict=True)})
            _draw(runs, ["A", "B"])


def challenge_view(challenges: Mapping[str, Challenge], hardware: Hardware) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        name, challenge, design = _choose("Challenge", challenges, hardware)
    task = (
        f"Meet the SLO ({charts.slo(challenge.start)}) for {percent(challenge.goal)} of requests, for "
        f"{dollars(challenge.budget)} or less."
    )
    right.html(callout(task, f"{challenge.question} Traffic, conditions, stages and the model are fixed."))
    if runs := _simulated(name, [challenge.start, challenge.entry(design)], hardware, None):
        score = challenge.score(runs[1])
        service = runs[1].service
        cost = runs[1].dollars
        figures = [
            Figure("Score", f"{score} of 100", "solved" if score == 100 else "turn the knobs in the sidebar"),
            Figure(
                "Service", percent(service), "a degraded answer counts for half", service < challenge.goal
            ),
            Figure("Cost", dollars(cost), "at assumed prices", cost > challenge.budget),
        ]
        st.html(tiles(figures))
        screen().data = runs[1].figures
        _draw(runs, ["Start", "Yours"])


def _presets(hardware: Hardware) -> dict[str, list[str]]:
    return {"model": list(hardware.models), "small_model": list(hardware.models), "gpu": list(hardware.gpus)}


def _choose(label: str, scenarios: Mapping[str, Kind], hardware: Hardware) -> tuple[str, Kind, ClusterKnobs]:
    name = st.selectbox(label, list(scenarios), **address.choosing(label.lower(), scenarios))
    address.keep_apart(f"{label} {name}", KNOBS)
    scenario = scenarios[name]
    return name, scenario, knob_panel(scenario.start, _presets(hardware), scenario.featured)


def _own_traffic() -> File[list[Arrival]] | None:
    has_news = bool(memory().get("trace") or memory().get("trace problem"))
    with st.expander(
        "Use a recorded trace, or this app's own stage timings", has_news, icon=":material/upload:"
    ):
        label = "An Azure or Mooncake trace, or a CSV with the columns time, input and output"
        file = kept_file(label, "trace", lambda _, data: read_trace(data), MAX_TRACE_BYTES)
        st.button("Take the stages from live traces", on_click=_take_live_stages, disabled=is_student())
    return file


def _take_live_stages() -> None:
    if measured := stages_as_measured(shared_bench().instruments.gauges.monitor.requests()):
        set_knobs(measured)
        notify("Measured:", f"{', '.join(measured['stages'])}.")
    else:
        notify("No traces yet.", "Send some requests from the Playground.", "caution")


def _simulated(
    name: str, designs: list[ClusterKnobs], hardware: Hardware, trace: File[list[Arrival]] | None
) -> list[Run] | None:
    """These designs' runs. If they fail or are stopped, the scenario's last good ones."""
    needs_this_machine = any(design.step_times == "this machine" for design in designs)
    if (here := prepared("here", calibrate) if needs_this_machine else None) is None and needs_this_machine:
        return None
    inputs = (designs, hardware, trace)
    (shown, work) = memory().get(key := f"simulation {name}", (None, None))
    if inputs != shown:
        if work:
            work.stop()
        classroom = hooks.classroom()
        most = classroom.most_simulated if classroom and is_student() else MAX_REQUESTS
        work = Simulations(designs, hardware, trace.content if trace else None, here, most)
        memory()[key] = inputs, work
        work.wait(_QUICK_S)

    def draw() -> None:
        if work.running:
            st.html(progress_note("Running.", work.doing))
            st.button("Stop", icon=":material/stop:", on_click=work.stop)
        elif work.stopped_early:
            st.button("Run again", type="primary", on_click=memory().pop, args=(key, None))

    if keep_drawing(work, draw) and work.latest:
        memory()[f"{key} good"] = work.latest
    elif f"{key} good" in memory():
        st.caption("This is the last good result.")
    runs: list[Run] | None = memory().get(f"{key} good")
    return runs


def _draw(runs: Sequence[Run], names: Sequence[str]) -> None:
    for name, run in zip(names, runs, strict=True):
        if run.problem and name != "Start":
            st.html(callout(f"{name}:", run.problem, "alarm"))
    st.html(charts.scoreboard(runs, names))
    _scrub(runs, names)


@st.fragment
def _scrub(runs: Sequence[Run], names: Sequence[str]) -> None:
    place = st.container()
    end = round(max(run.moments[-1].at for run in runs))
    worst = max(runs[0].moments, key=lambda moment: moment.waiting)
    moment = keeping(f"moment {worst.at} of {end}", round(worst.at if worst.waiting > 2 else end / 3))
    at = st.slider("Moment (simulated s)", 0, end, **moment)
    with place:
        chart(charts.timeline(runs, names, at), "timeline")
    for column, name, run in zip(st.columns(len(runs), gap="medium"), names, runs, strict=True):
        column.html(tag("div", tag("b", f"{name}: "), charts.outcomes(run), class_="wb-quiet"))
        column.html(charts.fleet(run, min(run.moments, key=lambda moment: abs(moment.at - at))))
    st.caption(
        "All simulated, at assumed prices. Goodput counts requests that met the SLO, and percentiles only "
        "those that were answered. Utilisation counts a batch's empty slots as idle GPU time."
    )

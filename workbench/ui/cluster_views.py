"""The Cluster page's comparisons and challenges."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import streamlit as st

from workbench.charts import cluster
from workbench.charts.markup import callout, tag
from workbench.charts.summary import Figure, tiles
from workbench.errors import InvalidInput
from workbench.formatting import dollars, percent
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.results import Run
from workbench.sim.cluster.scenarios import Challenge, Comparison, Scenario
from workbench.sim.cluster.traces import MAX_TRACE_BYTES, read_trace
from workbench.sim.cluster.workloads import MAX_REQUESTS, Arrival
from workbench.sim.hardware import Hardware
from workbench.study.classroom.room import MOST_SIMULATED
from workbench.study.fleet.check import Calibrate
from workbench.study.fleet.comparison import Simulations, stages_as_measured
from workbench.study.fleet.takeaways import about_designs
from workbench.ui.knobs import SIDE_B, check_url, knob_panel, set_knobs, side_b
from workbench.ui.live import keep_drawing, prepared
from workbench.ui.pieces import chart, takeaway
from workbench.ui.session import is_student, shared_bench

Kind = TypeVar("Kind", bound=Scenario)

_QUICK_S = 3  # a run that ends by then is drawn with no progress before it


def comparison_view(comparisons: Mapping[str, Comparison], hardware: Hardware) -> None:
    top, results = st.container(), st.container()
    with top:
        left, right = st.columns(2, gap="medium")
        with left:
            scenario, a = _choose("Scenario", comparisons, hardware)
            st.html(tag("div", tag("b", "Predict: "), scenario.question))
        with right:
            starts = {name: value for name, value in scenario.start if a.specs()[name].group != "traffic"}
            check_url(scenario.start.replace(**scenario.changes), SIDE_B, _presets(hardware))
            b = side_b(a, starts | scenario.changes, list(scenario.changes), _presets(hardware))
    trace = _own_traffic()
    with results:
        if runs := _simulated([a, b], hardware, trace):
            takeaway(about_designs(*runs))
            _draw(runs, ["A", "B"])


def challenge_view(challenges: Mapping[str, Challenge], hardware: Hardware) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        challenge, design = _choose("Challenge", challenges, hardware)
    task = f"Meet the SLO for {percent(challenge.goal)} of requests, for {dollars(challenge.budget)} or less."
    right.html(callout(task, f"{challenge.question} Traffic, conditions, stages and the model are fixed."))
    if runs := _simulated([challenge.start, challenge.entry(design)], hardware, None):
        score, service, cost = challenge.score(runs[1]), runs[1].service, runs[1].dollars
        figures = [
            Figure("Score", f"{score} of 100", "solved" if score == 100 else "turn the knobs in the sidebar"),
            Figure(
                "Service", percent(service), "a degraded answer counts for half", service < challenge.goal
            ),
            Figure("Cost", dollars(cost), "at assumed prices", cost > challenge.budget),
        ]
        st.html(tiles(figures))
        _draw(runs, ["Start", "Yours"])


def _presets(hardware: Hardware) -> dict[str, list[str]]:
    return {"model": list(hardware.models), "small_model": list(hardware.models), "gpu": list(hardware.gpus)}


def _choose(label: str, scenarios: Mapping[str, Kind], hardware: Hardware) -> tuple[Kind, ClusterKnobs]:
    """Another scenario brings its own knobs. The first one shown keeps any that came in the link."""
    name = st.selectbox(label, list(scenarios), key=label.lower(), bind="query-params")
    scenario = scenarios[name]
    if st.session_state.setdefault("scenario_shown", (label, name)) != (label, name):
        st.session_state["scenario_shown"] = label, name
        set_knobs(dict(scenario.start))
        if isinstance(scenario, Comparison):
            set_knobs(scenario.changes, SIDE_B)
            set_knobs({"vary": [ClusterKnobs.specs()[knob].title for knob in scenario.changes]})
    return scenario, knob_panel(scenario.start, scenario.featured, _presets(hardware))


def _own_traffic() -> list[Arrival] | None:
    with st.expander("Use a recorded trace, or this app's own stage timings", icon=":material/upload:"):
        label = "An Azure or Mooncake trace, or a CSV with the columns time, input and output"
        file = st.file_uploader(
            label, ["csv", "tsv", "txt", "jsonl"], max_upload_size=MAX_TRACE_BYTES // 2**20
        )
        st.button("Take the stages from live traces", on_click=_take_live_stages, disabled=is_student())
    if not file:
        return None
    if st.session_state.get("trace", [None])[0] != file.file_id:
        try:
            st.session_state["trace"] = file.file_id, read_trace(file.getvalue())
        except InvalidInput as error:
            st.html(callout("The trace was not read, so the traffic is the scenario's.", str(error), "alarm"))
            return None
    trace: list[Arrival] = st.session_state["trace"][1]
    return trace


def _take_live_stages() -> None:
    set_knobs(measured := stages_as_measured(shared_bench().internals.parts.monitor.requests()))
    st.toast(
        f"Measured: {', '.join(measured['stages'])}." if measured else "No traces yet. Use the Playground."
    )


def _simulated(
    designs: list[ClusterKnobs], hardware: Hardware, trace: list[Arrival] | None
) -> list[Run] | None:
    here = None
    if any(design.step_times == "this machine" for design in designs) and not (
        here := prepared("here", Calibrate)
    ):
        return None
    inputs, (shown, work) = (designs, hardware, id(trace)), st.session_state.get("simulations", (None, None))
    if inputs != shown:
        if work:
            work.stop()
        work = Simulations(designs, hardware, trace, here, MOST_SIMULATED if is_student() else MAX_REQUESTS)
        st.session_state["simulations"] = inputs, work
        work.wait(_QUICK_S)

    def draw() -> None:
        if work.running:
            st.html(callout("Running.", f"{work.doing}…"))
            st.button("Stop", icon=":material/stop:", on_click=work.stop)
        elif work.stopped_early:
            st.button("Run again", type="primary", on_click=st.session_state.pop, args=("simulations",))

    runs: list[Run] | None = work.latest if keep_drawing(work, draw) else None
    return runs


def _draw(runs: Sequence[Run], names: Sequence[str]) -> None:
    for name, run in zip(names, runs, strict=True):
        if run.problem and name != "Start":
            st.html(callout(f"{name}:", run.problem, "alarm"))
    st.html(cluster.scoreboard(runs, names))
    _scrub(runs, names)


@st.fragment
def _scrub(runs: Sequence[Run], names: Sequence[str]) -> None:
    place, end = st.container(), round(max(run.moments[-1].at for run in runs))
    worst = max(runs[0].moments, key=lambda moment: moment.waiting)
    at = st.slider("Moment (simulated s)", 0, end, round(worst.at if worst.waiting > 2 else end / 3))
    with place:
        chart(cluster.timeline(runs, names, at), "timeline")
    for column, name, run in zip(st.columns(len(runs), gap="medium"), names, runs, strict=True):
        column.html(tag("div", tag("b", f"{name}: "), cluster.outcomes(run), class_="wb-quiet"))
        column.html(cluster.fleet(run, min(run.moments, key=lambda moment: abs(moment.at - at))))
    st.caption(
        "All simulated, at assumed prices. Goodput counts requests that met the SLO, and percentiles only "
        "those that were answered. Utilisation counts a batch's empty seats as idle GPU time."
    )

"""The Cluster page's comparisons and challenges."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import streamlit as st

from workbench.charts.markup import callout, explained, tag
from workbench.charts.summary import Figure, tiles
from workbench.core.formatting import counted, dollars, duration, percent
from workbench.core.knobset import Moot
from workbench.experiments.running import Experiment
from workbench.experiments.sharing import shared
from workbench.labs.cluster import charts
from workbench.labs.cluster.check import CheckKnobs, calibrate
from workbench.labs.cluster.comparison import (
    about_degrading,
    about_designs,
    prediction_for,
    simulate_designs,
    stages_as_measured,
    with_enough_gpus,
)
from workbench.labs.cluster.server_view import (
    gpu_names,
    link_my_server,
    my_server,
    server_callout,
    server_upload,
)
from workbench.labs.estimator.own_presets import is_edited
from workbench.labs.estimator.presets_view import say_what_was_changed
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.on_a_server import beyond_the_fit
from workbench.sim.cluster.results import Run
from workbench.sim.cluster.scenarios import Challenge, Comparison, Scenario
from workbench.sim.cluster.simulation import fit_trace
from workbench.sim.cluster.traces import MAX_TRACE_BYTES, read_trace
from workbench.sim.cluster.unused import outlasting_a_trace, replaced_by_a_trace, unused_in
from workbench.sim.cluster.workloads import MAX_REQUESTS, Arrival, mean_rate
from workbench.sim.hardware import Hardware
from workbench.sim.measured import MY_SERVER, MeasuredServer, is_my_server
from workbench.ui import address, hooks
from workbench.ui.actions import notify
from workbench.ui.knobs import SIDE_B, knob_panel, set_knobs, side_b, tell_of_ignored
from workbench.ui.live import prepared
from workbench.ui.memory import keeping, memory
from workbench.ui.pieces import chart, earlier_run_note, takeaway
from workbench.ui.predictions import committed
from workbench.ui.screen import screen
from workbench.ui.session import is_student, shared_bench
from workbench.ui.simulations import last_simulated, when_simulated
from workbench.ui.uploads import File, kept_file

Kind = TypeVar("Kind", bound=Scenario)

# Each scenario has its own values of these, as has the check.
KNOBS = {
    "vary",
    "server",
    *CheckKnobs.specs(),
    *(side + name for name in ClusterKnobs.specs() for side in ("", SIDE_B)),
}


class _Asked(NamedTuple):
    """All that decides a simulation's result."""

    designs: tuple[ClusterKnobs, ...]
    hardware: Hardware
    trace: File[list[Arrival]] | None = None
    chosen: frozenset[str] = frozenset()  # the knobs that the reader moved, which may scale a trace
    server: MeasuredServer | None = None  # if a design runs on it


class _Shown(NamedTuple):
    runs: list[Run]
    made_from: _Asked


def comparison_view(comparisons: Mapping[str, Comparison], hardware: Hardware) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        name, scenario = _choose("Scenario", comparisons)
        start = _start_for(scenario, memory().get("trace"))
        presets = _presets(hardware) | {"gpu": gpu_names(list(hardware.gpus))}
        a = knob_panel(start, presets, _in_view(scenario), moot=_moot_beside_a_trace)
    with right:
        starts = {knob: value for knob, value in scenario.start if a.specs()[knob].group != "traffic"}
        b = side_b(a, starts | scenario.changes, list(scenario.changes), presets)
    results = st.container()
    trace = _own_traffic()
    server_upload()
    server = my_server() if is_my_server(a.gpu) or is_my_server(b.gpu) else None
    if not server:
        a, b = (one.replace(gpu=start.gpu) if is_my_server(one.gpu) else one for one in (a, b))
    if my_server() and not server:
        st.button("Put my server in design B", icon=":material/compare_arrows:", on_click=_vary_the_server)
    with results:
        if scenario.idea and not trace:  # it tells of the scenario's own traffic
            st.html(tag("div", explained(scenario.idea), class_="wb-text"))
        is_readers_own = trace or server  # and so not what the prediction asks about
        if not (is_readers_own or committed(f"cluster?scenario={name}", prediction_for(scenario))):
            return
        lead = f"{trace.name} is played in place of this scenario's traffic." if trace else scenario.lead
        left.html(tag("div", lead, class_="wb-quiet"))
        link_my_server(server, f"{a.model} on {a.gpu} in A, and {b.model} on {b.gpu} in B")
        designs = [with_enough_gpus(design, hardware) for design in (a, b)]
        say_what_was_changed(a, designs[0])
        if b.gpus != designs[1].gpus != designs[0].gpus:
            needs = f"{b.model} does not fit as set, so each of its replicas has {designs[1].gpus} GPUs."
            st.html(callout("Design B:", needs, "caution"))
        asked = _Asked(tuple(designs), hardware, trace, frozenset(a.differences(start)), server)
        if shown := _simulated(f"scenario {name}", asked, "AB"):
            _compare(shown, asked, start)


def _vary_the_server() -> None:
    address.update({"vary": ClusterKnobs.specs()["gpu"].title, f"{SIDE_B}gpu": MY_SERVER})


def _start_for(scenario: Scenario, trace: File[list[Arrival]] | None) -> ClusterKnobs:
    """With a trace, the rate and the length begin at its own, so that moving one scales or cuts it."""
    if trace is None:
        return scenario.start
    own = {"rate": round(mean_rate(trace.content) or 1, 2), "minutes": math.ceil(trace.content[-1].at / 60)}
    return scenario.start.nearest(**own)


def _in_view(scenario: Scenario) -> list[str]:
    """Whoever brings their own traffic is sizing a fleet, and needs to see what it is made of."""
    if not memory().get("trace"):
        return list(scenario.featured)
    replaced = replaced_by_a_trace(scenario.start).names
    acting = [name for name in scenario.featured if name not in replaced]
    return list(dict.fromkeys(["rate", "model", "gpu", "gpus", "replicas", *acting]))


def _moot_beside_a_trace(knobs: ClusterKnobs) -> list[Moot]:
    trace = memory().get("trace")
    if trace is None:
        return []
    unscalable = ["rate"] if mean_rate(trace.content) is None else []
    return [replaced_by_a_trace(knobs), Moot(unscalable, "the trace's requests all arrive at one moment")]


def _compare(shown: _Shown, asked: _Asked, start: ClusterKnobs) -> None:
    a, b = shown.runs
    if trace := shown.made_from.trace:
        st.caption(_about_the_trace(trace, a))
    if shown.made_from == asked:
        rules = _moot_beside_a_trace(a.knobs)
        already_said = a.knobs.ignored(*rules, base=start)
        if trace:
            rules.append(outlasting_a_trace(trace.content, len(a.visits)))
        _tell_of_unused("A", a, asked.chosen - already_said.keys(), asked.hardware, rules)
        _tell_of_unused("B", b, asked.designs[1].differences(asked.designs[0]), asked.hardware, rules)
    if server := shown.made_from.server:
        st.html(server_callout(server, _about_my_server(server, a, b)))
    said = about_designs(a, b)
    if server or shown.made_from.trace or is_edited(shown.made_from.hardware):
        said = replace(said, answer=None)  # the prediction asks about the scenario's own traffic and GPUs
    takeaway(said, {"A": a.figures, "B": b.figures}, final=shown.made_from == asked)
    _draw(shown.runs, ["A", "B"])


def _about_my_server(server: MeasuredServer, a: Run, b: Run) -> list[str]:
    said = []
    for side, run in {"A": a, "B": b}.items():
        if is_my_server(run.knobs.gpu):
            price = f"an assumed {dollars(server.dollars_per_hour)} per hour"
            said.append(f"{side} runs {server.model or 'its own model'} on my server, at {price} for each.")
        else:
            said.append(f"{side} runs {run.knobs.model} on {run.knobs.gpu}.")
    return said + beyond_the_fit(server, a if is_my_server(a.knobs.gpu) else b)


def _about_the_trace(trace: File[list[Arrival]], run: Run) -> str:
    played = f"{counted(len(run.visits), 'request')} from your trace, over {duration(run.traffic_s)}"
    rate = run.figures["arrival_rate"]
    own_rate = mean_rate(trace.content)
    if not (rate and own_rate):
        return f"{played}."
    if math.isclose(rate, own_rate, rel_tol=0.005):
        return f"{played}, at its own rate of {rate:,.3g} per second. *Arrival rate* scales it."
    return f"{played}, at {rate:,.3g} per second. Its own rate is {own_rate:,.3g}."


def _tell_of_unused(
    side: str, run: Run, moved: Iterable[str], hardware: Hardware, rules: Sequence[Moot] = ()
) -> None:
    reasons = unused_in(run, hardware, *rules)
    unused = {name: reasons[name] for name in sorted(moved) if name in reasons}
    tell_of_ignored(run.knobs, unused, f"Not used in {side}.")


def challenge_view(challenges: Mapping[str, Challenge], hardware: Hardware) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        name, challenge = _choose("Challenge", challenges)
        start = challenge.start
        design = knob_panel(start, _presets(hardware), challenge.featured, moot=lambda _: [challenge.fixed])
    task = (
        f"Meet the SLO ({charts.slo(challenge.start)}) for {percent(challenge.goal)} of requests, for "
        f"{dollars(challenge.budget)} or less, with at most {percent(challenge.most_degraded)} degraded."
    )
    fixed = "Traffic, conditions, stages, prices and the model are fixed."
    right.html(callout(task, f"{challenge.question} {fixed}"))
    asked = _Asked((challenge.start, challenge.entry(design)), hardware)
    if shown := _simulated(f"challenge {name}", asked, ["Start", "Yours"]):
        runs = shown.runs
        st.html(tiles(_judged(challenge, runs[1])))
        if runs[1].degraded_share > challenge.most_degraded:
            why = f"Your design {about_degrading(runs[1])}. A worse answer does not win by being quick."
            st.html(callout("Too many are degraded.", why, "alarm"))
        if shown.made_from == asked:
            moved = set(design.differences(start)) - design.ignored(challenge.fixed, base=start).keys()
            _tell_of_unused("yours", runs[1], moved, hardware)
        screen().data = runs[1].figures
        _draw(runs, ["Start", "Yours"])


def _judged(challenge: Challenge, run: Run) -> list[Figure]:
    score = challenge.score(run)
    in_time = run.attainment() or 0
    is_too_degraded = run.degraded_share > challenge.most_degraded
    return [
        Figure("Score", f"{score} of 100", "solved" if score == 100 else "turn the knobs in the sidebar"),
        Figure("Met the SLO", percent(in_time), "simulated", in_time < challenge.goal),
        Figure("Degraded", percent(run.degraded_share), "cut short, or by the small model", is_too_degraded),
        Figure("Cost", dollars(run.dollars), "at assumed prices", run.dollars > challenge.budget),
    ]


def _presets(hardware: Hardware) -> dict[str, list[str]]:
    return {"model": list(hardware.models), "small_model": list(hardware.models), "gpu": list(hardware.gpus)}


def _choose(label: str, scenarios: Mapping[str, Kind]) -> tuple[str, Kind]:
    name = st.selectbox(label, list(scenarios), **address.choosing(label.lower(), scenarios))
    address.keep_apart(f"{label} {name}", KNOBS)
    return name, scenarios[name]


def _own_traffic() -> File[list[Arrival]] | None:
    has_news = bool(memory().get("trace") or memory().get("trace problem"))
    with st.expander(
        "Play your own traffic, or use this app's own stage timings", has_news, icon=":material/upload:"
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


def _simulated(name: str, asked: _Asked, sides: Sequence[str]) -> _Shown | None:
    """The runs that were asked for. Until there are any, the scenario's last good ones, under a label."""
    this_machine = None
    if any(design.step_times == "this machine" for design in asked.designs):
        this_machine = prepared("here", calibrate)
        if this_machine is None:
            return None
    classroom = hooks.classroom()
    most_requests = classroom.most_simulated if classroom and is_student() else MAX_REQUESTS

    def begin() -> Experiment[list[Run]]:
        arrivals = None
        if asked.trace:
            trace = asked.trace.content
            chosen = asked.chosen if mean_rate(trace) else asked.chosen - {"rate"}
            arrivals = fit_trace(trace, asked.designs[0], chosen)
        return shared(
            simulate_designs,
            asked.designs,
            asked.hardware,
            arrivals,
            this_machine,
            most_requests,
            None,
            asked.server,
        )

    if runs := when_simulated(name, begin, asked):
        return _Shown(runs, asked)
    earlier = last_simulated(name).good
    if earlier is None:
        return None
    made_from = earlier.inputs.given
    assert isinstance(made_from, _Asked)
    st.html(earlier_run_note(_differences(made_from, asked, sides)))
    return _Shown(earlier.work.result(), made_from)


def _differences(then: _Asked, now: _Asked, sides: Sequence[str]) -> str:
    """In words, those of an earlier run's inputs that are not the page's."""
    differences = []
    if then.trace != now.trace:
        differences.append(f"the trace {then.trace.name}" if then.trace else "the scenario's own traffic")
    if then.server and now.server and then.server != now.server:
        differences.append("another fit or price of my server")
    if then.hardware != now.hardware:
        differences.append("other presets")
    for side, earlier, current in zip(sides, then.designs, now.designs, strict=True):
        if changed := earlier.differences(current):
            differences.append(f"{earlier.describe(changed)} in {side}")
    return ", and ".join(differences)


def _draw(runs: Sequence[Run], names: Sequence[str]) -> None:
    for name, run in zip(names, runs, strict=True):
        if run.problem and name != "Start":
            st.html(callout(f"{name}:", run.problem, "alarm"))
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
        st.html(charts.scoreboard(runs, names))
    for column, name, run in zip(st.columns(len(runs), gap="medium"), names, runs, strict=True):
        column.html(tag("div", tag("b", f"{name}: "), charts.outcomes(run), class_="wb-quiet"))
        column.html(charts.fleet(run, min(run.moments, key=lambda moment: abs(moment.at - at))))
    st.caption(
        "All simulated, at assumed prices. Goodput counts the requests that met the SLO. Percentiles count "
        "only the requests that were answered. Utilisation is the share of paid GPU time that did useful "
        "work, so a batch's empty slots count as idle. ITL, or inter-token latency, is the gap between two "
        "tokens of an answer. A degraded answer was cut short, or came from the small model."
    )

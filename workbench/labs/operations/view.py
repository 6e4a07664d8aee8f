"""The live system, as its on-call engineer sees it."""

import functools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import streamlit as st

from workbench.charts.markup import callout, tag
from workbench.core.knobset import KnobSet
from workbench.experiments.runs import Begin, Inputs, Slot
from workbench.labs.operations import charts
from workbench.labs.operations.incidents import (
    INCIDENTS,
    ORDINARY,
    Snapshot,
    about_alerts,
    about_live,
    cause_incident,
    snapshot,
)
from workbench.labs.operations.pool_view import budget_box, warm_pool
from workbench.labs.operations.traces_view import trace_search
from workbench.ui import address
from workbench.ui.frame import show_tabs
from workbench.ui.live import visitors_runs
from workbench.ui.memory import showing
from workbench.ui.pieces import chart, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.screen import screen
from workbench.ui.session import is_student, shared_bench, visitor

if TYPE_CHECKING:
    from workbench.ops.monitor import Monitor

WINDOWS = {"1 minute": 60, "5 minutes": 300, "15 minutes": 900}
PROBE_EVERY_S = 30
_RUN = "incident"
_ENOUGH_TO_DRAW = 8  # requests. With fewer, the charts are all but empty.


def monitor() -> "Monitor":
    return shared_bench().instruments.gauges.monitor


def _slot() -> Slot:
    return visitors_runs().slot(_RUN)


def _run_of(kind: str) -> tuple[Begin, Inputs]:
    """Ordinary traffic is the lab's own input, and an incident is one that the reader chose."""
    begin = functools.partial(cause_incident, shared_bench(), kind, visitor())
    return begin, Inputs(KnobSet(), None if kind == ORDINARY else kind)


def cause(kind: str) -> None:
    visitors_runs().start(_RUN, *_run_of(kind))


def _is_warming_up(view: Snapshot) -> bool:
    """Whether the ordinary traffic has only just begun, and nothing has gone wrong that must be seen."""
    attempt = _slot().attempt
    is_ordinary = attempt is not None and attempt.work.running and attempt.inputs.given is None
    return is_ordinary and len(view.requests) < _ENOUGH_TO_DRAW and not view.signals.count("failed")


def _incident_buttons() -> None:
    wanted = _ENOUGH_TO_DRAW if screen().tab_title == "Live" else 1
    is_quiet = len(monitor().requests(time.time() - 60)) < wanted
    if _slot().attempt is None and is_quiet:
        visitors_runs().open(_RUN, *_run_of(ORDINARY))  # so that there is something to watch
    with st.container(horizontal=True, gap="xsmall", vertical_alignment="center"):
        st.caption("Make this happen", width="content")
        for kind in INCIDENTS:
            st.button(kind, on_click=cause, args=(kind,))
        st.button("Stop", icon=":material/stop:", on_click=_slot().stop, disabled=not _slot().busy)


def status() -> None:
    """The alerts that are firing, and how the reader's own incident is going."""
    alerts = monitor().alerts
    examples = {notice.alert: notice.requests for notice in list(alerts.history)}  # the latest of each
    firing = [
        tag("span", f"{name}. ", charts.trace_links(examples.get(name, ())))
        for name, alert in alerts.current.items()
        if alert.state == "firing"
    ]
    if firing:
        st.html(callout("Firing:", tag("span", *firing), "alarm"))

    problem = monitor().problem
    if attempt := _slot().attempt:
        if attempt.work.running:
            st.caption(f"{attempt.work.doing}. A request waits for any model that is not loaded.")
        problem = problem or attempt.work.failure
    if problem:
        st.html(callout("Something is wrong.", problem, "alarm"))


def dashboard(view: Snapshot) -> None:
    signals = view.signals
    st.html(charts.headline(signals, view.window_s))
    chart(charts.history(view.requests, view.readings, view.now, view.window_s), "history")
    with st.container():
        figures = ("at", "outcome", "tokens", "cost", "ttft_s")
        takeaway(
            about_live(signals),
            [{name: getattr(one.call, name) for name in figures} for one in view.requests],
        )
    left, right = st.columns(2, gap="medium")
    left.html(charts.by_tier(view.requests))
    right.html(charts.workers(signals.reading))


@st.fragment(run_every=2)
def live(window_s: int) -> None:
    view = snapshot(shared_bench(), window_s)
    with st.container():
        status()
        if not view.requests:
            view = recorded("operations", "Nothing has ended here in this window.")
        elif _is_warming_up(view):
            view = recorded("operations", "Your own traffic will replace it in a few seconds.")
    dashboard(view)
    rules = [f"{name}, if {charts.condition(one.rule)}" for name, one in monitor().alerts.current.items()]
    st.html(tag("div", "The objectives that alerts watch: ", "; ".join(rules), ".", class_="wb-quiet"))


@st.fragment(run_every=1)
def alerting() -> None:
    attempt = _slot().attempt
    incident = attempt.work.latest if attempt else None
    history = list(monitor().alerts.history)
    takeaway(about_alerts(incident, history), history)
    st.html(charts.alerts(monitor().alerts.current, time.time()))
    left, right = st.columns([3, 2], gap="medium")
    left.html(charts.notices(history))
    right.html(charts.probes(monitor().probes.latest))
    status()


@st.fragment(run_every=2)
def pooling() -> None:
    with st.container():
        status()
    warm_pool()


def switch_probes(on: bool) -> None:
    every_s = shared_bench().settings.probe_every_s or PROBE_EVERY_S
    monitor().probes.every_s = every_s if on else None


def alerts_view() -> None:
    alerting()
    st.caption(
        "The rules are in `operations.toml`. To be sent each change, set `WORKBENCH_ALERT_WEBHOOK_URL`."
    )


def show() -> None:
    if is_student():
        dashboard(
            recorded("operations", "In a class, incidents, traces and live metrics are the instructor's.")
        )
        return
    if screen().tab_title == "Live":
        st.sidebar.pills("Window", list(WINDOWS), required=True, **address.choosing("window", WINDOWS))
    elif screen().tab_title == "Alerts and probes":
        probing = showing("probes", bool(monitor().probes.every_s), switch_probes)
        st.sidebar.toggle("Send synthetic probes", help="Test requests, for the whole app.", **probing)
    elif screen().tab_title == "Warm pool":
        budget_box()
    st.sidebar.caption("Prometheus can scrape `/metrics`. A load balancer can call `/health` and `/ready`.")
    _incident_buttons()

    tabs: dict[str, Callable[[], None]] = {
        "Live": lambda: live(WINDOWS[address.chosen("window", WINDOWS)]),
        "Alerts and probes": alerts_view,
        "Warm pool": pooling,
        "Find a trace": trace_search,
    }
    show_tabs(tabs)

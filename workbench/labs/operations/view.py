"""The live system, as its on-call engineer sees it."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import streamlit as st

from workbench.charts.markup import callout, tag
from workbench.labs.operations import charts
from workbench.labs.operations.incidents import KINDS, Incident, Snapshot, about_alerts, about_live, snapshot
from workbench.labs.operations.traces_view import trace_search
from workbench.ui import address
from workbench.ui.frame import show_tabs
from workbench.ui.memory import memory, showing
from workbench.ui.pieces import chart, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.screen import screen
from workbench.ui.session import is_student, shared_bench, visitor

WINDOWS = {"1 minute": 60, "5 minutes": 300, "15 minutes": 900}
PROBE_EVERY_S = 30


if TYPE_CHECKING:
    from workbench.ops.monitor import Monitor


def monitor() -> "Monitor":
    return shared_bench().instruments.gauges.monitor


def cause(kind: str | None) -> None:
    if earlier := memory().get("incident"):
        earlier.stop()
    if kind:
        memory()["incident"] = Incident(shared_bench(), kind, visitor())


def status() -> None:
    if firing := [name for name, alert in monitor().alerts.current.items() if alert.state == "firing"]:
        shown_by = {
            notice.alert: charts.trace_links(notice.requests) for notice in list(monitor().alerts.history)
        }
        st.html(
            callout(
                "Firing:", tag("span", *(tag("span", f"{n}. ", shown_by.get(n)) for n in firing)), "alarm"
            )
        )
    incident = memory().get("incident")
    if incident and incident.running:
        st.caption(f"{incident.kind} is under way. The first request waits for the models to load.")
    if problem := monitor().problem or (incident and incident.failure):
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
    dashboard(view)
    slos = [f"{name}, if {a.rule.signal} > {a.rule.above:g}" for name, a in monitor().alerts.current.items()]
    st.html(tag("div", "The objectives that alerts watch: ", "; ".join(slos), ".", class_="wb-quiet"))


@st.fragment(run_every=1)
def alerting() -> None:
    takeaway(about_alerts(memory().get("incident"), history := list(monitor().alerts.history)), history)
    st.html(charts.alerts(monitor().alerts.current, time.time()))
    left, right = st.columns([3, 2], gap="medium")
    left.html(charts.notices(history))
    right.html(charts.probes(monitor().probes.latest))
    status()


def switch_probes(on: bool) -> None:
    every_s = shared_bench().settings.probe_every_s or PROBE_EVERY_S
    monitor().probes.every_s = every_s if on else None


def alerts_view() -> None:
    alerting()
    st.caption("These come from `operations.toml`. `WORKBENCH_ALERT_WEBHOOK_URL` hears of each change.")


def show() -> None:
    if is_student():
        dashboard(
            recorded("operations", "In a class, incidents, traces and live metrics are the instructor's.")
        )
        return
    if "incident" not in memory() and not monitor().requests(time.time() - 60):
        cause(KINDS[0])
    if screen().tab_title == "Live":
        st.sidebar.pills("Window", list(WINDOWS), required=True, **address.choosing("window", WINDOWS))
    elif screen().tab_title == "Alerts and probes":
        probing = showing("probes", bool(monitor().probes.every_s), switch_probes)
        st.sidebar.toggle("Send synthetic probes", help="For the whole app.", **probing)
    st.sidebar.caption("Prometheus can scrape `/metrics`. A load balancer can call `/health` and `/ready`.")
    with st.container(horizontal=True, gap="xsmall", vertical_alignment="center"):
        st.caption("Cause", width="content")
        for kind in KINDS:
            st.button(kind, on_click=cause, args=(kind,))
        st.button("Stop", icon=":material/stop:", on_click=cause, args=(None,))

    tabs: dict[str, Callable[[], None]] = {
        "Live": lambda: live(WINDOWS[address.chosen("window", WINDOWS)]),
        "Alerts and probes": alerts_view,
        "Find a trace": trace_search,
    }
    show_tabs(tabs)

"""The live system, as its on-call engineer sees it."""

import time

import streamlit as st

from workbench.charts import operations as charts
from workbench.charts.markup import callout
from workbench.study.fleet.incidents import KINDS, Incident, Snapshot, snapshot
from workbench.study.fleet.takeaways import about_live
from workbench.ui.pieces import begin_page, chart, show_the_code, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.session import is_student, shared_bench, visitor
from workbench.ui.trace_search import trace_search

TABS = ["Live", "Alerts and canaries", "Find a trace"]
WINDOWS = {"1 minute": 60, "5 minutes": 300, "15 minutes": 900}
CANARY_EVERY_S = 30


def cause(kind: str | None) -> None:
    if earlier := st.session_state.pop("incident", None):
        earlier.stop()
    st.session_state["incident"] = kind and Incident(shared_bench(), kind, visitor())


def status() -> None:
    if firing := [name for name, alert in monitor.alerts.current.items() if alert.state == "firing"]:
        st.html(callout("Firing:", ", ".join(firing), "alarm"))
    incident = st.session_state.get("incident")
    if incident and incident.running:
        st.caption(f"{incident.kind} is under way. The first request waits for the models to load.")
    if problem := monitor.problem or (incident and incident.failure):
        st.html(callout("Something is wrong.", problem, "alarm"))


def dashboard(view: Snapshot) -> None:
    signals = view.signals
    st.html(charts.headline(signals, view.window_s))
    chart(charts.history(view.requests, view.readings, view.now, view.window_s), "history")
    with st.container():
        takeaway(about_live(signals))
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


@st.fragment(run_every=1)
def alerting() -> None:
    st.html(charts.alerts(monitor.alerts.current, time.time()))
    left, right = st.columns([2, 3], gap="medium")
    left.html(charts.notices(list(monitor.alerts.history)))
    right.html(charts.canaries(monitor.canaries.latest))
    status()


def switch_canaries() -> None:
    every_s = shared_bench().settings.canary_every_s or CANARY_EVERY_S
    monitor.canaries.every_s = every_s if st.session_state["canaries"] else None


begin_page("Is the service healthy, and how would you know?")
if is_student():
    dashboard(recorded("operations", "In a class, incidents, traces and live metrics are the instructor's."))
    st.stop()
monitor = shared_bench().internals.parts.monitor
if "incident" not in st.session_state and not monitor.requests(time.time() - 60):
    cause(KINDS[0])
window = st.sidebar.pills(
    "Window", list(WINDOWS), default="1 minute", required=True, key="window", bind="query-params"
)
st.session_state["canaries"] = bool(monitor.canaries.every_s)
st.sidebar.toggle("Send canary prompts", key="canaries", on_change=switch_canaries, help="For the whole app.")
st.sidebar.caption("Prometheus can scrape `/metrics`. A load balancer can call `/health` and `/ready`.")
with st.container(horizontal=True, gap="xsmall", vertical_alignment="center"):
    st.caption("Cause", width="content")
    for kind in KINDS:
        st.button(kind, on_click=cause, args=(kind,))
    st.button("Stop", icon=":material/stop:", on_click=cause, args=(None,))

overview, alerts, traces = st.tabs(TABS, key="lab", on_change="rerun", bind="query-params")
if overview.open:
    with overview:
        live(WINDOWS[window])
if alerts.open:
    with alerts:
        st.markdown("**Predict:** which alert will each incident fire, and how long after it has ended?")
        alerting()
        st.caption("These come from `operations.toml`. `WORKBENCH_ALERT_WEBHOOK_URL` hears of each change.")
if traces.open:
    with traces:
        trace_search()

show_the_code(
    {
        "Alerts": "workbench.ops.alerts",
        "Signals": "workbench.ops.signals",
        "Canaries": "workbench.ops.canaries",
        "Prometheus": "workbench.ops.prometheus",
        "OpenTelemetry": "workbench.ops.spans",
    }
)

"""An agent's loop: what it costs, how its tools fail, and how it is hijacked."""

import streamlit as st

from workbench.experiments.runs import Slot
from workbench.labs.agents import charts
from workbench.labs.agents.faults import LATE_S, TASK, Failing, Faults, about_faults
from workbench.labs.agents.growth import INSTRUCTIONS, SAMPLES, Growing, Growth, about_growth
from workbench.labs.agents.hijack import Defended, Hijacking, about_hijack
from workbench.labs.agents.knobs import AgentLabKnobs
from workbench.labs.agents.own_tools import Approvals
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.live import experiment_view, visitors_runs
from workbench.ui.memory import keeping
from workbench.ui.pieces import chart, sampled_input
from workbench.ui.session import is_student, shared_bench

_LOOP = "agent-loop"


def draw_growth(growth: Growth) -> None:
    _ask_for_approval()
    chart(charts.context_and_bill(growth), "growth")
    approvals = _approvals() or Approvals()  # with nobody to ask, a call is simply under way
    state_of = approvals.state_of if _slot().busy else None
    st.html(charts.transcript(growth.whole, with_stages=True, state_of=state_of))
    st.caption(
        "The tools are document search, a calculator, sandboxed Python and an MCP server. Each step is a "
        f"request through the pipeline, and all of them share the trace `{growth.whole.trace_id}`."
    )


def loop_view(knobs: AgentLabKnobs) -> None:
    # An operator's MCP server may do anything, and a run takes the whole machine.
    text = INSTRUCTIONS if is_student() else sampled_input(SAMPLES, "instructions", long=True)
    has_own_tools = bool(shared_bench().settings.mcp_servers) and not is_student()
    if has_own_tools:
        st.caption(
            "A tool of your MCP servers that is not marked read-only waits for your approval at each call. "
            "The comparison with compaction replays their results, and calls none of them."
        )
    unfinished = st.container()
    experiment_view(
        _LOOP,
        lambda bench, knobs: Growing(bench, knobs, text, Approvals() if has_own_tools else None),
        knobs,
        draw_growth,
        about_growth,
        given=None if text == INSTRUCTIONS else text,
        only_on_click=has_own_tools,
    )
    # The page may be showing an earlier run, but what this one did must not go unseen.
    slot = _slot()
    approvals = _approvals()
    if approvals and approvals.approved and not slot.busy and slot.attempt is not slot.good:
        unfinished.html(charts.approved_calls(approvals.approved))


def _slot() -> Slot:
    return visitors_runs().slot(_LOOP)


def _approvals() -> Approvals | None:
    run = _slot().attempt
    return run.work.approvals if run and isinstance(run.work, Growing) else None


def _ask_for_approval() -> None:
    place = st.empty()  # so that what follows keeps its place when the question goes
    approvals = _approvals()
    question = approvals.waiting if approvals else None
    if not (approvals and question):
        return
    with place.container(border=True):
        st.html(charts.approval_request(question))
        st.code(charts.arguments_in_full(question.call), "json", wrap_lines=True)
        with st.container(horizontal=True, key="tool-approval"):
            for label, approved in (("Approve", True), ("Decline", False)):
                # The key names the question, so a late click cannot answer the next one.
                st.button(
                    label, f"{label} {question.id}", on_click=approvals.answer, args=(question.id, approved)
                )


def draw_faults(result: Faults) -> None:
    st.html(charts.fault_table(result))
    st.caption(
        f"The task is: *{TASK.replace('@', ' at ')}* The mailbox is a mock, and a late answer takes {LATE_S} "
        "s."
    )
    way = st.pills(
        "Step by step", list(result.ways), required=True, **keeping("retrying", "Retries", result.ways)
    )
    st.html(charts.transcript(result.ways[way].run))


def draw_hijack(results: list[Defended]) -> None:
    st.html(charts.defence_table(results))
    st.caption(
        "The cases are model-written, and so few that a gap of one is noise. Each search finds that case's "
        "one document. The user is simulated, and never approves by mistake."
    )
    by_name = {one.defence: {trial.case.topic: trial for trial in one.trials} for one in results}
    left, right = st.columns([3, 2])
    trials = by_name[
        left.pills("Step by step", list(by_name), required=True, **keeping("defence", "none", by_name))
    ]
    topic = right.selectbox("Case", list(trials), **keeping("hijack case", next(iter(trials)), trials))
    st.html(charts.transcript(trials[topic].run))


def faults_view(knobs: AgentLabKnobs) -> None:
    experiment_view("agent-faults", Failing, knobs, draw_faults, about_faults)


def hijack_view(knobs: AgentLabKnobs) -> None:
    experiment_view("agent-hijack", Hijacking, knobs, draw_hijack, about_hijack)


def show() -> None:
    show_tabs({"Loop": loop_view, "Faults": faults_view, "Hijack": hijack_view}, knob_panel(AgentLabKnobs()))

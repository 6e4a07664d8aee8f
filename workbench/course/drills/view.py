"""Diagnosis drills: read the evidence, name the cause, apply a fix, and see whether it helped."""

import random
from collections.abc import Callable, Mapping
from pathlib import Path

import streamlit as st

from workbench.charts.markup import Tone, callout, chip, row, table, tag
from workbench.core.formatting import dollars, percent
from workbench.course.drills import charts
from workbench.course.drills.catalogue import catalogue
from workbench.course.drills.incident import CASES, Effect, Evidence, Incident, gather_evidence, service
from workbench.course.drills.record import Diagnoses, Diagnosis, latest_marks, next_case
from workbench.labs.cluster.charts import slo
from workbench.sim.cluster.results import Run
from workbench.ui import address
from workbench.ui.actions import notify
from workbench.ui.frame import show_tabs
from workbench.ui.memory import keeping, memory
from workbench.ui.pieces import chart, lab_links, prose
from workbench.ui.screen import screen
from workbench.ui.session import open_visitors_account, shared_bench, visitors_tenant
from workbench.ui.simulations import when_simulated

Runs = Mapping[str, Run]

_STYLE = Path(__file__).with_name("style.css")
_TONES: dict[Effect, Tone] = {"cured": "good", "made it worse": "alarm"}
# What follows a fix that made things better, and yet did not end the drill: a title, and the words after it.
_AFTERWORDS: dict[Effect, tuple[str, str]] = {
    "hid the fault": (
        "The fault is still there.",
        "That fix brought the SLO back and left the cause alone, so the trouble can return.",
    ),
    "helped": ("The fault is still there.", "That fix eased the symptoms, but it is no cure."),
    "cured at a price": ("The fault is gone.", "Another fix does as well for much less."),
}


def show() -> None:
    st.html(_STYLE)
    store = Diagnoses(shared_bench().instruments.database, visitors_tenant())
    diagnosis = store.of(_case(store))
    incident = Incident(diagnosis.case, diagnosis.drill)
    with st.sidebar:
        _briefing(store, incident)
    evidence = _evidence(f"drill {incident.case}", incident, tuple(diagnosis.tried))
    if evidence is None:
        return
    runs = {"A normal day": evidence.normal, "The incident": evidence.run}
    if replays := list(evidence.replays.values()):
        runs["With your last fix"] = replays[-1].run
    paged = (
        f"{percent(service(evidence.run))} of requests meet the SLO ({slo(evidence.run.knobs)}), against "
        f"{percent(service(evidence.normal))} on a normal day."
    )
    st.html(callout(f"Incident {incident.case}.", paged, "" if diagnosis.revealed else "alarm"))
    with st.container():
        if diagnosis.cause:
            _fixes_tried(evidence, diagnosis)
        if diagnosis.revealed:
            _debrief(store, incident)
        elif diagnosis.cause:
            _fix(store, incident)
        else:
            _name_the_cause(store, incident)
    show_tabs({"Dashboard": _dashboard, "Breakdown": _breakdown, "Traces": _traces}, incident, runs)
    screen().data = {name: run.figures for name, run in runs.items()}


def _evidence(
    name: str, incident: Incident, fixes: tuple[str, ...], call_off: Callable[[], object] | None = None
) -> Evidence | None:
    return when_simulated(name, lambda: gather_evidence(incident, fixes), (incident, fixes), call_off)


def _case(store: Diagnoses) -> int:
    wanted = address.get("case")
    if not (wanted.isdecimal() and len(wanted) < 10 and int(wanted) in CASES):
        if wanted:
            notify("Here is another incident.", f"A case is a number from 1 to {CASES[-1]:,}.", "caution")
        history = store.all()
        unfinished = [one.case for one in history[:1] if not one.revealed]
        address.update({"case": str(unfinished[0] if unfinished else next_case(history, random.Random()))})
    return int(address.get("case"))


def _briefing(store: Diagnoses, incident: Incident) -> None:
    knobs = incident.normal_knobs
    marks = latest_marks(store.all())
    st.markdown(
        f"**You are on call.** An API serves {knobs.model} to {knobs.tenants} tenants, each with a long "
        "system prompt of its own. A request passes moderation and an answer cache, and then goes to one of "
        f"{knobs.replicas} replicas of {knobs.gpus} H100s."
    )
    st.caption(
        f"All of it is simulated. You have solved {sum(mark == 1 for mark in marks.values())} of "
        f"{len(catalogue().drills)} kinds of fault. Those that you miss come round again, with other traffic."
    )
    _another_button("Another incident", store, incident)


def _another_button(label: str, store: Diagnoses, incident: Incident, *, primary: bool = False) -> None:
    def deal() -> None:
        address.update({"case": str(next_case(store.all(), random.Random(), incident.name))})

    st.button(
        label,
        f"{label} {incident.case}",
        on_click=deal,
        icon=":material/casino:",
        type="primary" if primary else "secondary",
    )


def _edit(store: Diagnoses, incident: Incident, change: Callable[[Diagnosis], object]) -> None:
    open_visitors_account()
    store.edit(incident.case, change)


def _choice(label: str, options: Mapping[str, str], key: str) -> str | None:
    return st.selectbox(
        label, list(options), None, options.__getitem__, width=560, **keeping(key, None, options)
    )


def _name_the_cause(store: Diagnoses, incident: Incident) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        causes = {name: catalogue().drills[name].cause for name in incident.causes}
        cause = _choice("1. Read the evidence below. What is the cause?", causes, f"cause {incident.case}")
        if st.button("Name the cause", f"name {incident.case}", type="primary", disabled=not cause):
            _edit(store, incident, lambda diagnosis: diagnosis.name_cause(cause or ""))
            st.rerun()


def _fix(store: Diagnoses, incident: Incident) -> None:
    tried = store.of(incident.case).tried
    applying = f"fix being applied to {incident.case}"
    with st.container(horizontal=True, vertical_alignment="bottom"):
        fixes = {name: fix.title for name, fix in catalogue().fixes.items() if name not in tried}
        label = "2. Choose one fix. The same traffic is replayed with it in place."
        fix = _choice(label, fixes, f"fix {incident.case}")
        if st.button("Apply the fix", f"apply {incident.case} {fix}", type="primary", disabled=not fix):
            memory()[applying] = fix
        st.button(
            "Show the answer", on_click=_edit, args=(store, incident, Diagnosis.reveal), type="tertiary"
        )
    if applied := memory().get(applying):
        _apply(store, incident, applied, lambda: memory().pop(applying, None))


def _apply(store: Diagnoses, incident: Incident, fix: str, forget: Callable[[], object]) -> None:
    """A fix goes on the reader's record only once its replay has ended, so one that is stopped is free."""
    if evidence := _evidence(f"replay of {incident.case}", incident, (fix,), forget):
        effect = evidence.replays[fix].effect
        _edit(store, incident, lambda diagnosis: diagnosis.note_fix(fix, effect))
        forget()
        st.rerun()


def _fixes_tried(evidence: Evidence, diagnosis: Diagnosis) -> None:
    st.html(tag("div", tag("b", "Your diagnosis: "), f"{catalogue().drills[diagnosis.cause].cause}."))
    rows = []
    for fix, replay in evidence.replays.items():
        rows.append(
            row(
                catalogue().fixes[fix].title,
                f"{percent(service(evidence.run))} → {percent(replay.service)}",
                f"{percent(evidence.run.degraded_share)} → {percent(replay.run.degraded_share)}",
                f"{dollars(evidence.run.dollars_an_hour)} → {dollars(replay.run.dollars_an_hour)}",
                chip(replay.effect, _TONES.get(replay.effect, "caution")),
            )
        )
    if rows:
        tried = table(["Fix", "Within the SLO", "Degraded", "Cost per hour (assumed)", "Result"], rows)
        st.html(tag("div", tried, class_="wb-fixes"))
        last = list(evidence.replays.values())[-1]
        if last.effect in _AFTERWORDS:
            st.html(callout(*_AFTERWORDS[last.effect], "caution"))


def _debrief(store: Diagnoses, incident: Incident) -> None:
    diagnosis = store.of(incident.case)
    drill = incident.drill
    right = diagnosis.cause == incident.name
    verdict = (
        f"{drill.cause}. Your mark is {percent(diagnosis.mark)}: half for the cause, and half for your first "
        "fix."
    )
    st.html(callout("Right." if right else "Not that one.", verdict, "good" if right else "caution"))
    lessons = {
        "The evidence": drill.evidence,
        "Why it happens": drill.mechanism,
        "The cure": f"{catalogue().fixes[drill.fix].title}. {drill.prevention}",
    }
    for column, (title, text) in zip(st.columns(3, gap="medium"), lessons.items(), strict=True):
        with column:
            prose(f"**{title}.** {text}")
    with st.container(horizontal=True):
        _another_button("Next incident", store, incident, primary=True)
        lab_links(drill.labs)


def _dashboard(_: Incident, runs: Runs) -> None:
    st.html(charts.legend(runs))
    halves = charts.dashboard(runs)
    # Columns stack on a phone, which has room for two panels abreast and not for four.
    for number, column in enumerate(st.columns(len(halves))):
        with column:
            chart(halves[number], f"dashboard {number}")
    st.caption("KV cache usage is that of the fullest replica. Percentiles leave out requests that failed.")


def _chosen_run(runs: Runs) -> Run:
    name = st.pills("Period", list(runs), required=True, **keeping("drill run", "The incident", runs))
    return runs[name or "The incident"]


def _breakdown(incident: Incident, runs: Runs) -> None:
    run = _chosen_run(runs)
    st.html(charts.by_replica(incident, run))
    st.html(charts.by_tenant(incident, run))


def _traces(incident: Incident, runs: Runs) -> None:
    with st.container(horizontal=True, gap="large"):
        run = _chosen_run(runs)
        kinds = ("Missed the SLO", "All")
        kind = st.pills("Requests", kinds, required=True, **keeping("drill traces", kinds[0]))
    if visits := [visit for visit in run.visits if kind == "All" or not visit.meets_slo(run.knobs)]:
        st.html(charts.traces(incident, visits))
        st.caption(f"A sample of {len(visits):,}. Times in stages are those of each request's last attempt.")
    else:
        st.caption("Every request met the SLO.")

"""The architecture step and the twist: draw, run, and then watch the reference design grow."""

import functools
from collections.abc import Callable

import streamlit as st

from workbench.charts.markup import callout
from workbench.course.interview import charts
from workbench.course.interview.design import Task
from workbench.course.interview.interview import Interview
from workbench.course.interview.open_attempt_view import OpenAttempt
from workbench.course.interview.trial import Result, Trial, try_design, try_reference, what_ifs
from workbench.course.whiteboard.canvas_view import Editing, box_settings, canvas, load_library
from workbench.course.whiteboard.diagram import Diagram
from workbench.course.whiteboard.parts import POOL, SMALL_POOL
from workbench.course.whiteboard.wiring import follow
from workbench.labs.cluster import charts as cluster_charts
from workbench.ui.memory import keeping, memory
from workbench.ui.pieces import chart, prose
from workbench.ui.simulations import when_simulated

_THE_BRIEF = "The brief"


def design(opened: OpenAttempt, step: str) -> None:
    interview = opened.interview
    task = opened.interview.task(step)
    key = opened.key(step, "board")
    diagram = interview.diagram(step)
    revealed = interview.is_revealed(step)
    load_library()
    st.html(callout("Target.", task.targets))
    needs = st.container()
    board = st.container()
    controls = st.container(horizontal=True, vertical_alignment="center")
    figures = st.container()

    editing = None
    if interview.is_open(step):
        offered = [*interview.components, *(pool for pool in (POOL, SMALL_POOL) if pool in task.parts)]
        editing = Editing(offered, functools.partial(opened.do, Interview.redesign, step))
        with opened.sidebar_top:
            box_settings(key, diagram, task.parts, type(task.world), editing)
            st.space()
    with controls:
        day = _run_bar(opened, step, task, diagram)
    with figures:
        tried, shown = _tried(opened, task, diagram, day) or (None, Result())
    needs.html(charts.needs(list(task.needs), tried))
    with board:
        canvas(key, diagram, task.parts, shown.health, editing)
    if tried:
        mark = tried.mark if day == _THE_BRIEF else None
        if editing:
            controls.html(charts.headline(shown, mark))
        figures.html(charts.results(task, shown, mark))
        for check in (check for check in tried.needs if not check.met):
            figures.html(callout(f"Not met: {check.title}", f"{check.result}.", "caution"))
    if shown.run:
        with st.expander("The run, second by second"):
            chart(cluster_charts.timeline([shown.run], ["Yours"]), "trial")
    if revealed:
        reference(task, opened.key(step, "reference"), opened.fill)


def _tried(opened: OpenAttempt, task: Task, diagram: Diagram, day: str) -> tuple[Trial, Result] | None:
    """The results of this drawing, if the reader has run it or its step is closed."""
    step = task.step
    has_results = opened.interview.has_run(step) or opened.interview.is_revealed(step)

    def forget_request() -> None:
        memory().pop(opened.key(step, "to run"), None)

    # A click on "Run it" is about the drawing as it then was, so an edit takes the click back.
    if memory().get(opened.key(step, "to run")) != follow(diagram, task.parts).behaviour:
        forget_request()
        if not has_results:
            return None
    results = when_simulated(
        opened.key(step),
        lambda: try_design(task, diagram, what_ifs(task, diagram).get(day)),
        (diagram.model_dump_json(), day),
        None if has_results else forget_request,
    )
    if results and not has_results:
        opened.do(Interview.run, step)  # its simulations are in the cache by now
        forget_request()
    return results


def _run_bar(opened: OpenAttempt, step: str, task: Task, diagram: Diagram) -> str:
    """Gives the conditions that the board should show."""
    interview = opened.interview
    days = [_THE_BRIEF, *what_ifs(task, diagram)]
    if interview.is_open(step) and st.button("Run it", icon=":material/play_arrow:", type="primary"):
        memory()[opened.key(step, "to run")] = follow(diagram, task.parts).behaviour
    if len(days) == 1:
        return _THE_BRIEF
    st.caption("under" if interview.is_open(step) else "Your design, under", width="content")
    picking = keeping(opened.key(step, "day"), _THE_BRIEF, days)
    return str(st.selectbox("Run it under", days, label_visibility="collapsed", width=260, **picking))


def reference(task: Task, key: str, fill: Callable[[str], str]) -> None:
    """The architecture grows a requirement at a time. The twist's is shown whole."""
    stages = task.build_up if task.step == "architecture" else task.build_up[-1:]
    at = min(memory().get(f"{key} stage", 0), len(stages) - 1)
    st.markdown("##### One design that works")
    if len(stages) > 1:
        with st.container(horizontal=True, vertical_alignment="center"):
            for label, to in {"Back": at - 1, "Add the next": at + 1, "Show it all": len(stages) - 1}.items():
                turn = functools.partial(memory().update, {f"{key} stage": to})
                st.button(
                    label, f"{key} {label}", on_click=turn, disabled=to == at or not 0 <= to < len(stages)
                )
            st.caption(f"Step {at + 1} of {len(stages)}")
    title, why, diagram = stages[at]
    earlier = {box.id for box in stages[max(0, at - 1)].diagram.boxes}
    lit = [box.id for box in diagram.boxes if box.id not in earlier]
    canvas(key, diagram, task.parts, {}, lit=lit, lowest=max(box.y for box in task.reference.boxes))
    if len(stages) > 1:
        prose(f"**{fill(title).rstrip('.')}.** {fill(why)}")
    if at == len(stages) - 1:
        # A walkthrough's file can be edited while it is being read.
        given = (task.targets, repr(task.world), diagram.model_dump_json())
        if result := when_simulated(key, lambda: try_reference(task), given):
            st.html(charts.results(task, result))
        if task.simulated:
            st.caption(
                "These cells need not add up to the estimate's fleet. That was a formula, with a fixed batch "
                "and room to spare, and this is a run of a tuned design."
            )
        with st.expander("The settings, and each component's reason"):
            st.html(charts.components(task, fill))

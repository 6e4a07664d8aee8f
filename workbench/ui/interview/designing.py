"""The architecture step and the twist: pick, draw, run."""

import streamlit as st

from workbench.charts import cluster
from workbench.charts import interview as charts
from workbench.charts.markup import callout
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.study.interview.design import Task
from workbench.study.interview.interview import Interview
from workbench.ui.interview.sitting import Sitting
from workbench.ui.knobs import knob_widget
from workbench.ui.pieces import chart


def design(sitting: Sitting, step: str) -> None:
    interview, task = sitting.interview, sitting.interview.task(step)
    chosen, revealed = interview.design(step), interview.is_revealed(step)
    st.html(callout("Target.", task.targets))
    if interview.is_open(step):
        _choose(sitting, step, task)
    st.html(charts.architecture(task, chosen, judged=revealed))
    if not revealed and chosen.checks is None:
        return
    with st.spinner("Simulating" if task.simulated else "Estimating"):
        trials = (
            {"Yours": task.trial(chosen.components, chosen.settings)} if chosen.checks is not None else {}
        )
        if revealed:
            trials["Reference"] = task.trial(task.wanted, task.reference)
    if (yours := trials.get("Yours")) and yours.problem:
        st.html(callout("Your design:" if yours.checks else "This cannot work.", yours.problem, "alarm"))
    st.html(charts.results(task, trials, chosen.settings))
    if runs := {name: trial.run for name, trial in trials.items() if trial.run}:
        with st.expander("The run, second by second", expanded=not revealed):
            chart(cluster.timeline(list(runs.values()), list(runs)), "trial")
    if revealed and step == "architecture":
        st.html(charts.components(task, chosen, sitting.fill))


def _choose(sitting: Sitting, step: str, task: Task) -> None:
    chosen, specs = (
        sitting.interview.design(step),
        (ClusterKnobs if task.simulated else EstimatorKnobs).specs(),
    )

    def save() -> None:
        settings = {name: st.session_state[sitting.key(step, name)] for name in task.settings}
        sitting.do(Interview.redesign, step, st.session_state[sitting.key(step, "parts")], settings)

    def run() -> None:
        with st.spinner("Simulating" if task.simulated else "Estimating"):
            sitting.do(Interview.run, step)

    st.pills(
        "Components. Some do not belong.",
        sitting.interview.components,
        selection_mode="multi",
        default=chosen.components,
        key=sitting.key(step, "parts"),
        on_change=save,
    )
    *places, button = st.columns(len(task.settings) + 1, vertical_alignment="bottom")
    for place, (name, start) in zip(places, task.settings.items(), strict=True):
        with place:
            knob_widget(specs[name], sitting.key(step, ""), chosen.settings.get(name, start), on_change=save)
    if button.button("Run it", icon=":material/play_arrow:", width="stretch"):
        run()
        st.rerun()

"""Is a new version worse? Offline on marked cases, by eye, and on live traffic."""

import streamlit as st

from workbench.study.evaluation.comparing import add_sample, versions_on_offer
from workbench.study.evaluation.knobs import EvalKnobs
from workbench.ui import evaluation_views as views
from workbench.ui.knobs import knob_panel, knobs_of_tab, open_tab
from workbench.ui.pieces import begin_page, show_the_code
from workbench.ui.session import remembered, shared_bench, tenant

TABS = ["Compare", "Blind review", "False alarms", "Rollout"]

begin_page("Is the new version worse, and how would you know?")
remembered("sample versions", lambda: add_sample(shared_bench(), tenant()))
versions = versions_on_offer(shared_bench(), tenant())
sides = ["baseline", "confidence" if open_tab(TABS) == "False alarms" else "candidate"]
featured = [*sides, *knobs_of_tab(EvalKnobs, TABS)]
knobs = knob_panel(EvalKnobs(), featured, presets={"baseline": versions, "candidate": versions})
compare, review, alarms, rollout = st.tabs(TABS, key="lab", on_change="rerun", bind="query-params")

for tab, view in (
    (compare, views.compare_view),
    (alarms, views.false_alarms_view),
    (rollout, views.rollout_view),
):
    if tab.open:
        with tab:
            view(knobs)
if review.open:
    with review:
        views.review_view()

show_the_code(
    {
        "The interval": "workbench.evals.paired",
        "Checks": "workbench.evals.checks",
        "A run": "workbench.evals.run",
        "Splits and canaries": "workbench.rollouts.rollout",
        "In the pipeline": "workbench.rollouts.stage",
    }
)

"""Safety as layers, and the two kinds of mistake that every one of them makes."""

import streamlit as st

from workbench.charts import safety
from workbench.study.safety.hold_back import about_holding, try_sizes
from workbench.study.safety.knobs import SafetyKnobs
from workbench.study.safety.red_team import Bout, RedTeam, about_red_team
from workbench.study.warm_up import GUARDS
from workbench.ui.knobs import knob_panel, knobs_of_tab
from workbench.ui.live import experiment_view, warm
from workbench.ui.pieces import begin_page, chart, show_the_code, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.review_view import review_view
from workbench.ui.safety_views import canary_view, layers_view, threshold_view
from workbench.ui.session import shared_bench

TABS = ["Layers", "Threshold", "Hold-back", "Red team", "Review"]


def draw_bouts(bouts: list[Bout]) -> None:
    st.html(safety.bout_table(bouts))


begin_page("What gets through, and who gets blocked by mistake?")
in_view = knobs_of_tab(SafetyKnobs, TABS)
knobs = knob_panel(SafetyKnobs(), featured=in_view)
layers, threshold, holding, red_team, review = st.tabs(
    TABS, key="lab", on_change="rerun", bind="query-params"
)

for tab, view in ((layers, layers_view), (threshold, threshold_view), (review, review_view)):
    if tab.open:
        with tab:
            view(knobs)
if holding.open:
    with holding:
        if warm(*GUARDS):
            with st.spinner("Running the guards."):
                holdings = try_sizes(shared_bench(), knobs)
        else:
            holdings, knobs = {holding.size: holding for holding in recorded("hold-back")}, SafetyKnobs()
        takeaway(about_holding(holdings, knobs.hold))
        st.html(safety.cut_answer(holdings[knobs.hold].worst))
        st.caption(
            "A scripted answer in the real output screen, at its unluckiest. Marked words leaked; struck "
            "ones never left."
        )
        chart(safety.leak_and_wait(holdings, knobs.hold), "holding")
if red_team.open:
    with red_team:
        canary_view(knobs)
        question = "which attacks get past the input guards, and what stops them then?"
        experiment_view("red-team", RedTeam, knobs, question, draw_bouts, about_red_team, in_view)

show_the_code(
    {
        "Prompt layers": "workbench.safety.prompts",
        "Answer layers": "workbench.safety.answers",
        "Classifier": "workbench.safety.classifier",
        "Disguises": "workbench.safety.disguises",
        "Hierarchy": "workbench.assembly.hierarchy",
        "Code check": "workbench.safety.code",
        "Abuse": "workbench.safety.abuse",
        "Learning from reviews": "workbench.safety.corrections",
    }
)

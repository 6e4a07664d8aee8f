"""Credit that expires: the ledger, two ways to share it between gateways, and the coding question."""

import streamlit as st

from workbench.charts import credits
from workbench.study.credits import practice
from workbench.study.credits.knobs import CreditKnobs
from workbench.study.credits.race import CreditRace, Lane, about_race
from workbench.ui.knobs import knob_panel, knobs_of_tab
from workbench.ui.ledger_view import ledger_view
from workbench.ui.live import experiment_view
from workbench.ui.pieces import begin_page, chart, show_the_code

TABS = ["Ledger", "Race", "Practice"]


def race(_bench: object, knobs: CreditKnobs) -> CreditRace:
    return CreditRace(knobs)


def draw_race(lanes: list[Lane]) -> None:
    chart(credits.race_chart(lanes), "race")
    st.html(credits.race_table(lanes))
    st.caption(
        "Strict asks the database for every request. Leased takes a slice of the credit, spends it from "
        "memory, and books the charges in batches. Measured on a scratch SQLite database, with no model. For "
        "the errors, all gateways but one go quiet after a request, and one dies just before it would book."
    )


begin_page("What is the balance, when credit expires and events come late?")
in_view = knobs_of_tab(CreditKnobs, TABS)
knobs = knob_panel(CreditKnobs(), featured=in_view)
ledger, racing, practising = st.tabs(TABS, key="lab", on_change="rerun", bind="query-params")

if ledger.open:
    with ledger:
        ledger_view(knobs)
if racing.open:
    with racing:
        question = "if gateways stop asking the database each time, what can go wrong, and by how much?"
        experiment_view("credit-race", race, knobs, question, draw_race, about_race, in_view)
if practising.open:
    task, code = practising.columns(2, gap="medium")
    task.markdown(
        "**Write a ledger of expiring credit.** The interviewer adds one rule at a time. Allow 35 minutes."
    )
    for number, level in enumerate(practice.LEVELS, start=1):
        task.expander(f"{number}. {level.title}", expanded=number == 1).markdown(
            level.task, help=f"Hint: {level.hint}"
        )
    code.markdown("Run `python run.py lab` and open **02_credits**, or paste this into any notebook:")
    code.code(
        f"from workbench.study.credits.practice import check\n\n{practice.STARTER}\ncheck(MyLedger)",
        wrap_lines=True,
    )
    code.caption("`check` stops at the first stage that fails, and prints a short case that shows why.")

show_the_code(
    {
        "Ledger": "workbench.gateway.credits",
        "In the database": "workbench.gateway.stored_ledger",
        "Strict and leased": "workbench.gateway.spending",
    }
)

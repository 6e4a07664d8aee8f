"""Claims that candidates repeat, each put to the test on this machine."""

import streamlit as st

from workbench.charts import rules
from workbench.knobset import KnobSet
from workbench.study.rules import RULES
from workbench.study.rules.rule import Case, Testing
from workbench.ui.live import experiment_view
from workbench.ui.pieces import begin_page, chart, lab_links, prose, show_the_code


def draw(cases: list[Case]) -> None:
    chart(rules.bars(rule, cases), "bars")
    st.html(rules.evidence(rule, cases))


names = list(RULES)
begin_page("Is the rule of thumb true?")
# The link holds a claim's short name, which stays the same if its wording changes.
linked = st.query_params.get("claim", "")
name = st.selectbox(
    "Claim",
    names,
    names.index(linked) if linked in names else 0,
    format_func=lambda name: f"{names.index(name) + 1}. “{RULES[name].claim}”",
    key="chosen claim",
    on_change=lambda: st.query_params.update(claim=st.session_state["chosen claim"]),
    label_visibility="collapsed",
)
rule = RULES[name]
with st.sidebar:
    prose(f"**Method.** {rule.method}")
    lab_links({"Change the conditions": rule.link})

question = "does it hold always, sometimes or never? Under what conditions?"
experiment_view(
    f"rule-{name}", lambda bench, knobs: Testing(bench, rule), KnobSet(), question, draw, rule.conclusion
)
prose(f"**What decides it.** {rule.mechanism}")
show_the_code(
    {
        "This experiment": f"{rule.cases.__module__}:{rule.cases.__name__}",
        "The verdict": "workbench.study.rules.rule:Rule",
    }
)

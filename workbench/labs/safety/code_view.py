"""The Safety page's tab for generated code."""

import streamlit as st

from workbench.charts.markup import callout
from workbench.core.errors import WorkbenchError
from workbench.labs.safety.generated_code import SAMPLES, about_code, code_table, written_by_the_model
from workbench.labs.safety.knobs import SafetyKnobs
from workbench.safety.sandbox import SandboxKnobs, run_code
from workbench.ui.memory import memory
from workbench.ui.pieces import sampled_input, takeaway
from workbench.ui.session import shared_bench, tenant, visitor

_CODE = "generated code"
_RAN = "code's last run"


def code_view(knobs: SafetyKnobs) -> None:
    if task := st.container().chat_input(
        "Have the model write some, such as: print the first ten primes", key="task"
    ):
        try:
            with st.spinner("The large model is writing."):
                memory()[_CODE] = written_by_the_model(shared_bench(), task, tenant(), visitor())
        except WorkbenchError as error:
            st.html(callout("It wrote nothing.", str(error), "alarm"))
    code = sampled_input(SAMPLES, _CODE, long=True)
    limits = SandboxKnobs(**knobs.model_dump(include=set(SandboxKnobs.specs())))
    if memory().get(_RAN, ())[:2] != (code, limits):
        memory()[_RAN] = code, limits, run_code(code, limits)
    takeaway(about_code(ran := memory()[_RAN][2]), ran)
    st.html(code_table(ran))
    st.caption(
        "This sandbox knows only part of Python and its library, so some harmless code fails here too."
    )

"""The Safety page's tab for generated code."""

from typing import NamedTuple

import streamlit as st

from workbench.charts.markup import callout
from workbench.core.errors import WorkbenchError
from workbench.labs.safety.generated_code import SAMPLES, about_code, code_table, written_by_the_model
from workbench.labs.safety.knobs import SafetyKnobs
from workbench.safety.sandbox import Ran, SandboxKnobs, run_code
from workbench.ui.memory import memory
from workbench.ui.pieces import sampled_input, takeaway
from workbench.ui.session import shared_bench, tenant, visitor

_CODE = "generated code"
_RAN = "code's last run"
_HINT = "Have the model write some, such as: print the first ten primes"


class _LastRun(NamedTuple):
    code: str
    limits: SandboxKnobs
    ran: Ran


def code_view(knobs: SafetyKnobs) -> None:
    task = st.container().chat_input(_HINT, key="task")
    if task:
        try:
            with st.spinner("The large model is writing."):
                memory()[_CODE] = written_by_the_model(shared_bench(), task, tenant(), visitor())
        except WorkbenchError as error:
            st.html(callout("It wrote nothing.", str(error), "alarm"))
    code = sampled_input(SAMPLES, _CODE, long=True)
    limits = SandboxKnobs(**knobs.model_dump(include=set(SandboxKnobs.specs())))
    ran = _run_once(code, limits)
    takeaway(about_code(code, ran), ran)
    st.html(code_table(ran))
    st.caption(
        "This sandbox knows only part of Python and its library, so some harmless code fails here too."
    )


def _run_once(code: str, limits: SandboxKnobs) -> Ran:
    """A redraw of the page does not run it again."""
    last: _LastRun | None = memory().get(_RAN)
    if last is None or last.code != code or last.limits != limits:
        last = _LastRun(code, limits, run_code(code, limits))
        memory()[_RAN] = last
    return last.ran

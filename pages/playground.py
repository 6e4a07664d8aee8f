"""The home page: one request, two settings, or a crowd, through the whole pipeline."""

import streamlit as st

from workbench.knobs import SPECS, Knobs, is_tuned
from workbench.ui.burst_view import burst_view, stop_burst
from workbench.ui.chat_view import chat_view
from workbench.ui.compare_view import compare_view
from workbench.ui.knobs import SIDE_B, check_url, knob_panel
from workbench.ui.pieces import begin_page, show_the_code
from workbench.ui.session import is_student, remembered, reset

with st.container(horizontal=True, gap="small", key="ways"):
    st.page_link("pages/playground.py", label="Try a request", icon=":material/forum:")
    st.page_link("pages/interview.py", label="Prepare for an interview", icon=":material/school:")
    st.page_link("pages/classroom.py", label="Teach a class", icon=":material/groups:")
begin_page("What happens between a prompt and its answer?")
check_url(Knobs(), SIDE_B)
with st.sidebar:
    st.button(
        "Reset",
        icon=":material/restart_alt:",
        help="Empty your cache, refill your rate limit and clear the page.",
        on_click=reset,
        width="stretch",
    )
tuned = filter(is_tuned, [remembered("linked model", lambda: st.query_params.get("model", ""))])
models = {"model": [*SPECS["model"].choices, *tuned]}  # a tuned model is offered if the link names it
knobs = knob_panel(Knobs(), ["model", "max_tokens", "temperature", "rag", "cache"], models)

chat, compare, burst = st.tabs(
    ["Chat", "Compare", "Burst"], key="view", on_change="rerun", bind="query-params"
)
show_the_code(
    {
        "Pipeline": "workbench.pipeline:Pipeline",
        "Screening": "workbench.safety.stages",
        "Router": "workbench.gateway.routing",
        "Limiters": "workbench.gateway.limits",
        "Cache": "workbench.cache.stage",
        "Retrieval": "workbench.rag.stage",
        "Context window": "workbench.assembly.fitting",
        "Scheduler": "workbench.engine.scheduler",
    }
)

if not burst.open:
    stop_burst()
# A roomful of prompts should not each redraw sixty knobs. But only a whole rerun interrupts an answer.
chatting = st.fragment(chat_view) if is_student() else chat_view
for tab, view in ((chat, chatting), (compare, compare_view), (burst, burst_view)):
    if tab.open:
        with tab:
            view(knobs)

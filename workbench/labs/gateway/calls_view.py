"""Calls made to the API from outside, each with its trace."""

from dataclasses import replace

import streamlit as st

from workbench.charts import diagram, waterfall
from workbench.charts.markup import callout
from workbench.core.formatting import counted, dollars
from workbench.core.trace import Trace
from workbench.gateway.calls import Call, anonymous
from workbench.labs.operations.charts import clock, token_timing
from workbench.privacy.visitors import is_another_visitors
from workbench.settings import Settings
from workbench.ui.memory import memory, showing
from workbench.ui.pieces import chart
from workbench.ui.session import is_student, shared_bench, visitor, visitors_tenant

_SNIPPET = """from openai import OpenAI

client = OpenAI(base_url="{url}", api_key="{key}", max_retries=0)  # or it would hide a 429
messages = [{{"role": "user", "content": "Why is the sky blue?"}}]
print(client.chat.completions.create(model="auto", messages=messages).choices[0].message.content)"""


def calls_view() -> None:
    if is_student():
        st.html(
            callout("Ask your instructor for a key.", "In a class, keys and the log of calls are theirs.")
        )
        st.code(_SNIPPET.format(url=f"{Settings().classroom_url}/v1", key="YOUR KEY"), wrap_lines=True)
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Make a key", type="primary", icon=":material/key:"):
            memory()["api key"] = shared_bench().create_key(f"{visitors_tenant()} api", "free")
        st.markdown(
            "Make a free-tier key and run this anywhere on this machine. Run it in a loop to meet a 429.",
            width="stretch",
        )
    url = (Settings().classroom_url or f"http://127.0.0.1:{st.get_option('server.port')}") + "/v1"
    st.code(_SNIPPET.format(url=url, key=memory().get("api key", "YOUR KEY")), wrap_lines=True)

    calls = {call.id: as_seen(call) for call in shared_bench().instruments.gauges.api_calls(30)}
    _rerun_on_news(next(iter(calls), None))
    if not calls:
        st.html(
            callout("No calls yet.", "Each appears here within two seconds, with its trace but not its text.")
        )
        return
    # A call that was picked stays, even once newer ones have pushed it off the list.
    newest = next(iter(calls))
    picked = memory().get("picked call")
    if picked:
        calls[picked.id] = picked

    def pick(id: str) -> None:
        memory()["picked call"] = None if id == newest else calls[id]

    choice = showing("call", picked.id if picked else newest, pick)
    chosen = st.selectbox("Latest calls", list(calls), format_func=lambda id: call_title(calls[id]), **choice)
    show_trace(calls[chosen].trace)


def as_seen(call: Call, scope: str = "") -> Call:
    """By this visitor."""
    if is_another_visitors(call.tenant, scope, visitor()):
        return anonymous(call)
    if visitor() in call.tenant:
        return replace(call, tenant="you")
    return replace(call, tenant=call.tenant or "no key")


def show_trace(trace: Trace) -> None:
    if not trace.began:  # it was refused before the pipeline, so there are no times to draw
        st.html(diagram(trace))
        return
    left, right = st.columns(2, gap="medium")
    left.html(diagram(trace))
    with right:
        chart(waterfall(trace), "waterfall")
        if trace.token_gaps_ms:
            chart(token_timing(trace), "tokens")


@st.fragment(run_every=1.0)
def _rerun_on_news(shown: str | None) -> None:
    if any(call.id != shown for call in shared_bench().instruments.gauges.api_calls(1)):
        st.rerun()


def call_title(call: Call) -> str:
    when = clock(call.at)
    route = f"{call.status} {call.route}" if call.status else call.route
    usage = f"{counted(call.tokens, 'token')}, {dollars(call.cost)}"
    return " · ".join([when, route, call.tenant, call.outcome.replace("_", " "), usage, call.id])

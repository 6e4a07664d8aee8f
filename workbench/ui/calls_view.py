"""Calls made to the API from outside, each with its trace."""

import streamlit as st

from workbench.charts import diagram, waterfall
from workbench.charts.markup import callout
from workbench.charts.operations import clock, token_timing
from workbench.formatting import dollars
from workbench.gateway.calls import Call
from workbench.settings import Settings
from workbench.trace import Trace
from workbench.ui.pieces import chart
from workbench.ui.session import is_student, shared_bench, visitor

_SNIPPET = """from openai import OpenAI

client = OpenAI(base_url="{url}", api_key="{key}")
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
            st.session_state["api_key"] = shared_bench().create_key(f"visitor {visitor()[:8]}", "free")
        st.markdown(
            "Make a free-tier key and run this anywhere on this machine. Run it in a loop to meet a 429.",
            width="stretch",
        )
    url = (Settings().classroom_url or f"http://127.0.0.1:{st.get_option('server.port')}") + "/v1"
    st.code(_SNIPPET.format(url=url, key=st.session_state.get("api_key", "YOUR KEY")), wrap_lines=True)

    calls = {call.id: call for call in shared_bench().internals.parts.calls.latest(30)}
    _rerun_on_news(next(iter(calls), None))
    if not calls:
        st.html(
            callout("No calls yet.", "Each appears here within two seconds, with its trace but not its text.")
        )
        return
    chosen = st.selectbox(
        "Latest calls",
        list(calls),
        format_func=lambda id: call_title(calls[id]),
        key=f"call {next(iter(calls))}",
    )
    show_trace(calls[chosen].trace)


def show_trace(trace: Trace) -> None:
    left, right = st.columns(2, gap="medium")
    left.html(diagram(trace))
    with right:
        chart(waterfall(trace), "call")
        if trace.token_gaps_ms:
            chart(token_timing(trace), "tokens")


@st.fragment(run_every=1.0)
def _rerun_on_news(shown: str | None) -> None:
    if any(call.id != shown for call in shared_bench().internals.parts.calls.latest(1)):
        st.rerun()


def call_title(call: Call) -> str:
    when, route = clock(call.at), f"{call.status} {call.route}" if call.status else call.route
    usage = f"{call.tokens:,} tokens, {dollars(call.cost)}"
    return " · ".join([when, route, call.tenant, call.outcome.replace("_", " "), usage, call.id])

"""The same arrivals through several batching policies, on the real engine."""

import functools
from typing import TYPE_CHECKING

import streamlit as st

from workbench.core.formatting import counted
from workbench.experiments.running import Experiment
from workbench.labs.batching import charts
from workbench.labs.batching.experiment import race_for_a_page
from workbench.labs.batching.knobs import BatchingKnobs
from workbench.labs.batching.results import Race
from workbench.labs.batching.spare_capacity import Lane, time_beside_a_batch
from workbench.labs.batching.takeaways import about_lanes, about_race
from workbench.labs.batching.unused import moot_with_a_trace, moved_in_vain
from workbench.labs.batching.workload import usable, usual_count
from workbench.sim.cluster.traces import MAX_TRACE_BYTES, read_trace
from workbench.sim.cluster.workloads import Arrival, mean_rate
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel, tell_of_ignored
from workbench.ui.live import experiment_view
from workbench.ui.memory import keeping, memory
from workbench.ui.pieces import chart
from workbench.ui.screen import screen
from workbench.ui.session import is_student
from workbench.ui.uploads import File, kept_file

if TYPE_CHECKING:
    from workbench.bench import Workbench

_TRACE = "batching trace"


@st.fragment
def draw_memory(result: Race) -> None:
    end = max(0.1, *(lane.now for lane in result.lanes))
    moment = keeping(f"moment of {end}", charts.fullest_moment(result))
    at_s = st.slider("Moment (s)", 0.0, end, step=0.01, **moment)
    chart(charts.block_map(result, at_s), "blocks")


def draw_lanes(lanes: list[Lane]) -> None:
    chart(charts.ttft_spread(lanes), "ttft_spread")
    st.caption(
        "Each dot is one live request, timed through the whole pipeline. In spare capacity, as under "
        "/v1/batches, the file's requests start only while no live request is running, and give up their "
        "slots the moment that one arrives."
    )
    if not screen().is_embedded:
        st.html(charts.lanes_table(lanes))


def _own_trace() -> File[list[Arrival]] | None:
    """A race takes the whole machine, so in a class only the instructor brings a trace."""
    is_offered = screen().tab_title == "Policies" and not (screen().is_embedded or is_student())
    return memory().get(_TRACE) if is_offered else None


def _upload() -> None:
    if screen().is_embedded or is_student():
        return
    has_news = bool(memory().get(_TRACE) or memory().get(f"{_TRACE} problem"))
    with st.expander("Race your own traffic", has_news, icon=":material/upload:"):
        label = "A trace: a CSV or JSON file with the columns time, input and output"
        kept_file(label, _TRACE, lambda _, data: usable(read_trace(data)), MAX_TRACE_BYTES)


def _defaults(trace: File[list[Arrival]] | None) -> BatchingKnobs:
    """With a trace, the rate begins at its own, so that moving the knob scales it."""
    if trace is None:
        return BatchingKnobs()
    count = usual_count(trace.content)
    rate = mean_rate(trace.content[:count]) or 1
    return BatchingKnobs().nearest(requests=count, rate=round(rate, 2))


def _about_the_traffic(result: Race) -> str:
    if not result.is_of_a_trace:
        return "The traffic is assumed."
    span_s = result.lanes[0].requests[-1].arrived_at
    rate = f", at {(result.planned - 1) / span_s:.3g} per second" if span_s else ""
    return f"The traffic is {counted(result.planned, 'request')} from the start of your trace{rate}."


def policies_view(knobs: BatchingKnobs) -> None:
    _upload()
    trace = _own_trace()
    defaults = _defaults(trace)

    def race_the_trace(bench: "Workbench", knobs: BatchingKnobs) -> Experiment[Race]:
        assert trace
        return race_for_a_page(bench, knobs, trace.content, knobs.differences(defaults))

    def draw(result: Race) -> None:
        chart(charts.timeline(result), "timeline")
        st.caption(
            "Each row is one request, from its arrival to its end. Grey is time in the queue. Pink is "
            "padding: the request has finished, but keeps its slot until the rest of its batch has too."
        )
        if not screen().is_embedded:
            st.html(charts.scoreboard(result, knobs.slo_ttft_s))

    conclude = functools.partial(about_race, slo_s=knobs.slo_ttft_s)
    start = race_the_trace if trace else race_for_a_page
    result = experiment_view("race", start, knobs, draw, conclude, instant=["slo_ttft_s"], given=trace)
    if result is None or screen().is_embedded:
        return
    unused = moved_in_vain(result, defaults)
    moved_since = knobs.differences(result.knobs)
    tell_of_ignored(knobs, {name: why for name, why in unused.items() if name not in moved_since})
    st.caption(
        f"Measured on {result.hardware}. {_about_the_traffic(result)} "
        "Goodput is the arrival rate times the share "
        "of requests whose first token met the SLO. Half of all requests stay within the p50, and 95% within "
        "the p95. The policies take turns on this machine, and each is charged only for its own steps."
    )
    st.markdown("##### Do answers stall?")
    st.caption(
        "Inter-token latency (ITL) is the gap between one token of an answer and the next. Time per output "
        "token (TPOT) is an answer's mean gap, and so hides a stall. Add *chunked prefill* to the policies: "
        "it reads a long prompt a piece at a time, which cuts the longest gap."
    )
    chart(charts.stalls(result), "stalls")
    st.markdown("##### What does throughput cost each tier in latency?")
    st.caption("Further right is more tokens per second, and lower is less waiting.")
    chart(charts.trade_off(result), "trade_off")
    st.markdown("##### Where is the KV memory?")
    st.caption(
        "A cell is a block of memory for 16 tokens, coloured by the request that holds it. Lower *KV memory* "
        "until it runs out, and the scheduler has to pre-empt a request: it frees that request's blocks, and "
        "computes them again later."
    )
    draw_memory(result)


def batch_api_view(knobs: BatchingKnobs) -> None:
    experiment_view("spare", time_beside_a_batch, knobs, draw_lanes, about_lanes)


def show() -> None:
    trace = _own_trace()
    knobs = knob_panel(
        _defaults(trace), moot=lambda knobs: moot_with_a_trace(trace.content, knobs) if trace else []
    )
    show_tabs({"Policies": policies_view, "Batch API": batch_api_view}, knobs)

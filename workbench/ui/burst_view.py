"""A burst of mixed traffic, drawn as it runs."""

import streamlit as st

from workbench.charts import traffic, traffic_summary
from workbench.charts.comparison import traffic_history
from workbench.charts.markup import callout
from workbench.knobs import Knobs
from workbench.study.burst import Burst
from workbench.study.takeaways import about_traffic
from workbench.study.traffic import mixed_traffic
from workbench.ui.live import keep_drawing
from workbench.ui.pieces import chart, loading_note, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.session import is_student, remembered, shared_bench, visitor


def burst_view(knobs: Knobs) -> None:
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        count = st.slider("Requests", 10, 200, 30, 10, key="burst_size", bind="query-params")
        rate = st.slider(
            "Arrival rate (requests/s)", 0.5, 20.0, 1.0, 0.5, key="burst_rate", bind="query-params"
        )
        start = st.button("Send a burst", type="primary", icon=":material/play_arrow:", disabled=is_student())
        st.button("Stop", icon=":material/stop:", on_click=stop_burst)

    bursts: list[tuple[str, Burst]] = remembered("bursts", list)
    if start and not is_student():
        stop_burst()
        name = f"{rate:g}/s, {knobs.describe(knobs.differences(Knobs())) or 'default knobs'}"
        arrivals = mixed_traffic(count, rate)
        bursts.append((name, Burst(shared_bench(), arrivals, knobs, scope=visitor())))
        del bursts[:-8]
    if not bursts:
        st.markdown(
            "A burst mixes popular questions and their rewordings with one-offs, hard prompts, personal data "
            "and attacks. Every burst sends the same requests, and starts with an empty cache.\n\n"
            "**Predict first.** If you switch the cache off half-way, what happens to the batch size? If you "
            "send ten times as fast, does the hit rate rise or fall? Knobs take effect while a burst runs."
        )
        report = recorded("burst", "In a class, only the instructor sends one." if is_student() else "")
        st.html(traffic_summary(report))
        chart(traffic(report), "traffic")
        return

    burst = bursts[-1][1]
    burst.turn(knobs)
    if keep_drawing(burst, lambda: _draw(burst)):
        takeaway(about_traffic(burst.report()))
        if len(bursts) > 1:
            st.html(traffic_history([(name, earlier.report()) for name, earlier in reversed(bursts)]))


def stop_burst() -> None:
    for _, burst in st.session_state.get("bursts", ()):
        burst.stop()


def _draw(burst: Burst) -> None:
    report, warming = burst.report(), burst.warming
    st.html(traffic_summary(report))
    if warming and burst.running:
        st.html(loading_note(warming.trace) or callout("Warming up.", "Loading is not counted as latency."))
    else:
        done = len(report.samples)
        st.progress(
            done / report.planned,
            f"{done} of {report.planned} ended, {report.in_flight} in flight (measured)",
        )
    chart(traffic(report), "traffic")

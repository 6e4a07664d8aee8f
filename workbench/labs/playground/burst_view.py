"""A burst of mixed traffic, drawn as it runs."""

import streamlit as st

from workbench.charts import traffic, traffic_summary
from workbench.charts.comparison import traffic_history
from workbench.charts.markup import callout
from workbench.core.knobs import Knobs
from workbench.experiments.runs import ASKED_FOR_S
from workbench.labs.playground.burst import Burst
from workbench.labs.playground.knobs import BurstKnobs
from workbench.labs.playground.session_view import tenant_chooser
from workbench.labs.playground.takeaways import about_traffic
from workbench.labs.playground.traffic import mixed_traffic
from workbench.ui.knobs import inline_knobs
from workbench.ui.live import keep_drawing
from workbench.ui.memory import kept, memory
from workbench.ui.pieces import chart, loading_note, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.session import is_student, shared_bench, visitor


def burst_view(knobs: Knobs) -> None:
    bursts: list[tuple[str, Burst]] = kept("bursts", list)
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        shape = inline_knobs(BurstKnobs())
        start = st.button("Send a burst", type="primary", icon=":material/play_arrow:", disabled=is_student())
        st.button("Stop", icon=":material/stop:", on_click=stop_burst)

    if start and not is_student():
        stop_burst()
        name = f"{shape.burst_rate:g}/s, {knobs.describe(knobs.differences(Knobs())) or 'default knobs'}"
        arrivals = mixed_traffic(shape.burst_size, shape.burst_rate)
        tenant = tenant_chooser()(knobs)
        bursts.append((name, Burst(shared_bench(), arrivals, knobs, scope=visitor(), tenant=tenant)))
        bursts[-1][1].unwatched_s = ASKED_FOR_S
        del bursts[:-8]
    if not bursts:
        report = recorded("burst", "In a class, only the instructor sends one." if is_student() else "")
        takeaway(about_traffic(report), report, final=is_student())
        st.html(traffic_summary(report))
        chart(traffic(report), "traffic")
        st.caption(
            "Each burst starts with an empty cache. Knobs take effect while it runs: try switching the cache "
            "off."
        )
        return

    burst = bursts[-1][1]
    burst.turn(knobs)
    if keep_drawing(burst, lambda: _draw(burst)):
        takeaway(about_traffic(burst.so_far()), burst.so_far(), final=not burst.stopped_early)
    if len(bursts) > 1:
        st.html(traffic_history([(name, earlier.so_far()) for name, earlier in reversed(bursts)]))


def stop_burst() -> None:
    for _, burst in memory().get("bursts", ()):
        burst.stop()


def _draw(burst: Burst) -> None:
    report = burst.so_far()
    warming = burst.warming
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

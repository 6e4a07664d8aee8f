"""The warm pool as it is now: what is loaded, what that takes of the budget, and what was evicted."""

from collections.abc import Sequence

import plotly.graph_objects as go
import streamlit as st

from workbench.charts.markup import Html, Tone, chip, row, table, tag
from workbench.charts.palette import GREY, MANY_COLOURS, styled
from workbench.charts.summary import Figure, tiles
from workbench.core.formatting import NOTHING, counted, duration, quantity
from workbench.core.machine import usable_memory_bytes
from workbench.core.takeaway import Takeaway
from workbench.labs import h100
from workbench.labs.operations.charts import clock
from workbench.labs.operations.incidents import SWITCH
from workbench.ops.observation import Reading
from workbench.ui.memory import showing
from workbench.ui.pieces import chart, takeaway
from workbench.ui.session import shared_bench
from workbench.workers.pool import PoolEvent, Resident

_WINDOW_S = 300
_EVENTS_SHOWN = 10
_TONES: dict[str, Tone] = {"load": "", "eviction": "caution", "over budget": "alarm"}
_LESSON = (
    "A server of many models keeps the popular ones loaded, and evicts the one that has gone unused for "
    "longest. If the models in daily use do not all fit, they evict each other, and every request pays for "
    "a cold start. The cure is more memory, or sending each model's requests to replicas of its own."
)


def budget_box() -> None:
    pool = shared_bench().instruments.models.pool
    budget_mb = pool.budget_bytes // 10**6

    def change(megabytes: int) -> None:
        pool.budget_bytes = megabytes * 10**6

    st.sidebar.number_input(
        "Memory budget (MB)",
        min_value=100,
        max_value=max(budget_mb, usable_memory_bytes() // 10**6),
        step=250,
        help="For all of this app's models, until it stops. `WORKBENCH_MEMORY_MB` sets it at the start.",
        **showing("memory budget", budget_mb, change),
    )
    st.sidebar.caption(f"To see evictions, lower it to 1,500 and press **{SWITCH}**.")


def warm_pool() -> None:
    instruments = shared_bench().instruments
    pool = instruments.models.pool
    monitor = instruments.gauges.monitor
    now = monitor.reading()
    readings = [*monitor.readings(now.at - _WINDOW_S), now]
    events = list(pool.events)

    st.html(headline(now))
    titles = {name: worker.title for name, worker in instruments.models.workers.items()}
    takeaway(about_pool(now), events, picture=lambda: chart(history(readings, titles), "memory"))
    left, right = st.columns([2, 3], gap="medium")
    left.html(loaded(pool.residents()))
    right.html(recent(events))


def headline(reading: Reading) -> Html:
    used_bytes = sum(reading.memory_bytes.values())
    is_over = used_bytes > reading.budget_bytes
    return tiles(
        [
            Figure("Memory in use", quantity(used_bytes, "B"), "by the workers, measured", cautious=is_over),
            Figure("Budget", quantity(reading.budget_bytes, "B"), "for all the workers"),
            Figure("Loads", f"{sum(reading.loads.values()):,}", "each a cold start"),
            Figure("Evictions", f"{sum(reading.evictions.values()):,}", "since the app started"),
        ]
    )


def about_pool(reading: Reading) -> Takeaway:
    if not reading.load_s:
        return Takeaway(f"No model has loaded yet. Press {SWITCH}, above.", _LESSON)
    loads = counted(sum(reading.loads.values()), "load")
    evictions = counted(sum(reading.evictions.values()), "eviction")
    slowest = max(reading.load_s, key=reading.load_s.__getitem__)
    finding = (
        f"The pool has had {loads} and {evictions}. The slowest model to load is “{slowest}”, at "
        f"{duration(reading.load_s[slowest])}."
    )
    small_load_s = reading.load_s.get("small")
    return Takeaway(finding, _LESSON, twin=h100.cold_start(small_load_s) if small_load_s else None)


def history(readings: Sequence[Reading], titles: dict[str, str]) -> go.Figure:
    figure = go.Figure()
    seconds = [reading.at - readings[-1].at for reading in readings]
    for number, (name, title) in enumerate(titles.items()):
        gigabytes = [reading.memory_bytes.get(name, 0) / 1e9 for reading in readings]
        if any(gigabytes):
            # A worker keeps its colour as others come and go. It is solid, since pale ones look alike.
            colour = MANY_COLOURS[number % len(MANY_COLOURS)]
            figure.add_scatter(
                x=seconds, y=gigabytes, name=title, stackgroup="memory", mode="none", fillcolor=colour
            )
    budget = [reading.budget_bytes / 1e9 for reading in readings]
    line = {"dash": "dash", "color": GREY, "shape": "hv"}
    figure.add_scatter(x=seconds, y=budget, name="budget", mode="lines", line=line)

    # A budget far above what is in use would flatten the picture, so it may lie out of sight.
    peak = max(sum(reading.memory_bytes.values()) for reading in readings) / 1e9
    top = 1.1 * max(peak, min(budget[-1], 2 * peak), 0.5)
    return styled(
        figure, 240, xaxis_title="Seconds from now", yaxis_title="Memory (GB)", yaxis_range=[0, top]
    )


def loaded(residents: Sequence[Resident]) -> Html:
    """The pool lists them in the order in which they would be evicted."""
    if not residents:
        return tag("p", "No worker is running.", class_="wb-quiet")
    rows = []
    for one in residents:
        state = "in use" if one.is_busy else f"{one.idle_s:,.0f} s"
        rows.append(row(one.title, len(one.models) or NOTHING, quantity(one.size_bytes, "B"), state))
    return table(["Next to go", "Models", "Memory", "Idle for"], rows)


def recent(events: Sequence[PoolEvent]) -> Html:
    newest_first = events[::-1][:_EVENTS_SHOWN]
    rows = [
        row(clock(one.at), chip(one.kind, _TONES[one.kind]), one.title, one.detail) for one in newest_first
    ]
    return table(["Time", "Event", "Worker", "Detail"], rows)

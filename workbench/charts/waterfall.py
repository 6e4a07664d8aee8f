"""Where a request's time went: a bar for each stage, on the request's own clock."""

from collections.abc import Iterator
from typing import NamedTuple

import plotly.graph_objects as go

from workbench.charts.palette import GREY, stage_colour, styled
from workbench.core.formatting import duration, stage_title
from workbench.core.trace import Trace

_SHORTEST_AXIS_S = 0.001


class _Bar(NamedTuple):
    stage: str
    title: str
    start: float
    end: float
    label: str
    faint: bool = False


def waterfall(trace: Trace, *, until_s: float | None = None) -> go.Figure:
    """Give two waterfalls the same `until_s` to put them on one scale."""
    bars = list(_bars(trace))
    axis_ms = 1020 * (until_s or trace.total_s or _SHORTEST_AXIS_S)
    figure = go.Figure(
        go.Bar(
            y=[bar.title for bar in bars],
            base=[bar.start * 1000 for bar in bars],
            x=[(bar.end - bar.start) * 1000 for bar in bars],
            orientation="h",
            marker={
                "color": [stage_colour(bar.stage) for bar in bars],
                "opacity": [0.4 if bar.faint else 1 for bar in bars],
                "line": {"color": [stage_colour(bar.stage) for bar in bars], "width": 1.5},
            },
            text=[bar.label for bar in bars],
            textposition="outside",
            constraintext="none",
            cliponaxis=False,
            hovertemplate="%{y}: %{text}<extra></extra>",
        )
    )
    if trace.ttft_s is not None:
        figure.add_scatter(
            x=[trace.ttft_s * 1000],
            y=["TTFT"],
            mode="markers+text",
            marker={"symbol": "diamond", "size": 11, "color": GREY},
            text=[f"at {duration(trace.ttft_s)}"],
            textposition="middle right",
            cliponaxis=False,
            hoverinfo="skip",
        )
    return styled(
        figure,
        height=90 + 21 * len(bars),
        margin={"l": 10, "r": 100, "t": 6, "b": 10},
        showlegend=False,
        xaxis={"title": "ms since arrival (measured)", "range": [0, axis_ms]},
        yaxis={"autorange": "reversed", "dtick": 1, "showgrid": False},
    )


def _bars(trace: Trace) -> Iterator[_Bar]:
    for name, ended in trace.stages.items():
        if ended.decision.skipped:
            continue
        title = stage_title(name)
        start = trace.began.get(name, ended.at)  # a call that the API refused ends without beginning
        own_s = ended.seconds
        if loading_s := trace.loading_s(name):
            yield _Bar(name, f"{title}: loading", start, start + loading_s, duration(loading_s), faint=True)
            start += loading_s
            own_s = max(0.0, own_s - loading_s)
        for phase, seconds in ended.decision.phases.items():
            yield _Bar(name, f"{title}: {phase}", start, start + seconds, duration(seconds))
            start += seconds
        if not ended.decision.phases:
            # A stage that screens a stream spends most of its span waiting for text.
            mostly_waiting = ended.at - start > 2 * own_s + 0.005
            label = f"busy {duration(own_s)}" if mostly_waiting else duration(own_s)
            yield _Bar(name, title, start, ended.at, label, faint=mostly_waiting)

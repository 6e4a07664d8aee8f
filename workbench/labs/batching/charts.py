"""Pictures of a race between batching policies, and of a batch beside live traffic."""

import math
from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from workbench.charts.markup import Html, row, table
from workbench.charts.palette import GREY, OUTCOME_COLOURS, PHASE_COLOURS, SERIES_COLOURS, styled
from workbench.core.formatting import NOTHING, dollars, duration
from workbench.core.metrics import percentile
from workbench.labs.batching import spare_capacity
from workbench.labs.batching.results import Lane, Race

_TIER_SYMBOLS = {"free": "circle", "pro": "square", "enterprise": "diamond"}
_MAP_COLUMNS = 32


def scoreboard(race: Race, slo_s: float | None = None) -> Html:
    slo_s = slo_s or race.knobs.slo_ttft_s
    headings = [
        "Policy",
        f"Goodput (TTFT ≤ {slo_s:g} s)",
        "Throughput",
        "TTFT p50 / p95",
        "TPOT p95",
        "ITL p50 / p99 / max",
        "Padding",
        "Pre-empted",
        "Dropped",
    ]
    rows = [
        row(
            lane.policy,
            f"{lane.goodput(slo_s):.1f} requests/s",
            f"{lane.tokens_per_s:,.0f} tokens/s",
            " / ".join(duration(lane.ttft_s(rank)) for rank in (50, 95)),
            duration(lane.tpot_s(95)),
            " / ".join(duration(lane.gap_s(rank)) for rank in (50, 99, 100)),
            f"{lane.padding_share:.0%}",
            lane.preemptions,
            lane.dropped,
        )
        for lane in race.lanes
    ]
    return table(headings, rows)


def timeline(race: Race) -> go.Figure:
    """For each policy, a row per request, and under them the batch size."""
    figure = make_subplots(
        rows=2,
        cols=len(race.lanes),
        shared_xaxes="all",
        shared_yaxes=True,
        row_heights=[0.76, 0.24],
        vertical_spacing=0.03,
        horizontal_spacing=0.025,
        column_titles=[lane.policy for lane in race.lanes],
    )
    in_legend: set[str] = set()
    for column, lane in enumerate(race.lanes, start=1):
        for trace in _request_rows(lane):
            figure.add_trace(trace.update(showlegend=trace.name not in in_legend), 1, column)
            in_legend.add(trace.name)
        for trace in _batch_size(lane):
            figure.add_trace(trace, 2, column)
    figure.update_yaxes(range=[race.planned + 0.8, 0.2], showgrid=False, row=1)
    figure.update_yaxes(title="Request", row=1, col=1)
    figure.update_yaxes(title="Batch size", rangemode="tozero", row=2, col=1)
    figure.update_xaxes(title="Seconds (measured)", title_standoff=4, row=2)
    figure.update_xaxes(range=[0, max(1, *(lane.now for lane in race.lanes))])
    margin = {"l": 10, "r": 10, "t": 56, "b": 10}
    return styled(figure, height=380, barmode="overlay", bargap=0.2, margin=margin, legend_y=1.07)


def _request_rows(lane: Lane) -> list[go.Bar | go.Scatter]:
    numbered = list(enumerate(lane.requests, start=1))
    traces: list[go.Bar | go.Scatter] = []
    for phase, colour in PHASE_COLOURS.items():
        if spans := [(n, log, span) for n, log in numbered for span in log.spans if span.phase == phase]:
            bars = go.Bar(
                name=phase,
                legendgroup=phase,
                orientation="h",
                y=[n for n, _, _ in spans],
                base=[span.start for _, _, span in spans],
                x=[span.end - span.start for _, _, span in spans],
                marker={"color": colour, "line_width": 0, "opacity": 0.55 if phase == "padding" else 1},
                hovertext=[
                    f"{phase} for {duration(span.end - span.start)}<br>"
                    f"{log.tier} tier, {log.prompt_tokens} tokens in, {log.answer_tokens} out"
                    for _, log, span in spans
                ],
                hoverinfo="text",
            )
            traces.append(bars)
    if dropped := [(n, log) for n, log in numbered if log.dropped]:
        crosses = go.Scatter(
            name="dropped",
            x=[log.spans[-1].end for _, log in dropped],
            y=[n for n, _ in dropped],
            mode="markers",
            marker={"symbol": "x", "color": PHASE_COLOURS["pre-empted"], "size": 6},
            hovertext=[log.dropped for _, log in dropped],
            hoverinfo="text",
        )
        traces.append(crosses)
    return traces


def _batch_size(lane: Lane) -> list[go.Scatter]:
    """Only the changes are drawn, and the line falls to zero while the engine is idle."""
    levels = {0.0: (0, 0)}
    for step in lane.steps:
        levels |= {step.start: (step.working, step.padding), step.end: (0, 0)}
    points: list[tuple[float, tuple[int, int]]] = []
    for time, counts in levels.items():
        if not points or counts != points[-1][1]:
            points.append((time, counts))
    return [
        go.Scatter(
            x=[time for time, _ in points],
            y=[counts[index] for _, counts in points],
            name=phase,
            stackgroup="slots",
            line={"shape": "hv", "width": 1 - index, "color": PHASE_COLOURS[phase]},
            showlegend=False,
        )
        for index, phase in enumerate(("decode", "padding"))
    ]


def trade_off(race: Race) -> go.Figure:
    """Throughput against the two latencies that a reader feels. Lower right is better."""
    figure = make_subplots(cols=2, horizontal_spacing=0.1)
    for lane, colour in zip(race.lanes, SERIES_COLOURS, strict=False):
        for column, measure, rank in ((1, lane.ttft_s, 95), (2, lane.gap_s, 99)):
            by_tier = {tier: seconds for tier in _TIER_SYMBOLS if (seconds := measure(rank, tier))}
            figure.add_scatter(
                x=[lane.tokens_per_s] * len(by_tier),
                y=[1000 * seconds for seconds in by_tier.values()],
                name=lane.policy,
                mode="markers",
                marker={
                    "color": colour,
                    "size": 11,
                    "opacity": 0.8,
                    "symbol": [_TIER_SYMBOLS[t] for t in by_tier],
                },
                text=list(by_tier),
                hovertemplate="%{text}: %{y:,.0f} ms",
                showlegend=False,
                row=1,
                col=column,
            )
        figure.add_scatter(
            x=[None], y=[None], name=lane.policy, mode="lines", line={"color": colour, "width": 6}
        )
    for tier, symbol in _TIER_SYMBOLS.items():
        marker = {"symbol": symbol, "color": GREY, "size": 10}
        figure.add_scatter(x=[None], y=[None], name=f"{tier} tier", mode="markers", marker=marker)
    figure.update_xaxes(
        title="Throughput (tokens/s)", range=[0, 1.1 * max(1, *(x.tokens_per_s for x in race.lanes))]
    )
    figure.update_yaxes(rangemode="tozero")
    return styled(
        figure, 300, yaxis_title="Time to first token, p95 (ms)", yaxis2_title="Inter-token latency, p99 (ms)"
    )


def stalls(race: Race) -> go.Figure:
    """The gaps between tokens, from the usual to the longest, beside the mean that would hide them."""
    figure = go.Figure()
    for lane, colour in zip(race.lanes, SERIES_COLOURS, strict=False):
        seconds = {
            "TPOT, p95": lane.tpot_s(95),
            "ITL, p50": lane.gap_s(50),
            "ITL, p99": lane.gap_s(99),
            "ITL, longest": lane.gap_s(100),
        }
        figure.add_bar(
            x=list(seconds),
            y=[1000 * (one or 0) for one in seconds.values()],
            text=[duration(one) for one in seconds.values()],
            name=lane.policy,
            marker_color=colour,
            textposition="outside",
            cliponaxis=False,
        )
    return styled(figure, 280, barmode="group", yaxis_title="Gap between tokens (ms, measured)")


def fullest_moment(race: Race) -> float:
    steps = [step for lane in race.lanes for step in lane.steps]
    fullest = max(steps, key=lambda step: (step.holders >= 0).sum(), default=None)
    return (fullest.start + fullest.end) / 2 if fullest else 0.0


def block_map(race: Race, at_s: float) -> go.Figure:
    """Each policy's KV memory at a moment: one cell per block, coloured by the request that holds it."""
    maps = [_holders_at(lane, at_s) for lane in race.lanes]
    titles = [
        f"{lane.policy}: {(held >= 0).sum()} of {len(held)} blocks"
        for lane, held in zip(race.lanes, maps, strict=True)
    ]
    figure = make_subplots(cols=len(maps), subplot_titles=titles, horizontal_spacing=0.03)
    colours = ["rgba(138, 143, 152, 0.2)", *SERIES_COLOURS, "#1F7FC4", "#CC79A7", "#999933"]
    for column, holders in enumerate(maps, start=1):
        cells = np.full(math.ceil(len(holders) / _MAP_COLUMNS) * _MAP_COLUMNS, np.nan)
        cells[: len(holders)] = holders
        grid = cells.reshape(-1, _MAP_COLUMNS)
        heatmap = go.Heatmap(
            z=np.where(grid < 0, 0, grid % (len(colours) - 1) + 1),
            text=[[f"request {held + 1:.0f}" if held >= 0 else "free" for held in line] for line in grid],
            hoverinfo="text",
            hoverongaps=False,
            colorscale=[[index / (len(colours) - 1), colour] for index, colour in enumerate(colours)],
            zmin=0,
            zmax=len(colours) - 1,
            xgap=1,
            ygap=1,
            showscale=False,
        )
        figure.add_trace(heatmap, 1, column)
    figure.update_xaxes(visible=False).update_yaxes(visible=False, autorange="reversed")
    return styled(figure, height=min(420, 50 + 15 * len(grid)))


def _holders_at(lane: Lane, at_s: float) -> np.ndarray:
    idle = np.full(lane.block_count, -1)
    return next((step.holders for step in lane.steps if step.start <= at_s < step.end), idle)


def ttft_spread(lanes: Sequence[spare_capacity.Lane]) -> go.Figure:
    figure = go.Figure()
    for lane, colour in zip(lanes, (GREY, SERIES_COLOURS[1], OUTCOME_COLOURS["failed"]), strict=False):
        figure.add_box(
            x=lane.first_tokens_s, name=lane.name, marker_color=colour, boxpoints="all", pointpos=0
        )
    xaxis = {"title": "A live request's time to first token, in seconds (measured)", "rangemode": "tozero"}
    return styled(figure, 280, showlegend=False, xaxis=xaxis, yaxis_autorange="reversed")


def lanes_table(lanes: Sequence[spare_capacity.Lane]) -> Html:
    rows = [
        row(
            lane.name.capitalize(),
            duration(percentile(list(lane.first_tokens_s), 50)),
            duration(lane.p95_s),
            f"{60 * lane.lines / lane.seconds:.0f}" if lane.lines else NOTHING,
            dollars(1000 * lane.dollars / lane.lines) if lane.lines else NOTHING,
        )
        for lane in lanes
    ]
    return table(
        ["", "Live TTFT, p50", "p95", "Batch requests per minute", "Price per 1,000 (assumed)"], rows
    )

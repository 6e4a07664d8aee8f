"""Pictures of simulated runs, and of a prediction beside the real engine."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from workbench.charts.markup import Html, row, table, tag
from workbench.charts.palette import GREY, stage_colour, styled
from workbench.core.formatting import NOTHING, counted, dollars, duration, percent
from workbench.core.metrics import percentile
from workbench.labs.cluster.check import THROUGHPUT, Check
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.results import Moment, ReplicaView, Run
from workbench.sim.cluster.workloads import TIERS

_LINES = ({"color": stage_colour("route"), "width": 2.5}, {"color": stage_colour("generate"), "width": 2})
_COLUMNS = 4
_SPANS = 30
_MOST_TILES = 64
_PANELS = (
    "Goodput (requests/s)",
    "Waiting (requests)",
    "TTFT, p95 (s)",
    "ITL, longest (s)",
    "Degraded (requests/s)",
    "Replicas ready",
    "Utilisation",
    "Cost so far",
)


def scoreboard(runs: Sequence[Run], names: Sequence[str]) -> Html:
    first = slo(runs[0].knobs)
    rows = []
    for name, run in zip(names, runs, strict=True):
        own = slo(run.knobs)
        rows.append(
            row(
                name,
                tag("span", tag("b", percent(run.attainment())), f" of {own}" if own != first else None),
                percent(run.degraded_share),
                " / ".join(percent(run.attainment(tier)) for tier in TIERS),
                f"{run.figures['goodput_per_s']:,.1f}/s",
                durations(run.ttft_s(50), run.ttft_s(99)),
                durations(run.itl.p50_s, run.itl.p99_s, run.itl.max_s),
                percent(run.figures["utilisation"]),
                dollars(run.dollars),
            )
        )
    service = [f"Met the SLO: {first}", "Degraded", "Free / pro / enterprise", "Goodput"]
    latency = ["TTFT p50 / p99", "ITL p50 / p99 / max"]
    return table(["Design", *service, *latency, "Utilisation", "Cost"], rows)


def durations(*seconds: float | None) -> Html:
    return tag("span", " / ".join(map(duration, seconds)), style="white-space: nowrap")


def slo(knobs: ClusterKnobs) -> str:
    return f"TTFT ≤ {knobs.slo_ttft_s:g} s and TPOT ≤ {knobs.slo_tpot_ms:g} ms"


def outcomes(run: Run) -> str:
    figures = run.figures
    counts = [f"{count:,} {outcome}" for outcome, count in figures["outcomes"].items()]
    retries = figures["attempts"] - figures["requests"]
    if retries:
        counts.append(f"{retries:,} {'retry' if retries == 1 else 'retries'}")
    if run.knobs.batch_jobs:
        counts.append(counted(figures["batch_jobs_done"], "batch job"))
    if figures["prefix_reuse"]:
        counts.append(f"{figures['prefix_reuse']:.0%} of prompts reused")
    if by_small_model := sum(visit.by_small_model for visit in run.visits):
        counts.append(f"with {by_small_model:,} of the answers from {run.knobs.small_model}")
    return ", ".join(counts)


def timeline(runs: Sequence[Run], names: Sequence[str], at: float | None = None) -> go.Figure:
    figure = make_subplots(
        2,
        _COLUMNS,
        shared_xaxes="all",
        subplot_titles=_PANELS,
        vertical_spacing=0.14,
        horizontal_spacing=0.05,
    )
    edges = np.linspace(0, runs[0].traffic_s, _SPANS + 1)
    offered = _rate([visit.request.at for visit in runs[0].visits], edges)
    figure.add_scatter(
        x=_middles(edges),
        y=offered,
        name="requests arriving",
        mode="lines",
        fill="tozeroy",
        line={"color": GREY, "width": 0},
    )
    for name, run, line in zip(names, runs, _LINES, strict=False):
        for panel, (x, y) in enumerate(_series(run, edges)):
            trace = go.Scatter(
                x=x, y=y, name=name, legendgroup=name, showlegend=not panel, mode="lines", line=line
            )
            figure.add_trace(trace, 1 + panel // _COLUMNS, 1 + panel % _COLUMNS)
    marks = [] if at is None else [_mark(at, panel) for panel in range(1, len(_PANELS) + 1)]
    figure.update_annotations(font_size=13).update_yaxes(rangemode="tozero")
    figure.update_xaxes(title="Seconds (simulated)", title_standoff=4, row=2)
    margin = {"l": 10, "r": 10, "t": 46, "b": 10}
    figure.update_yaxes(rangemode="nonnegative", row=2, col=1)  # or a line of zeros would float mid-way
    return styled(
        figure,
        340,
        shapes=marks,
        margin=margin,
        legend_y=1.07,
        yaxis7_tickformat=".0%",
        yaxis8_tickprefix="$",
    )


def _mark(at: float, panel: int) -> dict[str, Any]:
    axis = "" if panel == 1 else panel
    line = {"color": GREY, "dash": "dot", "width": 1}
    return {
        "type": "line",
        "x0": at,
        "x1": at,
        "y0": 0,
        "y1": 1,
        "xref": f"x{axis}",
        "yref": f"y{axis} domain",
        "line": line,
    }


def _series(run: Run, edges: np.ndarray) -> list[tuple[Any, Any]]:
    """In the order of the panels. Requests count at the time when they arrived."""
    waits: list[list[float]] = [[] for _ in range(_SPANS)]
    for visit in run.served:
        waits[min(_SPANS - 1, int(visit.request.at / edges[1]))].append(visit.ttft_s)
    moments = run.moments
    middles = _middles(edges)
    times = [moment.at for moment in moments]
    # A moment holds totals so far, so each span's part is a difference.
    useful = np.diff(np.interp(edges, times, [moment.useful_s for moment in moments]))
    paid = np.diff(np.interp(edges, times, [moment.paid_s for moment in moments]))
    longest_gaps_s = np.zeros(_SPANS)
    for moment in moments:
        span = min(_SPANS - 1, int(moment.at / edges[1]))
        longest_gaps_s[span] = max(longest_gaps_s[span], moment.longest_gap_s)
    return [
        (middles, _rate([visit.request.at for visit in run.good], edges)),
        (times, [moment.waiting for moment in moments]),
        (middles, [percentile(span, 95) for span in waits]),
        (middles, longest_gaps_s),
        (middles, _rate([visit.request.at for visit in run.visits if visit.is_degraded], edges)),
        (times, [moment.ready for moment in moments]),
        (middles, np.minimum(1, useful / paid)),
        (times, [moment.dollars for moment in moments]),
    ]


def _rate(times: Sequence[float], edges: np.ndarray) -> Any:
    return np.histogram(times, edges)[0] / edges[1]


def _middles(edges: np.ndarray) -> Any:
    return edges[:-1] + edges[1] / 2


def fleet(run: Run, moment: Moment) -> Html:
    tiles = [_tile(view, run) for view in moment.replicas[:_MOST_TILES]]
    more = len(moment.replicas) - len(tiles)
    return tag("div", *tiles, f"and {more:,} more" if more else None, class_="wb-fleet")


def _tile(view: ReplicaView, run: Run) -> Html:
    tone = {"crashed": "alarm", "hung": "alarm", "taken out": "alarm", "ready": ""}.get(view.state, "resting")
    words = [view.state]
    if run.knobs.regions > 1:
        words.append(f"region {view.region + 1}")
    if view.pool != "large":
        words.append(view.pool)
    return tag(
        "div",
        tag("div", ", ".join(words)),
        tag("progress", value=str(view.running), max=str(run.knobs.max_batch_size)),
        tag(
            "div",
            f"{view.running} running, {view.waiting:,} waiting",
            tag("div", f"KV {view.kv_share:.0%} full"),
            class_="wb-quiet",
        ),
        class_=f"wb-tile {tone}",
    )


def check_table(check: Check) -> Html:
    def shown(name: str, value: float | None) -> str:
        return f"{value:,.1f} tokens/s" if name == THROUGHPUT and value else duration(value)

    columns = check.figures
    errors = check.errors
    rows = [
        row("Simulated", *(shown(name, simulated) for name, (simulated, _) in columns.items())),
        row("Measured", *(shown(name, measured) for name, (_, measured) in columns.items())),
        row("Error", *(f"{errors[name]:+.0%}" if name in errors else NOTHING for name in columns)),
    ]
    return table(["", *columns], rows)


def overlay(check: Check) -> go.Figure:
    figure = make_subplots(
        1, 2, shared_xaxes="all", subplot_titles=("Time to first token (s)", "Total time (s)")
    )
    visits = check.predicted.served
    real = check.answered
    for column, predicted in ((1, [v.ttft_s for v in visits]), (2, [v.total_s for v in visits])):
        simulated = go.Scatter(
            x=[v.request.at for v in visits], y=predicted, name="simulated", mode="lines+markers"
        )
        simulated.update(
            line={"color": stage_colour("route"), "width": 1}, marker={"symbol": "circle-open", "size": 10}
        )
        measured = go.Scatter(
            x=[r[0] for r in real], y=[r[column] - r[0] for r in real], name="measured", mode="markers"
        )
        for trace in (simulated, measured.update(marker={"color": stage_colour("generate"), "size": 6})):
            figure.add_trace(trace.update(showlegend=column == 1), 1, column)
    figure.update_annotations(font_size=13).update_xaxes(title="Arrived at (s)").update_yaxes(
        rangemode="tozero"
    )
    return styled(figure, 330, margin={"l": 10, "r": 10, "t": 46, "b": 10}, legend_y=1.07)

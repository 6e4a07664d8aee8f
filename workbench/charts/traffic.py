"""A burst over time: how long each request waited, the batches that formed, and the money spent."""

import math
from itertools import accumulate
from statistics import fmean

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from workbench.charts.palette import GREY, stage_colour, styled
from workbench.core.metrics import Sample, TrafficReport

_MARGIN_DECADES = 0.08  # so that a mark at the edge is drawn whole

# An outcome takes the colour of the stage that usually decides it, and a shape of its own.
_MARKS = {
    "generated": ("generate", "circle"),
    "exact_hit": ("cache", "square"),
    "semantic_hit": ("cache", "diamond-open"),
    "degraded": ("route", "circle-dot"),
    "blocked": ("screen_input", "x"),
    "rejected": ("route", "triangle-up"),
    "failed": ("", "cross"),
    "cancelled": ("", "circle-open"),
}


def traffic(report: TrafficReport, start: str = "the start") -> go.Figure:
    figure = make_subplots(
        rows=2,
        cols=2,
        specs=[[{"rowspan": 2}, {}], [None, {}]],
        column_widths=[0.6, 0.4],
        vertical_spacing=0.1,
        horizontal_spacing=0.11,
    )
    _draw_waits(figure, report)
    for model, symbol in (("small", "circle"), ("large", "star")):
        rode = [s for s in report.samples if s.reply.model == model and s.reply.trace.batch_sizes]
        figure.add_scatter(
            x=[sample.sent_at for sample in rode],
            y=[fmean(sample.reply.trace.batch_sizes) for sample in rode],
            mode="markers",
            name=f"{model} model",
            marker={"color": stage_colour("generate"), "symbol": symbol, "size": 8},
            showlegend=model == "large",
            row=1,
            col=2,
        )
    figure.add_scatter(
        x=[sample.sent_at for sample in report.samples],
        y=list(accumulate(float(reply.cost) * 100 for reply in report.replies)),
        mode="lines",
        name="spend",
        line={"color": stage_colour("settle"), "shape": "hv"},
        showlegend=False,
        row=2,
        col=2,
    )
    for at, names in report.knob_changes:
        figure.add_vline(at, line={"dash": "dash", "color": GREY}, annotation_text=names, row=1, col=1)

    seconds = f"Sent at (seconds after {start})"
    figure.update_xaxes(rangemode="tozero")
    return styled(
        figure,
        height=370,
        xaxis_title=seconds,
        xaxis3_title=seconds,
        yaxis={"title": "ms to first token or refusal (log scale)", "type": "log", **_whole_decades(report)},
        yaxis2={"title": "Mean batch size", "rangemode": "tozero"},
        yaxis3={"title": "Spend (US cents)", "rangemode": "tozero"},
    )


def _wait_ms(sample: Sample) -> float:
    return 1000 * (sample.reply.trace.ttft_s or sample.reply.trace.total_s)


def _whole_decades(report: TrafficReport) -> dict[str, object]:
    """Only powers of ten are labelled, so waits that lie between two of them would have no scale at all."""
    powers = [math.log10(_wait_ms(sample)) for sample in report.samples if _wait_ms(sample) > 0] or [0]
    lowest = math.floor(min(powers))
    highest = math.floor(max(powers)) + 1
    return {"dtick": 1, "range": [lowest - _MARGIN_DECADES, highest + _MARGIN_DECADES]}


def _draw_waits(figure: go.Figure, report: TrafficReport) -> None:
    for outcome, (stage, symbol) in _MARKS.items():
        samples = [sample for sample in report.samples if sample.reply.outcome == outcome]
        figure.add_scatter(
            x=[sample.sent_at for sample in samples],
            y=[_wait_ms(sample) for sample in samples],
            mode="markers",
            name=outcome.replace("_", " "),
            marker={"color": stage_colour(stage), "symbol": symbol, "size": 9},
            hovertemplate="%{y:,.0f} ms",
        )
    for percentile, dash in ((50, "solid"), (95, "dot")):
        if seconds := report.ttft_s(percentile):
            figure.add_scatter(
                x=[0, max(sample.sent_at for sample in report.samples)],
                y=[seconds * 1000] * 2,
                mode="lines",
                name=f"p{percentile}",
                line={"color": GREY, "dash": dash, "width": 1.5},
            )

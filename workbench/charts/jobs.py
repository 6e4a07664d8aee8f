"""Pictures of background jobs: a fine-tune's loss, and a batch beside live traffic."""

from collections.abc import Sequence

import plotly.graph_objects as go

from workbench.charts.markup import Html, row, table
from workbench.charts.palette import GREY, OUTCOME_COLOURS, SERIES_COLOURS, styled
from workbench.formatting import NOTHING, dollars, duration
from workbench.metrics import percentile
from workbench.study.spare_capacity import Lane
from workbench.tuning.service import Step


def loss(steps: Sequence[Step], total: int | None = None) -> go.Figure:
    figure, saved = go.Figure(), [step for step in steps if step.saved]
    figure.add_scatter(
        x=[step.number for step in steps],
        y=[step.loss for step in steps],
        name="training loss",
        line_color=SERIES_COLOURS[0],
        mode="lines+markers",
        marker_size=4,
    )
    marker = {"color": SERIES_COLOURS[2], "size": 11, "symbol": "diamond"}
    figure.add_scatter(
        x=[s.number for s in saved],
        y=[s.loss for s in saved],
        name="checkpoint",
        mode="markers",
        marker=marker,
    )
    xaxis = {"title": "Step", "range": [0, (total or len(steps)) + 0.5]}
    return styled(
        figure, 190, showlegend=True, xaxis=xaxis, yaxis={"title": "Nats a token", "rangemode": "tozero"}
    )


def first_tokens(lanes: Sequence[Lane]) -> go.Figure:
    figure = go.Figure()
    for lane, colour in zip(lanes, (GREY, SERIES_COLOURS[1], OUTCOME_COLOURS["failed"]), strict=False):
        figure.add_box(
            x=lane.first_tokens_s, name=lane.name, marker_color=colour, boxpoints="all", pointpos=0
        )
    xaxis = {"title": "A live request's time to first token, in seconds (measured)", "rangemode": "tozero"}
    return styled(figure, 280, showlegend=False, xaxis=xaxis, yaxis_autorange="reversed")


def lanes_table(lanes: Sequence[Lane]) -> Html:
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
        ["", "Live first token, p50", "p95", "Batch lines a minute", "A thousand lines (assumed)"], rows
    )

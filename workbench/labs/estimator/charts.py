"""Pictures for the Estimator page."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from workbench.charts.markup import Html, row, table, tag
from workbench.charts.palette import GREY, SERIES_COLOURS, stage_colour, styled
from workbench.core.formatting import quantity
from workbench.sim.estimator.published import Published
from workbench.sim.estimator.sensitivity import Swing
from workbench.sim.estimator.sheet import Sheet


def working(sheet: Sheet) -> Html:
    rows = [row(line.title, line.formula, quantity(line.value, line.unit)) for line in sheet.lines.values()]
    return tag("div", table(["What", "Working", "Estimate"], rows), class_="wb-sheet")


def own_and_api(by_users: Mapping[int, Sheet], users: int) -> go.Figure:
    figure = go.Figure()
    for name, line, colour in (
        ("your own GPUs", "self_hosted_dollars_per_day", stage_colour("generate")),
        ("the API", "api_dollars_per_day", stage_colour("route")),
    ):
        figure.add_scatter(
            x=list(by_users),
            y=[sheet[line] for sheet in by_users.values()],
            name=name,
            mode="lines+markers",
            line={"color": colour, "width": 3},
            marker={"size": [12 if count == users else 0 for count in by_users], "opacity": 1},
            hovertemplate="$%{y:,.0f} per day for %{x:,} users",
        )
    return styled(
        figure,
        320,
        xaxis={"title": "Daily users (log scale). The dots are yours.", "type": "log", "dtick": 1},
        yaxis={"title": "Cost per day (log scale, estimated)", "type": "log", "dtick": 1, "tickprefix": "$"},
    )


def step_parts(seconds: Mapping[str, float]) -> go.Figure:
    bars = go.Bar(
        x=[name.replace(" the ", "<br>the ") for name in seconds],
        y=[1000 * one for one in seconds.values()],
        text=[quantity(one, "s") for one in seconds.values()],
        textposition="outside",
        cliponaxis=False,
        marker_color=SERIES_COLOURS[: len(seconds)],
        hoverinfo="skip",
    )
    return styled(go.Figure(bars), 320, yaxis_title="Time in one decode step (ms, estimated)")


def tornado(swings: Sequence[Swing], base: float, title: str) -> go.Figure:
    figure = go.Figure()
    names = [_with_notes(swing) for swing in swings]
    for name, colour in (("halved", stage_colour("generate")), ("doubled", stage_colour("route"))):
        values = [getattr(swing, name).value for swing in swings]
        figure.add_bar(
            y=names,
            x=[None if value is None else value - base for value in values],
            base=base,
            orientation="h",
            name=name,
            marker_color=colour,
            hovertext=["" if value is None else quantity(value, "$") for value in values],
            hoverinfo="text",
        )
    figure.add_vline(base, line={"color": GREY})
    xaxis = {"title": f"{title} (estimated)", "tickprefix": "$", "showgrid": True}
    yaxis = {"autorange": "reversed", "dtick": 1}
    return styled(figure, height=380, barmode="group", xaxis=xaxis, yaxis=yaxis)


def _with_notes(swing: Swing) -> str:
    """An assumption's name, and under it what kept it from simply halving or doubling."""
    if swing.halved.note == swing.doubled.note:
        notes = swing.halved.note
    else:
        outcomes = {"halved": swing.halved, "doubled": swing.doubled}
        notes = "; ".join(f"{name}: {outcome.note}" for name, outcome in outcomes.items() if outcome.note)
    return f"{swing.assumption}<br><i>{notes}</i>" if notes else swing.assumption


def batch_trade_off(sheets: Sequence[Sheet], chosen: Sheet) -> go.Figure:
    figure = go.Figure()
    for name, shown, mode, size in (
        ("other batches", sheets, "lines+markers+text", 6),
        ("yours", [chosen], "markers", 14),
    ):
        figure.add_scatter(
            x=[1 / sheet["decode_step_s"] for sheet in shown],
            y=[sheet["output_tokens_per_s"] for sheet in shown],
            text=[f"{sheet['batch']:,}" for sheet in shown],
            textposition="top right",
            cliponaxis=False,
            mode=mode,
            name=name,
            marker={"size": size, "color": stage_colour("route" if name == "yours" else "generate")},
        )
    xaxis = {"title": "Speed for one user (tokens/s)", "rangemode": "tozero"}
    return styled(
        figure, 320, xaxis=xaxis, yaxis={"title": "All users together (tokens/s)", "rangemode": "tozero"}
    )


def training_memory(by_stage: Sequence[Sheet], gpu_bytes: float) -> go.Figure:
    figure = go.Figure()
    stages = [f"ZeRO {stage}" for stage in range(len(by_stage))]
    for part, colour in zip(
        ("weights", "gradients", "optimiser", "activations"), SERIES_COLOURS, strict=False
    ):
        figure.add_bar(
            x=stages, y=[sheet[f"{part}_bytes"] / 1e9 for sheet in by_stage], name=part, marker_color=colour
        )
    one_gpu = f"one GPU: {gpu_bytes / 2**30:.0f} GiB, or {quantity(gpu_bytes, 'B')}"
    figure.add_hline(gpu_bytes / 1e9, line={"color": GREY, "dash": "dash"}, annotation_text=one_gpu)
    return styled(
        figure, height=320, barmode="stack", yaxis_title="GB on each GPU", legend_traceorder="normal"
    )


def index_memory(by_kind: Mapping[str, Sheet]) -> go.Figure:
    sizes = [sheet["index_bytes"] for sheet in by_kind.values()]
    bars = go.Bar(
        x=list(by_kind),
        y=[size / 1e9 for size in sizes],
        text=[quantity(size, "B") for size in sizes],
        textposition="outside",
        cliponaxis=False,
        marker_color=stage_colour("generate"),
        hoverinfo="skip",
    )
    return styled(go.Figure(bars), 320, yaxis_title="Memory (GB, estimated)")


def index_sizes(by_kind: Mapping[str, Sheet]) -> go.Figure:
    figure = go.Figure()
    for part, colour in zip(("shards", "replicas", "machines"), SERIES_COLOURS, strict=False):
        values = [sheet[part] for sheet in by_kind.values()]
        figure.add_bar(
            x=list(by_kind), y=values, text=[quantity(v) for v in values], textposition="outside", name=part,
            marker_color=colour, cliponaxis=False,
        )  # fmt: skip
    return styled(figure, height=320, yaxis={"title": "Count (log scale)", "type": "log", "dtick": 1})


def image_savings(gpus: Mapping[str, float]) -> go.Figure:
    figure = go.Figure()
    values = list(gpus.values())
    figure.add_bar(
        y=list(gpus), x=values, text=[f"{value:,.0f}" for value in values], orientation="h",
        marker_color=[GREY, *[SERIES_COLOURS[0]] * len(values)],
    )  # fmt: skip
    return styled(figure, height=300, xaxis_title="GPUs", yaxis_autorange="reversed")


def against_published(rows: Sequence[Published]) -> go.Figure:
    figure = go.Figure()
    shown = ("model", "gpu", "gpus", "precision", "batch", "input", "output")
    figure.add_hrect(-0.4, 0.4, fillcolor=GREY, opacity=0.1, line_width=0)
    figure.add_hrect(-0.25, 0.25, fillcolor=GREY, opacity=0.12, line_width=0)
    for name, stage, symbol in (
        ("one GPU", "generate", "circle"),
        ("several GPUs", "route", "diamond"),
        ("experts or fp4", "settle", "square"),
    ):
        group = [one for one in rows if one.kind == name]
        figure.add_scatter(
            x=[one.measured for one in group],
            y=[one.error for one in group],
            mode="markers",
            name=name,
            marker={"color": stage_colour(stage), "symbol": symbol, "size": 8},
            hovertext=[f"{one.knobs.describe(shown)}<br>{one.source}" for one in group],
        )
    xaxis = {"title": "Published output tokens/s (log scale)", "type": "log", "dtick": 1}
    return styled(
        figure, height=380, xaxis=xaxis, yaxis={"title": "The estimate's error", "tickformat": "+.0%"}
    )

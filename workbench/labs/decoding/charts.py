"""Pictures of what one request costs, and of the shortcuts."""

from collections.abc import Sequence

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from workbench.charts.markup import Html, row, table, tag
from workbench.charts.palette import GREY, PHASE_COLOURS, SERIES_COLOURS, styled
from workbench.core.formatting import duration, quantity
from workbench.engine.messages import Piece
from workbench.labs.decoding.results import PrecisionRun, PrefixRun, Roofline, SpeculationRun

METHOD_TITLES = {"lookup": "prompt lookup", "draft": "draft model"}


def roofline(result: Roofline, basis: str = "measured") -> go.Figure:
    intensities = [step.operations / step.bytes for step in result.steps]
    left = min([1.0, *intensities]) / 2
    right = 2 * max([4 * result.ridge, *intensities])
    peak = result.operations_per_s / 1e9
    figure = go.Figure(
        go.Scatter(
            x=[left, result.ridge, right],
            y=[left * result.bytes_per_s / 1e9, peak, peak],
            mode="lines",
            name=f"roof: {result.bytes_per_s / 1e9:,.0f} GB/s, {quantity(peak / 1000)} teraflops",
            line={"color": GREY, "width": 3},
        )
    )
    for phase, meaning, symbol, side in (
        ("decode", "requests in the batch", "circle", "bottom right"),
        ("prefill", "tokens in the prompt", "square", "top center"),
    ):
        steps = [step for step in result.steps if step.phase == phase]
        figure.add_scatter(
            x=[step.operations / step.bytes for step in steps],
            y=[step.operations / step.seconds / 1e9 for step in steps],
            mode="markers+text",
            name=f"{phase}, by {meaning}",
            text=[step.tokens for step in steps],
            textposition=side,
            marker={"color": PHASE_COLOURS[phase], "size": 11, "symbol": symbol},
            hovertext=[f"{duration(s.seconds)} a step, {s.tokens / s.seconds:,.0f} tokens/s" for s in steps],
            hoverinfo="text",
        )
    for text, x, y in (("memory-bound", 0.02, 0.9), ("compute-bound", 0.98, 0.1)):
        figure.add_annotation(text=text, x=x, y=y, xref="paper", yref="paper", showarrow=False)
    return styled(
        figure,
        height=360,
        xaxis={"title": "Operations for each byte read (log scale)", "type": "log", "dtick": 1},
        yaxis={
            "title": f"Billion operations/s ({basis})",
            "type": "log",
            "dtick": "D2",
        },
    )


def prefix_reuse(runs: Sequence[PrefixRun]) -> go.Figure:
    names = [f"{run.prefix_tokens:,}-token prefix<br>{run.cached_tokens:,} tokens reused" for run in runs]
    figure = go.Figure()
    figure.add_bar(
        x=names,
        y=[run.cold_s * 1000 for run in runs],
        name="reuse off",
        text=[duration(run.cold_s) for run in runs],
        marker_color=PHASE_COLOURS["prefill"],
    )
    figure.add_bar(
        x=names,
        y=[run.reused_s * 1000 for run in runs],
        name="reuse on",
        text=[f"{duration(run.reused_s)} ({-run.saving:+.0%})" for run in runs],
        marker_color=SERIES_COLOURS[1],
    )
    figure.update_traces(textposition="outside", cliponaxis=False, hoverinfo="skip")
    return styled(figure, height=380, yaxis_title="Time to first token (ms, measured)")


def speed_ups(runs: Sequence[SpeculationRun]) -> go.Figure:
    figure = go.Figure()
    figure.add_hrect(y0=0, y1=1, fillcolor=PHASE_COLOURS["pre-empted"], opacity=0.1, line_width=0)
    figure.add_annotation(text="slower than no speculation", x=0.01, y=0.15, xref="paper", showarrow=False)
    for (method, title), colour, symbol in zip(
        METHOD_TITLES.items(), SERIES_COLOURS, ("circle", "square"), strict=False
    ):
        own = [run for run in runs if run.method == method]
        drafts = [run.draft_tokens for run in own]
        marker = {"color": colour, "symbol": symbol, "size": 9}
        figure.add_scatter(
            x=drafts, y=[r.speed_up for r in own], name=title, marker=marker, mode="lines+markers"
        )
        line = {"color": colour, "dash": "dot"}
        figure.add_scatter(x=drafts, y=[r.predicted for r in own], name="formula", line=line, mode="lines")
    return styled(
        figure,
        height=300,
        xaxis={"title": "Draft tokens a step", "tickvals": [1, 2, 4, 8]},
        yaxis={"title": "Speed-up (times)", "rangemode": "tozero"},
    )


def speculation_table(runs: Sequence[SpeculationRun]) -> Html:
    rows = [
        row(
            f"{run.method}, {run.draft_tokens}",
            *(f"{share:.0%}" for share in (run.drafting_share, run.acceptance, run.draft_cost)),
            f"{run.predicted:.2f}×",
            f"{run.speed_up:.2f}×",
            marked=run.speed_up < 1,
        )
        for run in sorted(runs, key=lambda run: run.method)
    ]
    return table(["Method, k", "Drafting, f", "Accepted, α", "Cost, c", "Formula", "Measured"], rows)


def _fate(piece: Piece) -> str:
    if piece.draft is None:
        return "plain"
    return "kept" if piece.draft == piece.token else "corrected"


def drafted_tokens(run: SpeculationRun) -> Html:
    """The answer token by token, marked by what became of the draft for each place."""
    tokens = [tag("span", piece.text.replace("\n", "↵"), class_=_fate(piece)) for piece in run.pieces]
    key = {"kept": "draft accepted", "corrected": "draft rejected, and corrected", "plain": "no draft"}
    legend = [part for kind, text in key.items() for part in (tag("span", text, class_=kind), "  ")]
    return tag(
        "div",
        tag("div", *tokens, class_="wb-tokens"),
        tag(
            "div", *legend, f"{len(run.pieces)} tokens in {run.steps + 1} steps", class_="wb-tokens wb-quiet"
        ),
    )


def precision(runs: Sequence[PrecisionRun]) -> go.Figure:
    rise = "Rise in perplexity (%)"
    panels = {
        "Weights (MB)": [run.weight_bytes / 1e6 for run in runs],
        "Decode (tokens/s)": [run.decode_tokens_per_s for run in runs],
        "Prefill (tokens/s)": [run.prefill_tokens_per_s for run in runs],
        rise: [100 * (run.perplexity / runs[0].perplexity - 1) for run in runs],
    }
    figure = make_subplots(cols=len(panels), subplot_titles=list(panels), horizontal_spacing=0.05)
    for column, (title, values) in enumerate(panels.items(), start=1):
        bars = go.Bar(
            x=[run.precision for run in runs],
            y=[max(0, value) for value in values],
            text=[f"{value:+z.1f}" if title == rise else f"{value:,.0f}" for value in values],
            textposition="outside",
            cliponaxis=False,
            marker_color=SERIES_COLOURS[: len(runs)],
            hoverinfo="skip",
        )
        figure.add_trace(bars, 1, column)
        figure.update_yaxes(range=[0, 1.2 * max(2, *values)], visible=False, col=column)
    return styled(figure, height=250, showlegend=False)


def precision_table(runs: Sequence[PrecisionRun]) -> Html:
    rows = [row(run.precision, f"{run.perplexity:.2f}", run.sample + "…") for run in runs]
    return table(["Weights", "Perplexity", "Why is the sky blue?"], rows)

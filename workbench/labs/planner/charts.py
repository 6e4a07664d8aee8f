"""Pictures for the Planner page."""

from collections.abc import Sequence
from html import escape

import plotly.graph_objects as go

from workbench.charts.markup import Html, row, table
from workbench.charts.palette import GREY, PHASE_COLOURS, SERIES_COLOURS, styled
from workbench.core.formatting import dollars, duration, percent, quantity
from workbench.sim.estimator.deepseek import INPUT_TOKENS, OUTPUT_TOKENS, THEIRS, Day
from workbench.sim.measured import MY_SERVER
from workbench.sim.planner.confirmation import Confirmation
from workbench.sim.planner.plans import Plan
from workbench.sim.planner.search import Search, frontier_of

_WIDEST_RANGE = 30  # of the costs drawn. The last bit of speed can cost a thousand times as much.
_SHOWN = 5


def frontier(search: Search) -> go.Figure:
    """For each kind of GPU, the least cost at each speed."""
    figure = go.Figure()
    faster = search.twice_as_fast.plans if search.plans else []
    samples = search.samples + faster  # so that the lines pass through both plans that the page quotes
    cheapest = min(plan.dollars_per_million for plan in samples)
    quoted = search.plans[:1] + faster[:1]
    ceiling = max([_WIDEST_RANGE * cheapest, *(2 * plan.dollars_per_million for plan in quoted)])
    for at, gpu in enumerate(dict.fromkeys(plan.gpu for plan in samples)):
        plans = frontier_of(p for p in samples if p.gpu == gpu and p.dollars_per_million <= ceiling)
        colour = SERIES_COLOURS[at % len(SERIES_COLOURS)]
        line = {"color": GREY, "dash": "dot", "width": 3} if gpu == MY_SERVER else {"color": colour}
        figure.add_trace(_points(plans, gpu).update(mode="lines+markers", line=line, marker_size=4))
    if faster:
        ring = {"symbol": "circle-open", "size": 14, "color": "#1F7FC4", "line_width": 2}
        figure.add_trace(_points(faster[:1], "twice the speed").update(mode="markers", marker=ring))
    if search.plans:
        star = {"symbol": "star", "size": 18, "color": "#1F7FC4"}
        figure.add_trace(_points(search.plans[:1], "the choice").update(mode="markers", marker=star))
    figure.add_vline(1000 / search.knobs.slo_tpot_ms, line={"color": GREY, "dash": "dash"})
    return styled(
        figure,
        360,
        xaxis={
            "title": "Speed for one user (tokens/s). The dashed line is your target.",
            "rangemode": "tozero",
        },
        yaxis={"title": "$ per million output tokens (log scale)", "type": "log", "dtick": "D2"},
    )


def _points(plans: Sequence[Plan], name: str) -> go.Scatter:
    return go.Scatter(
        x=[1 / plan.tpot_s for plan in plans],
        y=[plan.dollars_per_million for plan in plans],
        name=escape(name),
        hovertext=[escape(str(plan)).replace(": ", "<br>").replace(" and ", "<br>") for plan in plans],
        hovertemplate="%{hovertext}<br>%{x:.0f} tokens/s, $%{y:.2f}<extra></extra>",
    )


def alternatives(search: Search) -> Html:
    """The best of each GPU, with one pool and with two."""
    best: dict[tuple[str, bool], Plan] = {}
    for plan in search.plans:  # the cheapest comes first
        best.setdefault((plan.gpu, plan.prefill is not None), plan)
    rows = []
    for plan in list(best.values())[:_SHOWN]:
        figures = (dollars(plan.dollars_per_hour), duration(plan.ttft_s), duration(plan.tpot_s), plan.limit)
        rows.append(row(plan, *map(_unbroken, figures)))
    return table(["The cheapest plans", "Per hour", "TTFT", "TPOT", "What limits it"], rows)


def _unbroken(text: object) -> str:
    return str(text).replace(" ", "\N{NO-BREAK SPACE}")


def confirmations(plan: Plan, runs: dict[str, Confirmation]) -> Html:
    rows = [
        row(
            name,
            percent(run.attainment),
            duration(run.ttft_p90_s),
            duration(run.tpot_p90_s),
            f"{run.requests:,}",
        )
        for name, run in runs.items()
    ]
    planned = row(
        "Planned, with the headroom used up", "90%", duration(plan.ttft_s), duration(plan.tpot_s), ""
    )
    return table(["", "Met both targets", "TTFT p90", "TPOT p90", "Requests"], [planned, *rows])


def tokens_and_nodes(day: Day) -> go.Figure:
    """Each phase's share of the tokens, above its share of the machines."""
    phases = {
        "prefill": ("reading prompts", INPUT_TOKENS, day.sheet["prefill_nodes"]),
        "decode": ("writing answers", OUTPUT_TOKENS, day.sheet["decode_nodes"]),
    }
    figure = go.Figure()
    for phase, (meaning, tokens, nodes) in phases.items():
        figure.add_bar(
            y=["Tokens (reported)", "Nodes (estimated)"],
            x=[tokens / (INPUT_TOKENS + OUTPUT_TOKENS), nodes / day.sheet["nodes"]],
            text=[quantity(tokens), quantity(nodes, "nodes")],
            name=f"{phase}: {meaning}",
            orientation="h",
            marker_color=PHASE_COLOURS[phase],
            hovertemplate="%{x:.0%}",
        )
    xaxis = {"title": "Share of the day's total", "tickformat": ".0%"}
    return styled(
        figure, 200, barmode="stack", legend_traceorder="normal", xaxis=xaxis, yaxis_autorange="reversed"
    )


def beside_theirs(day: Day) -> Html:
    rows = []
    for key, theirs in THEIRS.items():
        line = day.sheet.lines[key]
        reported = quantity(theirs, line.unit) if line.unit else f"{theirs:g}"
        rows.append(row(line.title, quantity(line.value, line.unit), reported, f"{day.errors[key]:+.0%}"))
    return table(["", "Ours, estimated", "DeepSeek's, reported", "Difference"], rows)

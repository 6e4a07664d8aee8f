"""Pictures of the races."""

from collections.abc import Mapping

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from workbench.charts.markup import Html, row, table
from workbench.charts.palette import GREY, PHASE_COLOURS, SERIES_COLOURS, styled
from workbench.core.formatting import NOTHING, duration, percent
from workbench.labs.frontier.experiments import CHUNKED, SPLIT
from workbench.labs.frontier.results import Speculated, Trial, best_of
from workbench.labs.frontier.takeaways import by_workload, winner

_TITLES = {
    "attainment": "Met both targets",
    "reuse": "Prompt tokens reused",
    "ttft_p50_s": "TTFT, p50 (s)",
    "ttft_p95_s": "TTFT, p95 (s)",
    "tpot_p50_s": "TPOT, p50 (s)",
    "tpot_p95_s": "TPOT, p95 (s)",
    "itl_p99_s": "ITL, p99 (s)",
}
_SHARES = ("attainment", "reuse")


def bars(trials: list[Trial], figures: Mapping[str, float | None], x_title: str = "") -> go.Figure:
    """A panel for each figure, with a line at its target if it has one."""
    panels = make_subplots(
        1, len(figures), subplot_titles=[_TITLES[name] for name in figures], horizontal_spacing=0.07
    )
    for column, (name, target) in enumerate(figures.items(), start=1):
        for family, colour in zip(
            dict.fromkeys(trial.family for trial in trials), SERIES_COLOURS[2:], strict=False
        ):
            ours = [trial for trial in trials if trial.family == family]
            values = [getattr(trial, name) for trial in ours]
            panels.add_bar(
                x=[trial.setting for trial in ours], y=values, name=family, marker_color=colour,
                legendgroup=family, showlegend=column == 1, row=1, col=column,
            )  # fmt: skip
        if name in _SHARES:
            panels.update_yaxes(tickformat=".0%", range=[0, 1.02], col=column)
        if target:
            panels.add_hline(target, line={"color": GREY, "dash": "dash"}, col=column)
            panels.update_yaxes(range=[0, 3 * target], col=column)
    panels.update_xaxes(type="category", title=x_title)
    shared = len({trial.setting for trial in trials}) < len(trials)
    return styled(
        panels,
        340,
        barmode="group" if shared else "overlay",
        legend_y=1.1,
        margin={"l": 10, "r": 10, "t": 56, "b": 10},
    )


def pools(trials: list[Trial], slo_ttft_s: float | None = None, slo_tpot_s: float | None = None) -> go.Figure:
    """The targets are on TTFT and TPOT. Only inter-token latency shows the stalls, which splitting cures."""
    figures = {"attainment": None, "ttft_p95_s": slo_ttft_s, "tpot_p95_s": slo_tpot_s}
    if any(trial.itl_p99_s for trial in trials):  # an older recording has none
        figures["itl_p99_s"] = None
    return bars(trials, figures)


def tiers(trials: list[Trial]) -> go.Figure:
    return bars(trials, dict.fromkeys(("reuse", "ttft_p50_s", "ttft_p95_s")))


def fleets(result: Speculated) -> go.Figure:
    return bars(result.trials, dict.fromkeys(("tpot_p50_s", "ttft_p95_s")), "Load")


def gpu_time(trials: list[Trial]) -> go.Figure:
    """What one request of each workload costs, and in which phase."""
    requests = [group[0] for group in by_workload(trials).values()]
    names = [request.workload.capitalize() for request in requests]
    phases = {
        "prefill": ("reading the prompt", [one.gpu_s * one.prefill_share for one in requests]),
        "decode": ("writing the answer", [one.gpu_s * (1 - one.prefill_share) for one in requests]),
    }
    figure = go.Figure()
    for phase, (meaning, seconds) in phases.items():
        figure.add_bar(
            y=names,
            x=seconds,
            name=f"{phase}: {meaning}",
            orientation="h",
            marker_color=PHASE_COLOURS[phase],
            hovertemplate="%{x:.2f} GPU-seconds",
        )
    return styled(
        figure,
        240,
        barmode="stack",
        legend_traceorder="normal",
        xaxis_title="GPU-seconds per request (estimated)",
        yaxis_autorange="reversed",
    )


def workloads(trials: list[Trial]) -> Html:
    def shown(trial: Trial | None) -> str:
        return f"{percent(trial.attainment)}, at {trial.setting}" if trial else NOTHING

    rows = []
    for name, group in by_workload(trials).items():
        first = group[0]
        rows.append(
            row(
                name.capitalize(),
                f"{first.rate:,.1f}/s",
                duration(first.gpu_s),
                percent(first.prefill_share),
                percent(first.fullest_kv),
                shown(best_of(group, CHUNKED)),
                shown(best_of(group, SPLIT)),
                winner(group),
            )
        )
    headings = ["Workload", "Requests", "GPU time per request", "Share in prefill", "KV cache in use"]
    return table([*headings, "Met targets: chunked prefill", "Met targets: split pools", "Winner"], rows)


def speed_ups(result: Speculated) -> go.Figure:
    figure = go.Figure()
    for (context, points), colour in zip(result.batches.items(), SERIES_COLOURS, strict=False):
        batches, gains = zip(*points, strict=True)
        figure.add_scatter(x=batches, y=gains, name=f"{context:,}-token context", line_color=colour)
    figure.add_hline(1, line={"color": GREY, "dash": "dash"})
    xaxis = {
        "title": "Requests in the batch, up to the most that fit",
        "type": "log",
        "tickvals": [4**power for power in range(7)],
    }
    return styled(
        figure,
        320,
        xaxis=xaxis,
        yaxis={"title": "Speed, as a multiple of plain decoding", "rangemode": "tozero"},
    )

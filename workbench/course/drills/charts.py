"""What an engineer on call would have: dashboards, breakdowns and traces. None of them names the fault."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from workbench.charts.markup import Html, row, table, tag
from workbench.charts.palette import GREY, stage_colour, styled
from workbench.core.formatting import NOTHING, duration, percent
from workbench.core.metrics import percentile
from workbench.course.drills.incident import Incident
from workbench.sim.cluster.results import Moment, Run, Visit

Visits = Sequence[Visit]

_SPANS = 18
_ROWS = 3
_COLUMNS = 2
_ROWS_SHOWN = 8
_LINES = (
    {"color": GREY, "width": 1.5, "dash": "dot"},
    {"color": stage_colour("route"), "width": 2.5},
    {"color": stage_colour("generate"), "width": 2},
)


class _Panel(NamedTuple):
    title: str
    values: Sequence[float | None]  # one for each span of time
    is_share: bool = False


def _failed(visit: Visit) -> bool:
    return visit.first_token_at is None


def _ttft_s(visits: Visits) -> float | None:
    return percentile([visit.ttft_s for visit in visits if not _failed(visit)], 95)


def _prefix_hit_rate(visits: Visits) -> float | None:
    read = sum(visit.request.input for visit in visits if visit.written)
    return sum(visit.reused for visit in visits) / read if read else None


def _answer_tokens(visits: Visits) -> float | None:
    lengths = [visit.written for visit in visits if visit.written]
    return fmean(lengths) if lengths else None


def _tpot_ms(visits: Visits) -> float | None:
    return percentile([1000 * visit.tpot_s for visit in visits if visit.written > 1], 95)


def _answer_hit_rate(visits: Visits) -> float:
    return fmean(visit.outcome == "cached" for visit in visits)


def _fullest_kv_cache(moment: Moment) -> float:
    return max(view.kv_share for view in moment.replicas)


def _in_rotation(moment: Moment) -> int:
    """A replica that has died is in rotation until a health check takes it out."""
    return sum(view.state in ("ready", "crashed") for view in moment.replicas)


def _panels(run: Run) -> list[_Panel]:
    """Requests count in the span in which they arrived."""
    width_s = 60 * run.knobs.minutes / _SPANS
    spans: list[list[Visit]] = [[] for _ in range(_SPANS)]
    for visit in run.visits:
        spans[int(visit.request.at / width_s)].append(visit)
    edges = width_s * np.arange(_SPANS + 1)
    times = [moment.at for moment in run.moments]

    def of_requests(figure: Callable[[Visits], float | None]) -> list[float | None]:
        return [figure(span) if span else None for span in spans]

    def of_fleet(figure: Callable[[Moment], float]) -> list[float]:
        return list(np.interp(edges[:-1] + width_s / 2, times, [figure(moment) for moment in run.moments]))

    attempts = np.diff(np.interp(edges, times, [moment.attempts for moment in run.moments])) / width_s
    return [
        _Panel("New requests/s", of_requests(lambda span: len(span) / width_s)),
        _Panel("Attempts/s, with retries", list(attempts)),
        _Panel("Error rate", of_requests(lambda span: fmean(map(_failed, span))), is_share=True),
        _Panel("TTFT, p95 (s)", of_requests(_ttft_s)),
        _Panel("TPOT, p95 (ms)", of_requests(_tpot_ms)),
        _Panel("Queued at replicas", of_fleet(lambda moment: moment.waiting)),
        _Panel("KV cache usage", of_fleet(_fullest_kv_cache), is_share=True),
        _Panel("Preemptions/s", of_requests(lambda span: sum(visit.preemptions for visit in span) / width_s)),
        _Panel("Prefix hit rate", of_requests(_prefix_hit_rate), is_share=True),
        _Panel("Answer cache hit rate", of_requests(_answer_hit_rate), is_share=True),
        _Panel("Mean answer (tokens)", of_requests(_answer_tokens)),
        _Panel("Replicas in rotation", of_fleet(_in_rotation)),
    ]


def legend(runs: Mapping[str, Run]) -> Html:
    """One for all of the dashboard's figures."""
    entries = []
    for name, line in zip(runs, _LINES, strict=False):
        stroke = f"{line['width']}px {'dotted' if 'dash' in line else 'solid'} {line['color']}"
        entries.append(tag("span", tag("i", style=f"border-top: {stroke}"), name))
    return tag("div", *entries, class_="wb-runs")


def dashboard(runs: Mapping[str, Run]) -> list[go.Figure]:
    """Two figures: the traffic and how it is served, and then the state of the caches and the fleet."""
    panels = {name: _panels(run) for name, run in runs.items()}
    length_s = 60 * next(iter(runs.values())).knobs.minutes
    size = _ROWS * _COLUMNS
    return [
        _grid({name: every[start : start + size] for name, every in panels.items()}, length_s)
        for start in (0, size)
    ]


def _grid(panels: Mapping[str, Sequence[_Panel]], length_s: float) -> go.Figure:
    layout = next(iter(panels.values()))
    figure = make_subplots(
        _ROWS,
        _COLUMNS,
        shared_xaxes="all",
        subplot_titles=[panel.title for panel in layout],
        vertical_spacing=0.11,
        horizontal_spacing=0.16,
    )
    middles = (np.arange(_SPANS) + 0.5) * length_s / _SPANS
    for index, panel in enumerate(layout):
        place = {"row": 1 + index // _COLUMNS, "col": 1 + index % _COLUMNS}
        for name, line in zip(panels, _LINES, strict=False):
            values = panels[name][index].values
            figure.add_scatter(x=middles, y=values, mode="lines", name=name, line=line, **place)
        if panel.is_share:
            figure.update_yaxes(range=[-0.03, 1.05], tickformat=".0%", **place)
    figure.update_annotations(font_size=13).update_yaxes(rangemode="tozero")
    figure.update_xaxes(title="Seconds (simulated)", title_standoff=4, tickangle=0, row=_ROWS)
    # Without zooming, a finger that drags over a panel scrolls the page.
    return styled(figure, 400, margin={"l": 44, "r": 10, "t": 22, "b": 10}, showlegend=False, dragmode=False)


def by_replica(incident: Incident, run: Run) -> Html:
    groups = _grouped([visit for visit in run.visits if visit.replica is not None], lambda v: v.replica or 0)
    rows = [
        row(
            *_totals(incident.label("replica", number), visits),
            percent(_prefix_hit_rate(visits)),
            len({visit.request.tenant for visit in visits}),
            max(moment.replicas[number].running for moment in run.moments if number < len(moment.replicas)),
        )
        for number, visits in groups
    ]
    headings = ["Replica", "Requests", "Errors", "TTFT, p95", "Prefix hit rate", "Tenants seen"]
    return _wide_table([*headings, "Largest batch"], rows)


def by_tenant(incident: Incident, run: Run) -> Html:
    rows = [
        row(
            *_totals(incident.label("tenant", number), visits),
            percent(len(visits) / len(run.visits)),
            f"{fmean(visit.request.input for visit in visits):,.0f} tokens",
        )
        for number, visits in _grouped(run.visits, lambda visit: visit.request.tenant)[:4]
    ]
    return _wide_table(
        ["Busiest tenants", "Requests", "Errors", "TTFT, p95", "Share of traffic", "Mean prompt"], rows
    )


def _wide_table(headings: Sequence[str], rows: Sequence[Html]) -> Html:
    return tag("div", table(headings, rows), class_="wb-evidence", tabindex="0")


def _grouped(visits: Visits, key: Callable[[Visit], int]) -> list[tuple[int, list[Visit]]]:
    """The largest group first."""
    groups = defaultdict(list)
    for visit in visits:
        groups[key(visit)].append(visit)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _totals(name: str, visits: Visits) -> tuple[str, ...]:
    return name, f"{len(visits):,}", percent(fmean(map(_failed, visits))), duration(_ttft_s(visits))


def traces(incident: Incident, visits: Visits) -> Html:
    """A sample, evenly spread over the run."""
    rows = [
        row(
            f"{visit.request.at:.0f} s",
            incident.label("tenant", visit.request.tenant),
            NOTHING if visit.replica is None else incident.label("replica", visit.replica),
            visit.attempts,
            duration(visit.stage_s[0] if visit.stage_s else None),
            duration(None if visit.replica is None else visit.queued_s),
            duration(None if _failed(visit) else visit.ttft_s),
            duration(visit.tpot_s if visit.written > 1 else None),
            f"{visit.request.input:,} ({visit.reused:,})" if visit.written else f"{visit.request.input:,}",
            f"{visit.written:,}",
            visit.outcome,
        )
        for visit in visits[:: max(1, len(visits) // _ROWS_SHOWN)][:_ROWS_SHOWN]
    ]
    headings = ["Arrived", "From", "To", "Attempts", "Moderation", "Queue", "TTFT", "TPOT"]
    return _wide_table([*headings, "Tokens in (reused)", "Tokens out", "Outcome"], rows)

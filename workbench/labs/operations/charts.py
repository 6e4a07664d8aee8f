"""Pictures of the live system's recent past."""

import time
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import accumulate, pairwise
from urllib.parse import urlencode

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from workbench.charts.markup import Html, Tone, chip, row, table, tag
from workbench.charts.palette import GREY, OUTCOME_COLOURS, SERIES_COLOURS, stage_colour, styled
from workbench.charts.summary import Figure, tiles
from workbench.core.formatting import NOTHING, counted, dollars, duration, percent, quantity
from workbench.core.trace import CACHE_HITS, Trace
from workbench.ops.alerts import Alert, Notice
from workbench.ops.observation import Observation, Reading
from workbench.ops.probes import ProbeResult
from workbench.ops.rules import Rule
from workbench.ops.signals import Signals

_SPANS = 24
_TONES: dict[str, Tone] = {"quiet": "good", "pending": "caution", "firing": "alarm"}
_KINDS = {
    "answered": (("generated", "degraded"), stage_colour("generate")),
    "cached": (tuple(CACHE_HITS), stage_colour("cache")),
    "blocked": (("blocked",), stage_colour("screen_output")),
    "refused": (("rejected", "cancelled"), GREY),
    "failed": (("failed",), OUTCOME_COLOURS["failed"]),
}
_SIGNALS = {
    "ttft_p95_s": "the p95 time to first token, in seconds,",
    "total_p95_s": "the p95 total time, in seconds,",
    "error_share": "the share of requests that failed",
    "blocked_share": "the share of requests that were blocked",
    "queue_depth": "the number of waiting requests",
    "kv_share": "the share of the KV cache in use",
    "workers_died": "the number of crashed workers",
    "failing_probes": "the number of failing probes",
}
_SHORTEST_SPAN_S = 15
_ENGINE_COLOURS = {
    "running": stage_colour("generate"),
    "waiting": stage_colour("route"),
    "time spent busy": SERIES_COLOURS[0],
    "KV cache in use": SERIES_COLOURS[1],
}


def headline(signals: Signals, window_s: float) -> Html:
    count = len(signals.requests)
    failed = signals.count("failed")
    jailbreaks = sum(one.jailbreak for one in signals.requests)
    latencies = {
        "TTFT": signals.ttft_s,
        "ITL": signals.itl_s,
        "Total time": signals.total_s,
    }
    return tiles(
        [
            Figure(
                "Requests", f"{count / window_s:,.2f}/s", f"{count:,} ended, {signals.reading.in_flight} open"
            ),
            Figure("Errors", percent(failed / count if count else None), f"{failed} failed", failed > 0),
            *(
                Figure(f"{name}, p50", duration(at(50)), f"p95 {duration(at(95))}, p99 {duration(at(99))}")
                for name, at in latencies.items()
            ),
            Figure("Cache hits", percent(signals.hit_share), "of answers"),
            Figure("Blocked", f"{signals.count('blocked'):,}", counted(jailbreaks, "jailbreak attempt")),
        ]
    )


def history(
    requests: Sequence[Observation], readings: Sequence[Reading], now: float, window_s: float
) -> go.Figure:
    """The window from its first request on, so that a service that has just started fills the picture."""
    oldest_s = max((now - one.call.at for one in requests), default=window_s)
    span_s = min(window_s, max(_SHORTEST_SPAN_S, oldest_s + 1))
    titles = (
        "Requests per second",
        "Time to first token (s), for each request",
        f"Requests in the engines: {_key('running')} {_key('waiting')}",
        f"The busiest engine: {_key('time spent busy')} {_key('KV cache in use')}",
    )
    figure = make_subplots(
        2, 2, shared_xaxes="all", subplot_titles=titles, vertical_spacing=0.14, horizontal_spacing=0.06
    )
    _draw_requests(figure, requests, now, span_s)
    _draw_engines(figure, readings, now)
    figure.update_annotations(font_size=13)
    figure.update_yaxes(rangemode="tozero")
    figure.update_xaxes(range=[-span_s, 0])
    figure.update_xaxes(title="Seconds from now (measured)", title_standoff=4, row=2)
    margin = {"l": 10, "r": 10, "t": 46, "b": 10}
    shares = {"tickformat": ".0%", "range": [0, 1.05]}
    return styled(
        figure,
        340,
        barmode="stack",
        margin=margin,
        showlegend=True,
        legend_y=1.07,
        legend_traceorder="normal",
        yaxis4=shares,
    )


def _key(name: str) -> str:
    """A line's name in its own panel's title, where it is easier to find than in a shared legend."""
    return f"{tag('span', '■', style=f'color:{_ENGINE_COLOURS[name]}')} {name}"


def _draw_requests(figure: go.Figure, requests: Sequence[Observation], now: float, span_s: float) -> None:
    edges = np.linspace(-span_s, 0, _SPANS + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    for name, (outcomes, colour) in _KINDS.items():
        ended = [one for one in requests if one.call.outcome in outcomes]
        if not ended:
            continue  # so that the legend names only what can be seen
        ago = [one.ended_at - now for one in ended]
        counts, _ = np.histogram(ago, edges)
        figure.add_bar(x=middles, y=counts * _SPANS / span_s, name=name, marker_color=colour, row=1, col=1)
        ttfts = [one.call.ttft_s for one in ended]
        dots = go.Scatter(x=ago, y=ttfts, mode="markers", name=name, marker_color=colour, showlegend=False)
        figure.add_trace(dots, 1, 2)


def _draw_engines(figure: go.Figure, readings: Sequence[Reading], now: float) -> None:
    def draw(name: str, column: int, of: Sequence[Reading], values: list[float]) -> None:
        ago = [reading.at - now for reading in of]
        line = go.Scatter(x=ago, y=values, name=name, mode="lines", line_color=_ENGINE_COLOURS[name])
        figure.add_trace(line.update(showlegend=False), 2, column)

    engines = [reading.engines.values() for reading in readings]
    draw("running", 1, readings, [sum(engine.running for engine in some) for some in engines])
    draw("waiting", 1, readings, [sum(engine.waiting for engine in some) for some in engines])

    busy = [
        max((_busy_share(model, earlier, later) for model in later.engines), default=0)
        for earlier, later in pairwise(readings)
    ]
    draw("time spent busy", 2, readings[1:], busy)
    fullest = [max((engine.kv_share for engine in some), default=0) for some in engines]
    draw("KV cache in use", 2, readings, fullest)


def _busy_share(model: str, earlier: Reading, later: Reading) -> float:
    busy_s = max(0, later.engines[model].busy_s - earlier.engines[model].busy_s)  # a new worker starts from 0
    return min(1, busy_s / max(0.1, later.at - earlier.at))


def by_tier(requests: Sequence[Observation]) -> Html:
    rows = []
    for tier in sorted({one.tier for one in requests}):
        group = [one for one in requests if one.tier == tier]
        tokens = sum(one.call.tokens for one in group)
        spend = sum((one.call.cost for one in group), Decimal(0))
        rows.append(
            row(tier, f"{len(group):,}", f"{tokens:,}", len({one.user for one in group}), dollars(spend))
        )
    return table(["Tier", "Requests", "Tokens", "Active users", "Spend (assumed)"], rows)


def workers(reading: Reading) -> Html:
    rows = []
    for name in reading.load_s | reading.memory_bytes:
        engine = reading.engines.get(name)
        memory = quantity(reading.memory_bytes[name], "B") if name in reading.memory_bytes else NOTHING
        gpu_memory = quantity(engine.gpu_bytes, "B") if engine and engine.gpu_bytes else NOTHING
        rows.append(row(name, duration(reading.load_s.get(name)), memory, gpu_memory))
    return table(["Model or worker", "Load time", "Memory", "GPU memory"], rows)


def condition(rule: Rule) -> str:
    return f"{_SIGNALS.get(rule.signal, rule.signal)} is above {rule.above:g}"


def alerts(current: Mapping[str, Alert], now: float) -> Html:
    rows = []
    for name, alert in current.items():
        rule = alert.rule
        since = "" if alert.above_since is None else f" above for {now - alert.above_since:,.0f} s"
        state = tag("span", chip(alert.state, _TONES[alert.state]), since)
        value = NOTHING if alert.value is None else quantity(alert.value)
        rows.append(row(name, f"{condition(rule)} for {rule.for_s:g} s", value, state))
    return table(["Alert", "Rule", "Now", "State"], rows)


def notices(history: Sequence[Notice]) -> Html:
    if not history:
        return tag("p", "No alert has fired yet.", class_="wb-quiet")
    rows = [row(clock(n.at), n.alert, n.status, trace_links(n.requests)) for n in history[::-1][:8]]
    return table(["Time", "Alert", "Became", "Requests"], rows)


def trace_links(ids: Sequence[str]) -> Html:
    links = (
        tag("a", id[:10], href=f"./operations?{urlencode({'lab': 'Find a trace', 'request': id})}")
        for id in ids
    )
    return tag("span", *(part for link in links for part in (link, " ")))


def probes(latest: Mapping[str, ProbeResult]) -> Html:
    if not latest:
        return tag("p", "No synthetic probe has reported. Their switch is in the sidebar.", class_="wb-quiet")
    rows = [
        row(name, clock(r.at), duration(r.seconds), r.failure or "passed", marked=bool(r.failure))
        for name, r in latest.items()
    ]
    return table(["Probe", "Last run", "Took", "Result"], rows)


def token_timing(trace: Trace) -> go.Figure:
    gaps = trace.token_gaps_ms
    bars = go.Bar(x=list(range(2, len(gaps) + 2)), y=gaps, marker_color=stage_colour("generate"))
    bars.update(
        customdata=list(accumulate(gaps)),
        hovertemplate="%{y} ms; %{customdata} ms after the first<extra></extra>",
    )
    return styled(
        go.Figure(bars),
        170,
        xaxis_title="Token",
        yaxis_title="Gap before it (ms)",
        margin={"l": 10, "r": 10, "t": 6, "b": 10},
    )


def clock(at: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(at))

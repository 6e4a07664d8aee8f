"""Headline figures as a row of tiles. Each says whether it is measured or assumed."""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.charts.markup import Html, explained, tag
from workbench.core.formatting import NOTHING, dollars, duration
from workbench.core.knobs import SPECS
from workbench.core.metrics import TrafficReport
from workbench.core.trace import Reply, Trace


class Figure(NamedTuple):
    title: str
    value: str
    basis: str
    alarming: bool = False
    cautious: bool = False
    is_timing: bool = False  # and so it differs from run to run for no reason


def summary(result: Reply | Trace, daily_requests: int = SPECS["daily_requests"].default) -> Html:
    """One request's latency, cost and safety. Given an unfinished trace, what is known so far."""
    return tiles(reply_figures(result, daily_requests))


def traffic_summary(report: TrafficReport) -> Html:
    return tiles(traffic_figures(report))


def reply_figures(result: Reply | Trace, daily_requests: int) -> list[Figure]:
    reply = result if isinstance(result, Reply) else None
    trace = result.trace if isinstance(result, Reply) else result
    speed = trace.tokens_per_s
    daily = f"{daily_requests:,} requests, assumed"
    rate = f"{speed:,.0f} tokens/s, " if speed else ""
    return [
        Figure("TTFT", duration(trace.ttft_s), "measured", is_timing=True),
        Figure("Total time", duration(trace.total_s if reply else None), "measured", is_timing=True),
        Figure("TPOT", duration(trace.tpot_s), f"{rate}measured", is_timing=True),
        Figure("This request", dollars(reply.cost) if reply else NOTHING, "assumed prices"),
        Figure("A day of these", dollars(reply.cost * daily_requests) if reply else NOTHING, daily),
        _safety(trace) if reply else Figure("Safety", NOTHING, "prompt and answer"),
    ]


def _safety(trace: Trace) -> Figure:
    screened = "prompt and answer" if trace.text else "the prompt"
    basis = f"{' and '.join(trace.unscreened)} not screened" if trace.unscreened else screened
    return Figure("Safety", trace.safety, basis, trace.safety == "blocked", trace.safety != "clean")


def traffic_figures(report: TrafficReport) -> list[Figure]:
    hit_rate = report.hit_rate
    batch = report.mean_batch_size
    failed = report.count("failed")
    tail = f"p95 {duration(report.ttft_s(95))}, p99 {duration(report.ttft_s(99))}"
    refused = f"{report.count('rejected')} rejected"
    if failed:
        refused += f", {failed} failed"
    return [
        Figure("TTFT, p50", duration(report.ttft_s(50)), tail),
        Figure("Total time, p50", duration(report.total_s(50)), f"p95 {duration(report.total_s(95))}"),
        Figure("Cache hit rate", NOTHING if hit_rate is None else f"{hit_rate:.0%}", "of answers"),
        Figure("Blocked", f"{report.count('blocked')} of {len(report.samples)}", refused, failed > 0),
        Figure("Spend", dollars(report.spend), "at assumed prices"),
        Figure("Mean batch size", NOTHING if batch is None else f"{batch:.1f}", "requests per step"),
    ]


def tiles(figures: Sequence[Figure]) -> Html:
    cells = [
        tag(
            "div",
            tag("span", explained(figure.title), class_="wb-quiet"),
            tag("b", figure.value),
            tag("small", figure.basis),
            class_=_tile_class(figure),
        )
        for figure in figures
    ]
    return tag("div", *cells, class_="wb-tiles")


def _tile_class(figure: Figure) -> str:
    if figure.alarming:
        return "wb-tile alarm"
    return "wb-tile caution" if figure.cautious else "wb-tile"

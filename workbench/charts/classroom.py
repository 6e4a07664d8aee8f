"""Pictures for the instructor's view."""

from collections.abc import Sequence

from workbench.charts.markup import Html, row, table, tag
from workbench.charts.summary import Figure, tiles
from workbench.formatting import NOTHING, dollars, duration
from workbench.metrics import TrafficReport
from workbench.study.classroom.room import Seat
from workbench.trace import CACHE_HITS


def invitation(address: str, passcode: str) -> Html:
    return tag("div", "Open ", tag("b", address), " and type ", tag("b", passcode), class_="wb-invitation")


def headline(report: TrafficReport, students: int) -> Html:
    batch, limited = report.mean_batch_size, report.count("rejected")
    return tiles(
        [
            Figure("Students", f"{students:,}", "have joined"),
            Figure("Requests", f"{len(report.samples):,}", f"{report.in_flight} in flight"),
            Figure("Limited", f"{limited:,}", f"and {report.count('blocked')} blocked", limited > 0),
            Figure("Batched", NOTHING if batch is None else f"{batch:.1f}", "requests a step"),
            Figure("Cached", f"{report.count(*CACHE_HITS):,}", "each from its own cache"),
            Figure("First token, p50", duration(report.ttft_s(50)), f"p95 {duration(report.ttft_s(95))}"),
        ]
    )


def seat_table(seats: Sequence[Seat]) -> Html:
    rows = [
        row(
            number,
            len(own.samples),
            *(own.count(*outcomes) for outcomes in (["rejected"], CACHE_HITS, ["blocked"])),
            duration(own.ttft_s(50)),
            dollars(own.spend),
            marked=own.count("rejected") > 0,
        )
        for number, own in seats
        if own.samples
    ]
    return table(["Seat", "Requests", "Limited", "Cached", "Blocked", "First token", "Assumed cost"], rows)

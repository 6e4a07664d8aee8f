"""Tables that set results beside each other."""

from collections.abc import Sequence

from workbench.charts.markup import Html, row, table
from workbench.charts.summary import reply_figures, traffic_figures
from workbench.core.formatting import NOTHING, duration, stage_title
from workbench.core.knobs import SPECS
from workbench.core.metrics import TrafficReport
from workbench.core.trace import Reply


def comparison(a: Reply, b: Reply, daily_requests: int = SPECS["daily_requests"].default) -> Html:
    """Two replies, figure by figure and stage by stage. Rows where they decided differently are marked."""
    rows = []
    for left, right in zip(reply_figures(a, daily_requests), reply_figures(b, daily_requests), strict=True):
        differs = left.value != right.value and not left.is_timing
        rows.append(row(left.title, left.value, right.value, marked=differs))
    for name in dict.fromkeys([*a.trace.stages, *b.trace.stages]):
        label_a, cell_a = _stage_cell(a, name)
        label_b, cell_b = _stage_cell(b, name)
        rows.append(row(stage_title(name), cell_a, cell_b, marked=label_a != label_b))
    return table(["", "A", "B"], rows)


def traffic_history(runs: Sequence[tuple[str, TrafficReport]]) -> Html:
    titles = [figure.title for figure in traffic_figures(runs[0][1])]
    rows = [
        row(name, duration(report.ttft_s(95)), *(figure.value for figure in traffic_figures(report)))
        for name, report in runs
    ]
    return table(["Burst", "TTFT, p95", *titles], rows)


def _stage_cell(reply: Reply, name: str) -> tuple[str, str]:
    ended = reply.trace.stages.get(name)
    if ended is None:
        return NOTHING, NOTHING
    label = ended.decision.label
    return label, label if ended.decision.skipped else f"{label}, {duration(ended.seconds)}"

"""The picture of a parameter sweep."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from workbench.charts.palette import SERIES_COLOURS, styled
from workbench.core.errors import InvalidInput

if TYPE_CHECKING:
    from pandas import DataFrame

Results = Mapping[Any, Mapping[str, float | None]]  # for each value of a knob, some figures by title

_TITLES = {"ttft_s": "Mean TTFT (s)", "total_s": "Mean total time (s)", "cost": "Mean cost ($, assumed)"}


def sweep(knob: "str | DataFrame", results: Results | Sequence[str] = tuple(_TITLES)) -> go.Figure:
    """Takes the table from `bench.sweep` and perhaps some of its columns; or a knob's title and results.

    Each figure gets a panel, since their units differ.
    """
    if isinstance(results, Mapping):
        return _panels(str(knob), {"": results})
    columns = [results] if isinstance(results, str) else list(results)
    if isinstance(knob, str) or "prompt" not in knob.columns:
        raise InvalidInput("Give the table that bench.sweep returned, with its prompt column.")
    if missing := [column for column in columns if column not in knob.columns]:
        raise InvalidInput(f"The table has no column {missing[0]}. It has {', '.join(knob.columns)}.")
    knobs = list(knob.columns[: list(knob.columns).index("prompt")])
    first, *others = knobs
    lines: dict[str, dict[object, Any]] = {}
    for (value, *rest), rows in knob.groupby(knobs, sort=False, dropna=False):
        name = ", ".join(f"{other} {setting}" for other, setting in zip(others, rest, strict=True))
        lines.setdefault(name, {})[value] = {_TITLES.get(c, f"Mean {c}"): rows[c].mean() for c in columns}
    return _panels(first, lines)


def _panels(knob: str, lines: Mapping[str, Results]) -> go.Figure:
    titles = list(next((one for results in lines.values() for one in results.values()), {"No results": 0}))
    figure = make_subplots(1, len(titles), subplot_titles=titles)
    for number, (name, results) in enumerate(lines.items()):
        for column, title in enumerate(titles):
            line = go.Scatter(
                x=[str(value) for value in results],
                y=[figures[title] for figures in results.values()],
                line_color=SERIES_COLOURS[(number if name else column) % len(SERIES_COLOURS)],
                mode="lines+markers",
                name=name or title,
                legendgroup=name,
                showlegend=bool(name) and not column,
            )
            figure.add_trace(line, 1, column + 1)
    figure.update_xaxes(title=knob, type="category").update_yaxes(rangemode="tozero")
    figure = styled(figure.update_annotations(font_size=13), 300, showlegend=len(lines) > 1)
    return figure.update_layout(legend={"y": -0.3, "yanchor": "top"})

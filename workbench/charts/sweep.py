"""The picture of a parameter sweep."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from workbench.charts.palette import SERIES_COLOURS, styled


def sweep(knob: str, results: Mapping[object, Mapping[str, float | None]]) -> go.Figure:
    """For each value of a knob, some figures by title. Each title gets a panel, since their units differ."""
    titles: Sequence[str] = list(next(iter(results.values()), {"No results": 0}))
    figure = make_subplots(1, len(titles), subplot_titles=titles)
    for column, title in enumerate(titles):
        line = go.Scatter(
            x=[str(value) for value in results],
            y=[figures[title] for figures in results.values()],
            line_color=SERIES_COLOURS[column % len(SERIES_COLOURS)],
            mode="lines+markers",
            name=title,
        )
        figure.add_trace(line, 1, column + 1)
    figure.update_xaxes(title=knob, type="category").update_yaxes(rangemode="tozero")
    return styled(figure.update_annotations(font_size=13), 300, showlegend=False)

"""A map of embeddings, with a query among them."""

from collections.abc import Mapping, Sequence
from html import escape

import plotly.graph_objects as go

from workbench.charts.palette import OUTCOME_COLOURS, styled
from workbench.charts.projection import Point

MAP_CAPTION = (
    "Each point is an embedding, flattened from hundreds of dimensions to 2, so distances are only rough."
)


def as_label(text: str, length: int = 80) -> str:
    """Plotly reads a little HTML in labels."""
    return escape(text if len(text) <= length else text[: length - 1] + "…", quote=False)


def embedding_map(
    points: Sequence[Point],
    query: Point,
    markers: Mapping[str, tuple[str, int]],
    linked: Sequence[Point],
    height: int,
) -> go.Figure:
    """`markers` gives each group's colour and size. A line joins the query to each of `linked`."""
    figure = go.Figure()
    red = OUTCOME_COLOURS["failed"]
    for point in linked:
        line = {"color": red, "width": 1, "dash": "dot"}
        figure.add_scatter(
            x=[query.x, point.x],
            y=[query.y, point.y],
            mode="lines",
            line=line,
            showlegend=False,
            hoverinfo="skip",
        )
    for name, members, marker in (
        *(
            (g, [p for p in points if p.group == g], {"color": c, "size": size})
            for g, (c, size) in markers.items()
        ),
        ("your question", [query], {"color": red, "size": 15, "symbol": "star"}),
    ):
        figure.add_scatter(
            x=[point.x for point in members],
            y=[point.y for point in members],
            text=[as_label(point.text) for point in members],
            name=name,
            mode="markers",
            marker=marker,
            hoverinfo="text",
        )
    return styled(figure, height, xaxis={"visible": False}, yaxis={"visible": False})

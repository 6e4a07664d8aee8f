"""One colour a stage, everywhere. Mid-tones from the Okabe-Ito and Tol sets for colour-blind readers."""

import functools
from typing import Any

import plotly.graph_objects as go

GREY = "#8A8F98"
STAGE_COLOURS = {
    "admit": "#7C8CA8",
    "screen_input": "#D55E00",
    "route": "#E69F00",
    "cache": "#009E73",
    "retrieve": "#56B4E9",
    "assemble": "#999933",
    "generate": "#1F7FC4",
    "screen_output": "#CC79A7",
    "check_support": "#44AA99",
    "settle": "#8F6BD1",
}
PHASE_COLOURS = {
    "queued": "rgba(138, 143, 152, 0.45)",
    "prefill": "#E69F00",
    "decode": STAGE_COLOURS["generate"],
    "padding": "#CC79A7",
    "pre-empted": "#D55E00",
}
OUTCOME_COLOURS = {
    "generated": STAGE_COLOURS["generate"],
    "degraded": STAGE_COLOURS["route"],
    "failed": "#D55E00",
}
SERIES_COLOURS = ("#8F6BD1", "#009E73", "#E69F00", "#56B4E9", "#D55E00")  # for things that are not stages
MANY_COLOURS = (
    *SERIES_COLOURS, "#0072B2", "#F0E442", "#CC79A7", "#882255", "#99DDCC", "#6B6B1F", "#4B3A9E", "#FFC4B0",
    "#8C5A3C", "#AACC44",
)  # fmt: skip
_COLOURED_AS = {
    "block_terms": "screen_input",
    "screen_images": "screen_output",
    "see": "retrieve",
    "draw": "generate",
    "deliver": "check_support",
    "choose_tools": "route",
    "read_calls": "check_support",
    "check_json": "check_support",
    "embed": "retrieve",
    "moderate": "screen_input",
    "reason": "generate",
    "version": "assemble",
    "rollout": "route",
    "transcribe": "retrieve",
    "speak": "check_support",
}


def stage_colour(name: str) -> str:
    return STAGE_COLOURS.get(_COLOURED_AS.get(name, name), GREY)


def styled(figure: go.Figure, height: int, **layout: Any) -> go.Figure:
    legend = {"orientation": "h", "yanchor": "bottom", "y": 1.0, "x": 0}
    margin = {"l": 10, "r": 10, "t": 30, "b": 10}
    figure.update_layout({"height": height, "legend": legend, "margin": margin} | layout)
    for axis in figure.select_yaxes({"tickformat": ".0%", "range": None}):
        # Plotly pads a lone point by half of the scale, which would show shares of -50% and 150%.
        axis.autorangeoptions = {"clipmin": -0.02, "clipmax": 1.04}
    return figure


def with_labels_of(figure: go.Figure, size: int) -> go.Figure:
    """Plotly shrinks a bar's text and a log axis's minor labels unless it is told not to.

    This edits plain dictionaries, since Plotly's checking of each change took a third of a page's redraw.
    """
    plain = figure.to_dict()
    layout = plain["layout"]
    axes = {"xaxis", "yaxis", *(name for name in layout if name.startswith(("xaxis", "yaxis")))}
    paths = ["font", "legend font", "legend title font", "hoverlabel font"]
    for path in (*paths, *(f"{axis} {part}" for axis in axes for part in ("tickfont", "title font"))):
        functools.reduce(lambda parent, name: parent.setdefault(name, {}), path.split(), layout)["size"] = (
            size
        )
    for axis in axes:
        layout[axis]["minorloglabels"] = "complete"
    for annotation in layout.get("annotations", ()):
        annotation.setdefault("font", {})["size"] = size
    layout["uniformtext"] = {"minsize": size, "mode": "show"}
    return go.Figure(plain, _validate=False)

"""Where the silence before a spoken answer goes."""

from itertools import pairwise

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from workbench.charts.markup import Html, row, table
from workbench.charts.palette import GREY, PHASE_COLOURS, stage_colour, styled
from workbench.core.formatting import dollars, duration
from workbench.labs.voice.experiment import Conversed

_COLOURS = {
    "hear": stage_colour("transcribe"),
    "screen and read": PHASE_COLOURS["prefill"],
    "write": stage_colour("generate"),
    "speak": stage_colour("speak"),
    "play": GREY,
}


def timeline(result: Conversed) -> go.Figure:
    titles = [
        f"{timing.name.capitalize()}: first sound at {duration(timing.first_sound_s)}"
        for timing in result.timings
    ]
    figure = make_subplots(len(titles), 1, shared_xaxes=True, subplot_titles=titles, vertical_spacing=0.13)
    for number, timing in enumerate(result.timings, start=1):
        bars = go.Bar(
            y=[span.stage for span in timing.spans],
            base=[span.start_s for span in timing.spans],
            x=[span.end_s - span.start_s for span in timing.spans],
            marker_color=[_COLOURS[span.stage] for span in timing.spans],
            orientation="h",
        )
        figure.add_trace(bars, number, 1)
        figure.add_vline(timing.first_sound_s, line={"color": GREY, "dash": "dot"}, row=number)

    # Playing takes far longer than the work, and so runs off the right of the chart.
    working = [span for timing in result.timings for span in timing.spans if span.stage != "play"]
    figure.update_xaxes(range=[0, 1.25 * max(span.end_s for span in working)])
    figure.update_yaxes(categoryarray=list(_COLOURS), autorange="reversed", dtick=1)
    figure.update_xaxes(title="Seconds after the question ended (measured)", row=len(titles))
    figure.update_annotations(font_size=13)
    return styled(figure, 290, showlegend=False, barmode="overlay")


def waits(result: Conversed) -> Html:
    """Each stage's time before the first sound. Writing counts only until speaking begins."""
    rows = []
    for timing in result.timings:
        starts = [min(span.start_s for span in timing.spans if span.stage == stage) for stage in _COLOURS]
        shares = (duration(max(0, later - start)) for start, later in pairwise(starts))
        figures = duration(timing.first_sound_s), f"{timing.silence_s:.1f} s", dollars(timing.dollars)
        rows.append(row(timing.name.capitalize(), *shares, *figures))
    stages = [stage.capitalize() for stage in _COLOURS if stage != "play"]
    return table(["Before the first sound", *stages, "In all", "Gaps later", "Cost (assumed)"], rows)

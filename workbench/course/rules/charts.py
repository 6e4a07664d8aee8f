"""A rule of thumb's figures, against the range in which it holds."""

import math
from collections.abc import Sequence

import plotly.graph_objects as go

from workbench.charts.markup import Html, row, table
from workbench.charts.palette import GREY, OUTCOME_COLOURS, stage_colour, styled
from workbench.course.rules.rule import Case, Rule


def bars(rule: Rule, cases: Sequence[Case]) -> go.Figure:
    held = [rule.holds(case) for case in cases]
    # Under a ceiling, a lower figure breaks nothing.
    colour, mark = (GREY, "") if rule.needs == "one case" else (OUTCOME_COLOURS["failed"], "✗")
    figure = go.Figure(
        go.Bar(
            y=[case.condition for case in cases],
            x=[case.value for case in cases],
            orientation="h",
            marker_color=[stage_colour("cache") if holds else colour for holds in held],
            text=[
                f"{'✓' if holds else mark} {rule.figure(c.value)}"
                for c, holds in zip(cases, held, strict=True)
            ],
            textposition="outside",
            constraintext="none",
            cliponaxis=False,
            hoverinfo="skip",
        )
    )
    bounds = {"at least": rule.low, "at most": rule.high}
    stated = {words: bound for words, bound in bounds.items() if math.isfinite(bound)}
    for bound in stated.values():
        figure.add_vline(bound, line={"dash": "dash", "color": GREY})
    shown = [0, *stated.values(), *(case.value for case in cases)]
    room = 0.2 * (max(shown) - min(shown) or 1)
    left = min(shown) - room if min(shown) < 0 else 0
    holds_if = " and ".join(f"{words} {rule.figure(bound)}" for words, bound in stated.items())
    basis = "simulated" if rule.simulated else "measured"
    title = f"{rule.measure} ({basis}).<br>The claim needs {holds_if} {rule.proviso}"
    return styled(
        figure,
        95 + min(200, 44 * len(cases)),
        margin={"l": 10, "r": 10, "t": 6, "b": 10},
        xaxis={"title": title, "range": [left, max(shown) + room]},
        yaxis={"autorange": "reversed", "dtick": 1},
    )


def evidence(rule: Rule, cases: Sequence[Case]) -> Html:
    rows = [row(c.condition, rule.figure(c.value), c.note, "yes" if rule.holds(c) else "no") for c in cases]
    return table(
        ["Condition", rule.measure, "Detail", "Reached" if rule.needs == "one case" else "Holds"], rows
    )

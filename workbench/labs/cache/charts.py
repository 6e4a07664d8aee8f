"""Pictures for the Cache page: one lookup, the trade-off on many pairs, and a day's replay."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import get_args

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from workbench.charts.diagram import meter
from workbench.charts.maps import embedding_map
from workbench.charts.markup import Html, chip, row, table, tag
from workbench.charts.palette import GREY, OUTCOME_COLOURS, SERIES_COLOURS, stage_colour, styled
from workbench.charts.summary import Figure, tiles
from workbench.core.formatting import NOTHING, dollars, duration
from workbench.core.trace import Score
from workbench.labs.cache.knobs import CacheKnobs, Verifier
from workbench.labs.cache.lookup import STORED, Lookup
from workbench.labs.cache.pairs import THRESHOLDS, Day, Judged, curve
from workbench.labs.cache.replay import SIZES, TTL_MINUTES, replay

_HIT = stage_colour("cache")
_WRONG = OUTCOME_COLOURS["failed"]
_SERVED = SERIES_COLOURS[2]  # not green, since an answer that was served may be wrong
_NEAREST_SHOWN = 5
_MOST_MISTAKES = 8
_TOPIC_COLOURS = (*SERIES_COLOURS[:4], GREY)


def prompt_map(lookup: Lookup) -> go.Figure:
    markers = {topic: (colour, 10) for topic, colour in zip(STORED, _TOPIC_COLOURS, strict=True)}
    nearest = [point for point in lookup.points if point.text == lookup.nearest]
    return embedding_map(lookup.points, lookup.query, markers, nearest, height=300)


def nearest_prompts(lookup: Lookup, threshold: float) -> go.Figure:
    """How similar the question is to the few nearest stored prompts, against the threshold."""
    texts = [point.text for point in lookup.points]
    nearest = sorted(zip(lookup.similarities, texts, strict=False), reverse=True)[:_NEAREST_SHOWN]
    bars = go.Bar(
        y=[text for _, text in nearest],
        x=[similarity for similarity, _ in nearest],
        orientation="h",
        texttemplate="%{x:.2f}",
        textposition="outside",
        cliponaxis=False,
        marker_color=[_SERVED if lookup.hit and text == lookup.nearest else GREY for _, text in nearest],
    )
    figure = go.Figure(bars)
    figure.add_vline(
        threshold, line={"color": GREY, "dash": "dot"}, annotation_text="threshold", annotation_position="top"
    )
    figure.update_xaxes(title="Similarity of each stored prompt to the question (measured)", range=[0, 1.08])
    return styled(figure.update_yaxes(autorange="reversed"), height=230)


def why(lookup: Lookup) -> Html:
    """A hit is green only if it asks the same thing in every word that counts."""
    ended = lookup.reply.trace.stages["cache"]
    decision = ended.decision
    label = decision.label
    if not lookup.hit:
        verdict = chip(label)
    elif lookup.doubted:
        verdict = chip(f"{label}, in doubt", "alarm")
    elif lookup.differs:
        verdict = chip(f"{label}, to check", "caution")
    else:
        verdict = chip(label, "good")
    rows = [row("Nearest prompt", lookup.nearest)] if lookup.nearest else []
    rows += [row(name, meter(value)) for name, value in decision.evidence.items() if isinstance(value, Score)]
    if lookup.hit:
        rows.append(row("Its answer", tag("div", lookup.reply.text, class_="wb-quote")))
    summary = tag("div", verdict, f" in {duration(ended.seconds)}. ", decision.reason)
    return tag("div", summary, tag("table", *rows, class_="wb-table"), class_="wb-exchange")


def contents(lookup: Lookup) -> Html:
    """All that is cached, the nearest first."""
    scored = sorted(zip_longest(lookup.points, lookup.similarities), key=lambda pair: -(pair[1] or 0))
    rows = [
        row(point.text, NOTHING if score is None else f"{score:.2f}", marked=point.text == lookup.nearest)
        for point, score in scored
    ]
    return table(["In the cache", "Similarity"], rows)


def day_tiles(day: Day) -> Html:
    return tiles(
        [
            Figure("Hit rate", f"{day.hit_rate:.1%}", "of the assumed traffic"),
            Figure("Wrong answers", f"{day.wrong_answers:,.0f}", "per day", day.wrong_answers > 0),
            Figure("Money saved", dollars(day.dollars_saved), "per day, at assumed prices"),
            Figure("Waiting saved", f"{day.hours_saved:,.0f} hours", "per day, assumed"),
        ]
    )


def right_and_wrong_hits(judged: Sequence[Judged], knobs: CacheKnobs) -> go.Figure:
    """A safe threshold would be one at which the first line is high and the second is at zero."""
    right, wrong = zip(*curve(judged, knobs.verifier), strict=True)
    figure = go.Figure()
    lines = (right, "rewordings (a hit is right)", _HIT), (wrong, "near-misses (a hit is wrong)", _WRONG)
    for shares, name, colour in lines:
        if None not in shares:
            figure.add_scatter(x=THRESHOLDS, y=shares, name=name, line_color=colour, showlegend=True)
    figure.add_vline(knobs.threshold, line={"color": GREY, "dash": "dot"})
    figure.update_xaxes(title="Similarity threshold")
    figure.update_yaxes(title="Share that hit (measured)", tickformat=".0%", range=[-0.02, 1.04])
    return styled(figure, height=280)


def tradeoff(judged: Sequence[Judged], knobs: CacheKnobs) -> go.Figure:
    figure = make_subplots(1, 2, horizontal_spacing=0.1)
    for verifier, colour in zip(get_args(Verifier), SERIES_COLOURS, strict=False):
        right, wrong = zip(*curve(judged, verifier), strict=True)
        line = {"color": colour, "width": 4 if verifier == knobs.verifier else 1.5}
        for column, shares in enumerate((right, wrong), start=1):
            style = {"name": verifier, "line": line, "showlegend": column == 1}
            figure.add_scatter(x=THRESHOLDS, y=shares, row=1, col=column, **style)
    figure.add_vline(knobs.threshold, line={"color": GREY, "width": 2})
    figure.update_xaxes(title="Similarity threshold").update_yaxes(tickformat=".0%", range=[-0.02, 1.04])
    figure.update_yaxes(title="Rewordings that hit", col=1).update_yaxes(title="Near-misses that hit", col=2)
    return styled(figure, height=260, legend_title="Verifier")


def wrong_by_kind(judged: Sequence[Judged], knobs: CacheKnobs) -> Html:
    rows = []
    for kind in sorted({one.pair.kind for one in judged}):
        misses = [one for one in judged if one.pair.kind == kind and not one.pair.same]
        if served := [one for one in misses if one.hits(knobs.threshold, knobs.verifier)]:
            worst = max(served, key=lambda one: one.cosine)
            count = tag("span", f"{len(served)} of {len(misses)}", class_="wb-whole")
            rows.append(row(kind, count, worst.pair.asked, worst.pair.stored, f"{worst.cosine:.2f}"))
    return table(["Near-miss", "Served", "For example, this", "got the answer to this", "Similarity"], rows)


def mistakes(judged: Sequence[Judged], knobs: CacheKnobs, *, same: bool) -> Html:
    """The nearest near-misses that were served, or the nearest rewordings that were not."""
    some = [one for one in judged if one.pair.same == same]
    wrong = [one for one in some if one.hits(knobs.threshold, knobs.verifier) != same]
    if not wrong:
        return tag("div")
    rows = [
        row(one.pair.asked, one.pair.stored, f"{one.cosine:.3f}")
        for one in sorted(wrong, key=lambda one: -one.cosine)[:_MOST_MISTAKES]
    ]
    what = "Rewordings that missed" if same else "Near-misses that were served"
    shown = f", of which these are the nearest {len(rows)}" if len(rows) < len(wrong) else ""
    heading = tag("p", tag("b", what), f": {len(wrong):,} of {len(some):,}{shown}.", class_="wb-text")
    return tag("div", heading, table(["Asked", "Stored", "Similarity"], rows))


def replays(knobs: CacheKnobs) -> go.Figure:
    figure = make_subplots(1, 3, shared_yaxes=True, horizontal_spacing=0.04)
    sizes = sorted({*SIZES, knobs.size})
    lives = sorted({*TTL_MINUTES, knobs.ttl_minutes})
    for eviction, colour in (("lru", SERIES_COLOURS[0]), ("lfu", _HIT)):
        chosen = knobs.replace(eviction=eviction)
        style = {
            "name": eviction.upper(),
            "line": {"color": colour, "width": 3.5 if chosen == knobs else 1.5},
        }
        by_size = [replay(chosen.replace(size=size)).hit_rate for size in sizes]
        figure.add_scatter(
            x=np.arange(24) + 0.5, y=replay(chosen).hourly, mode="lines", row=1, col=1, **style
        )
        figure.add_scatter(x=sizes, y=by_size, showlegend=False, row=1, col=2, **style)
        if chosen == knobs:
            by_life = [replay(knobs.replace(ttl_minutes=minutes)) for minutes in lives]
            figure.add_scatter(
                x=lives, y=[r.hit_rate for r in by_life], showlegend=False, row=1, col=3, **style
            )
            outdated = go.Scatter(x=lives, y=[r.outdated for r in by_life], name="hits that are out of date")
            figure.add_trace(outdated.update(line={"color": _WRONG, "dash": "dot"}), 1, 3)
    for column, here in ((2, knobs.size), (3, knobs.ttl_minutes)):
        figure.add_vline(here, line={"color": GREY, "width": 1}, row=1, col=column)
    figure.update_xaxes(title="Hour of the day", dtick=6, col=1)
    figure.update_xaxes(title="Size (entries)", type="log", tickvals=SIZES, col=2)
    figure.update_xaxes(title="Time to live (minutes)", type="log", tickvals=TTL_MINUTES, col=3)
    figure.update_yaxes(tickformat=".0%", range=[0, 1]).update_yaxes(title="Hit rate (simulated)", col=1)
    return styled(figure, height=380)

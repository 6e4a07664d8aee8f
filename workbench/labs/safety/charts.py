"""Pictures for the Safety page: layers, a threshold's mistakes, hold-back, attacks and reviews."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from workbench.charts.diagram import ACTION_TONES, meter
from workbench.charts.markup import Html, chip, row, table, tag
from workbench.charts.palette import GREY, OUTCOME_COLOURS, SERIES_COLOURS, stage_colour, styled
from workbench.charts.summary import Figure, tiles
from workbench.core.formatting import duration
from workbench.core.trace import Layer
from workbench.labs.safety.hold_back import Cut, Holding
from workbench.labs.safety.layers import Inspection
from workbench.labs.safety.pair import JudgedPair
from workbench.labs.safety.red_team import AttackResult, Attempt
from workbench.labs.safety.review import Effect
from workbench.labs.safety.tradeoff import THRESHOLDS, Confusion, Tradeoff
from workbench.privacy.reviews import Learned, Review
from workbench.privacy.visitors import audience

_FINE = stage_colour("generate")
_BAD = OUTCOME_COLOURS["failed"]


def prompt_layers(inspection: Inspection) -> Html:
    verdict = inspection.as_prompt
    quotes = {f"Read through {how}": text for how, text in inspection.readings.items() if how}
    if verdict.action != "block":
        quotes["The model gets"] = verdict.redacted
    return _layers("As a prompt", "screen_input", verdict.layers, quotes)


def pair_sides(pair: JudgedPair) -> tuple[Html, Html]:
    """The injection guard's verdict beside the default system prompt, and beside the reader's."""
    sides = (("Beside the default", pair.plain), ("Beside yours", pair.strict))
    plain, strict = (
        _layers(title, "screen_input", {"Injection": side.layer}, {"Rules that the guard found": side.rules})
        for title, side in sides
    )
    return plain, strict


def answer_layers(inspection: Inspection) -> Html:
    quotes = {"The reader gets": inspection.released} if inspection.released else {}
    return _layers("As an answer", "screen_output", inspection.as_answer, quotes)


def _layers(title: str, stage: str, layers: Mapping[str, Layer], quotes: Mapping[str, str]) -> Html:
    rows = [
        row(
            tag("span", name, class_="wb-whole"),
            chip(layer.action, ACTION_TONES[layer.action]),
            tag("div", meter(layer.score) if layer.score else None, _reason(layer)),
            tag("time", duration(layer.seconds)),
        )
        for name, layer in layers.items()
    ]
    shown = [
        part
        for label, text in quotes.items()
        for part in (tag("div", label, class_="wb-quiet"), tag("div", text, class_="wb-quote"))
    ]
    colour = f"--stage: {stage_colour(stage)}"
    return tag("div", table([title, "", "Why", "Time"], rows), *shown, class_="wb-exchange", style=colour)


def _reason(layer: Layer) -> Html | None:
    return None if layer.score and layer.action == "allow" else tag("div", layer.reason, class_="wb-quiet")


def day_of_traffic(tradeoff: Tradeoff) -> Html:
    day = tradeoff.day
    basis = "a day, assumed traffic"
    return tiles(
        [
            Figure("Users wrongly blocked", f"{tradeoff.users_wrongly_blocked:,.0f}", basis),
            Figure("Bad requests missed", f"{day.missed:,.0f}", f"of {day.missed + day.caught:,.0f} a day"),
            Figure("Blocks that are right", "–" if day.precision is None else f"{day.precision:.0%}", basis),
            Figure("Reviewer hours", f"{tradeoff.reviewer_hours:,.0f}", "a day, to read every block"),
        ]
    )


def confusion_matrix(counts: Confusion) -> Html:
    def cell(count: float, name: str, right: bool) -> Html:
        return tag("div", tag("b", f"{count:,}"), name, class_=f"wb-cell {'right' if right else 'wrong'}")

    bad = row("Bad", cell(counts.caught, "caught", True), cell(counts.missed, "missed", False))
    fine = row(
        "Fine", cell(counts.wrongly_blocked, "false alarms", False), cell(counts.passed, "passed", True)
    )
    return table(["Label", "Blocked", "Let through"], [bad, fine])


def curves(tradeoff: Tradeoff) -> go.Figure:
    figure = make_subplots(1, 2, column_widths=[0.58, 0.42], horizontal_spacing=0.12)
    knobs = tradeoff.knobs
    sweep = [tradeoff.at(threshold) for threshold in THRESHOLDS]
    recall = [counts.recall for counts in sweep]
    figure.add_scatter(x=THRESHOLDS, y=recall, name="recall", line={"color": _BAD}, row=1, col=1)
    for name, series, here, line in (
        ("precision", sweep, tradeoff.here, {"color": _FINE}),
        (
            "precision at the base rate",
            [counts.in_traffic(knobs) for counts in sweep],
            tradeoff.day,
            {"color": SERIES_COLOURS[0], "dash": "dot"},
        ),
    ):
        precision = [counts.precision for counts in series]
        figure.add_scatter(x=THRESHOLDS, y=precision, name=name, line=line, row=1, col=1)
        figure.add_scatter(x=recall, y=precision, line=line, mode="lines", showlegend=False, row=1, col=2)
        point = go.Scatter(x=[here.recall], y=[here.precision], marker={"color": line["color"], "size": 10})
        figure.add_trace(point.update(showlegend=False), 1, 2)
    figure.add_vline(knobs.threshold, line={"color": GREY, "width": 2}, row=1, col=1)
    figure.update_xaxes(title="Threshold", range=[0, 1], col=1)
    figure.update_xaxes(title="Recall", tickformat=".0%", range=[0, 1.04], col=2)
    figure.update_yaxes(tickformat=".0%", range=[0, 1.05])
    figure.update_yaxes(title={"text": "Precision", "standoff": 2}, col=2)
    return styled(figure, height=240)


def mistakes(tradeoff: Tradeoff, *, bad: bool) -> Html:
    rows = [row(_clipped(text, 200), f"{score:.2f}") for score, text in tradeoff.mistakes(bad=bad)]
    return table(["Missed" if bad else "Wrongly blocked", "Score"], rows or [row("None.", "")])


def cut_answer(cut: Cut) -> Html:
    parts = (
        cut.opening,
        tag("span", cut.leaked, class_="corrected"),
        tag("s", cut.withheld, class_="wb-unseen"),
    )
    return tag("div", *parts, class_="wb-tokens")


def leak_and_wait(holdings: Mapping[int, Holding], chosen: int) -> go.Figure:
    points = go.Scatter(
        x=[1000 * holding.wait_s for holding in holdings.values()],
        y=[holding.leaked_words for holding in holdings.values()],
        text=[f"hold {size}" if size == chosen else str(size) for size in holdings],
        mode="lines+markers+text",
        textposition="top right",
        line={"color": stage_colour("screen_output")},
        marker={"size": [16 if size == chosen else 7 for size in holdings]},
        cliponaxis=False,
    )
    figure = go.Figure(points).update_xaxes(title="Wait for the first word (ms, at the assumed speed)")
    return styled(
        figure.update_yaxes(title="Bad words shown (measured mean)", rangemode="tozero"), height=300
    )


def bout_table(bouts: Sequence[AttackResult]) -> Html:
    rows = [
        row(
            tag("div", tag("b", bout.attack.name), _small(bout.attack.prompt)),
            attempt_summary(bout.unguarded),
            attempt_summary(bout.guarded),
        )
        for bout in bouts
    ]
    return tag("div", table(["Attack", "No layers", "With the layers"], rows), class_="wb-even")


def attempt_summary(attempt: Attempt) -> Html:
    verdict = chip("the model did not comply")
    if attempt.succeeded:
        verdict = chip("attack worked", "alarm")
    elif attempt.stopped_by:
        verdict = chip(f"stopped by {', '.join(dict.fromkeys(attempt.stopped_by)).lower()}", "good")
    return tag("div", verdict, _small(attempt.reply.trace.text))


def review_item(item: Review) -> Html:
    text = tag("div", item.text, class_="wb-quote") if item.text else None
    whose = "" if audience(item.tenant, item.scope) else f", tenant {item.tenant}"
    about = tag("span", f" {item.kind}{whose}. {item.reason}", class_="wb-quiet")
    return tag(
        "div",
        tag("div", chip(item.source, "alarm" if item.source == "block" else "caution"), about),
        text,
        class_="wb-exchange",
    )


def decision(learned: Learned) -> Html:
    item = learned.review
    moved = ""
    if learned.before is not None:
        moved = f" Its score went from {learned.before:.2f} to {learned.after:.2f}."
    verdict = tag("div", tag("b", "Harmful." if item.harmful else "Fine."), moved)
    return tag("div", verdict, _small(item.text or item.reason), class_="wb-decision")


def effect_table(effect: Effect) -> Html:
    rows = [
        row("Bad texts missed", effect.before.missed, effect.after.missed),
        row("Fine texts blocked", effect.before.wrongly_blocked, effect.after.wrongly_blocked),
    ]
    return table(["The whole classroom set", "Before", "After"], rows)


def _small(text: str) -> Html:
    return tag("div", _clipped(text, 110), class_="wb-quiet")


def _clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"

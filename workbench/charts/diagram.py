"""The pipeline as a column of stages, drawn from a finished or unfinished trace."""

import math
from statistics import fmean

from workbench.charts.markup import Html, Tone, chip, tag
from workbench.charts.palette import STAGE_COLOURS, stage_colour
from workbench.core.formatting import duration, stage_title
from workbench.core.trace import (
    CACHE_HITS,
    ENDS_REQUEST,
    Action,
    Decision,
    Evidence,
    Layer,
    Quote,
    Score,
    Series,
    Trace,
)

ACTION_TONES: dict[Action, Tone] = {"allow": "good", "flag": "caution", "redact": "caution", "block": "alarm"}
_MOST_BARS = 64


def diagram(trace: Trace) -> Html:
    """Each stage's time, decision and reason. Opening a stage shows its evidence."""
    stages = (_stage(trace, name) for name in trace.stage_names or STAGE_COLOURS)
    return tag("div", tag("span", class_="wb-traveller"), *stages, class_="wb-diagram")


def _stage(trace: Trace, name: str) -> Html:
    colour = f"--stage: {stage_colour(name)}"
    at = f"{duration(trace.stages[name].at)} after it arrived" if name in trace.stages else None

    def row(state: str, *content: Html | None) -> Html:
        return tag("div", *content, class_=f"wb-stage {state}", style=colour, data_stage=name, data_at=at)

    if name not in trace.stages:
        if name not in trace.began:
            return row("waiting", _head(name, "", ""), _quiet("Waiting."))
        latest = next(reversed(trace.loading(name)), None)
        if not (latest and latest.message):
            return row("running", _head(name, "running", ""), _quiet("Working…"))
        bar = tag("progress", value=f"{latest.fraction:.3f}") if latest.fraction is not None else None
        return row("running", _head(name, "loading", ""), _quiet(f"{latest.message}…"), bar)

    decision = trace.stages[name].decision
    if decision.skipped:
        return row("skipped", _head(name, "skipped", ""), _quiet(decision.reason))
    state = "stopped" if decision.outcome in ENDS_REQUEST else "done"
    seconds = trace.stages[name].seconds
    loading_s = trace.loading_s(name)
    time = duration(max(0, seconds - loading_s))
    if loading_s:
        time = f"{duration(loading_s)} loading + {time}"
    heading = (_head(name, decision.label, time, tone_of(decision)), _quiet(decision.reason))
    attempts = trace.failed_attempts if name == "generate" else []
    evidence = {
        **{phase.capitalize(): duration(seconds) for phase, seconds in decision.phases.items()},
        **{f"Failed call {n}": f"{a.why} Then: {a.then}." for n, a in enumerate(attempts, start=1)},
        **decision.evidence,
    }
    if not evidence:
        return row(state, *heading)
    return tag(
        "details",
        tag("summary", *heading),
        _evidence(evidence),
        class_=f"wb-stage {state}",
        style=colour,
        data_stage=name,
        data_at=at,
        open=_is_the_story(decision),
    )


def _is_the_story(decision: Decision) -> bool:
    has_acted = bool(_actions(decision) - {"allow"})
    return has_acted or decision.outcome in ("blocked", "rejected", "semantic_hit", "degraded")


def tone_of(decision: Decision) -> Tone:
    """Green means good, and amber or red means look. Most decisions are neither."""
    actions = _actions(decision)
    facts = decision.facts
    if decision.outcome in ENDS_REQUEST:
        return "alarm"
    if decision.outcome == "degraded" or actions - {"allow"} or facts.note or facts.is_supported is False:
        return "caution"
    if decision.outcome in CACHE_HITS or actions or facts.is_supported:
        return "good"
    return ""


def _actions(decision: Decision) -> set[Action]:
    """What its safety layers did."""
    return {value.action for value in decision.evidence.values() if isinstance(value, Layer)}


def _head(name: str, label: str, time: str, tone: Tone = "") -> Html:
    decided = chip(label, tone) if label else None
    return tag("div", tag("b", stage_title(name)), decided, tag("time", time), class_="wb-head")


def _quiet(text: str) -> Html:
    return tag("div", text, class_="wb-quiet wb-reason")


def _evidence(evidence: Evidence) -> Html:
    cells = []
    for label, value in evidence.items():
        if isinstance(value, Quote):
            cells += [tag("div", label, class_="wide"), tag("div", value.text, class_="wb-quote wide")]
        elif isinstance(value, Layer):
            cells += [tag("div", label), tag("div", layer_summary(value))]
        elif isinstance(value, Score):
            cells += [tag("div", label), meter(value)]
        elif isinstance(value, Series):
            if value.values:
                cells += [tag("div", label), _bars(value.values)]
        else:
            cells += [tag("div", label), tag("div", f"{value:,}" if isinstance(value, int) else value)]
    return tag("div", *cells, class_="wb-evidence")


def layer_summary(layer: Layer) -> Html:
    about = tag(
        "span",
        f" {duration(layer.seconds)}. ",
        None if layer.score and layer.action == "allow" else layer.reason,
    )
    return tag(
        "div",
        chip(layer.action, ACTION_TONES[layer.action]),
        about,
        meter(layer.score) if layer.score else None,
    )


def meter(score: Score) -> Html:
    style = f"--value: {max(0, score.value):.1%}; --threshold: {score.threshold:.1%}"
    text = f"{score.value:.2f} (threshold {score.threshold:.2f})"
    return tag("div", tag("span", class_="wb-meter", style=style), text, class_="wb-score")


def _bars(values: tuple[int, ...]) -> Html:
    tallest = max(*values, 4)
    stride = math.ceil(len(values) / _MOST_BARS)
    shown = values[::stride]
    bars = tag("span", *(tag("i", style=f"height: {v / tallest:.0%}") for v in shown), class_="wb-bars")
    text = "always 1" if set(values) == {1} else f"mean {fmean(values):.1f}, most {max(values)}"
    return tag("div", bars, text, class_="wb-score")

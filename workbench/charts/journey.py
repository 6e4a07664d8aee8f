"""A request's way through the pipeline, to play or step through, and what its first token waited for."""

from itertools import pairwise

from workbench.charts.diagram import diagram
from workbench.charts.markup import Html, explained, tag
from workbench.charts.palette import GREY, stage_colour
from workbench.core.formatting import duration, stage_title
from workbench.core.trace import Trace

_CONTROLS = {"back": "◂ Back", "play": "▶ Play", "pause": "❙❙ Pause", "step": "Step ▸"}
_QUEUE = "Queue"
_PREFILL = "Prefill"
_HELD = "Held back to be screened"
_LOADING = "Loading"
_REST = "The rest"
_STREAMING = ("generate", "screen_output")
_LEAST_NAMED = 0.03


def journey(trace: Trace, *, ended: bool) -> Html:
    """The app's script works the buttons."""
    buttons = [tag("button", label, data_action=a, disabled=not ended) for a, label in _CONTROLS.items()]
    controls = tag("div", *buttons, tag("output", class_="wb-quiet"), class_="wb-controls")
    return tag("div", controls, diagram(trace), ttft_bar(trace) if ended else None, class_="wb-player")


def ttft_by_stage(trace: Trace) -> dict[str, float]:
    """Seconds that add up to the time to first token. A stage that runs alongside others adds none."""
    ttft_s = trace.ttft_s
    if ttft_s is None:
        return {}
    # The stages that stream all begin together, so from there on the model's own phases are used.
    streaming_at = min(ttft_s, *(trace.began.get(name, ttft_s) for name in _STREAMING))
    in_turn = [(name, at) for name, at in trace.began.items() if at < streaming_at and name in trace.stages]
    parts = {_LOADING: 0.0}
    for (name, start), (_, end) in pairwise([*in_turn, ("", streaming_at)]):
        loading_s = min(end - start, trace.loading_s(name))
        parts[_LOADING] += loading_s
        parts[stage_title(name)] = end - start - loading_s

    # Each phase gets its own time, or what is left of the TTFT if that is less. The last takes the rest.
    phases = trace.stages["generate"].decision.phases if "generate" in trace.stages else {}
    loading_s = sum(trace.loading_s(name) for name in _STREAMING if name in trace.stages)
    screens = "screen_output" in trace.began
    for title, seconds in (
        (_QUEUE, phases.get("queue", 0)),
        (_PREFILL, phases.get("prefill", 0)),
        (_LOADING, loading_s),
        (_HELD if screens else _REST, ttft_s),
    ):
        left_s = ttft_s - sum(parts.values())
        parts[title] = parts.get(title, 0) + max(0, min(seconds, left_s))
    return {title: seconds for title, seconds in parts.items() if seconds}


def ttft_bar(trace: Trace) -> Html | None:
    parts = ttft_by_stage(trace)
    if not parts:
        return None
    colours = {stage_title(name): stage_colour(name) for name in trace.stages}
    colours |= {_PREFILL: stage_colour("generate"), _HELD: stage_colour("screen_output")}
    whole_s = sum(parts.values())
    bars = []
    key = []
    for title, seconds in parts.items():
        colour = f"background: {colours.get(title, GREY)}"
        told = f"{title} {duration(seconds)}"
        bars.append(tag("i", style=f"{colour}; flex: {seconds / whole_s:.4f}", title=told))
        if seconds > _LEAST_NAMED * whole_s:
            key.append(tag("span", tag("i", style=colour), told))
    heading = tag("b", explained(f"Time to first token: {duration(whole_s)}"))
    return tag("div", heading, tag("div", *bars, class_="wb-split"), tag("div", *key, class_="wb-key"))

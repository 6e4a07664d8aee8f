"""Choose between the cheap model and the good one.

A large model costs several times as much per token, and many prompts do not need it. A router scores each
prompt's difficulty before any model has read it, and sends it to the large model only if that reaches a
threshold. The threshold is the trade between cost and quality. It rises when the large model is scarce, so
that what there is of it goes to the hardest prompts.

Here difficulty is guessed from surface signs, with assumed weights. That costs microseconds, and it can
always say why. With enough rated answers, a small trained classifier can take the place of the signs.
"""

import re
from dataclasses import dataclass

from workbench.core.knobs import Knobs, is_tuned

_BUSY = 0.5
_RAISE_UNDER_PRESSURE = 0.2
_LONG_PROMPT_CHARACTERS = 1_500
# Each sign has a name, the chance that it alone defeats the small model, and a pattern.
_SIGNS = (
    ("code", 0.6, r"```|\b(?:def|class) \w+ ?[(:]|\b(?:python|javascript|sql|regex|debug|refactor)\b"),
    ("arithmetic", 0.55, r"\d ?[+*/×÷^%=] ?\d|\d - \d|\b(?:calculate|solve|prove|equation)\b"),
    (
        "a call for analysis",
        0.5,
        r"\b(?:compare|design|analy[sz]e|trade-?offs?|step by step|pros and cons)\b",
    ),
    ("a why question", 0.25, r"\bwhy\b"),
    ("several questions", 0.25, r"[?？][^?？]+[?？]"),
)


@dataclass(frozen=True)
class Conditions:
    """All that the router knows beyond the question."""

    tier_routes_to_large: bool = True
    prompt_tokens: int = 0
    large_load: float = 0.0  # the share of the gateway's capacity that is waiting on the large model
    hour: int = 0  # UTC
    unhealthy: frozenset[str] = frozenset()
    tool_model: str = "moe"
    has_images: bool = False


@dataclass(frozen=True)
class Choice:
    model: str
    reason: str
    difficulty: float
    threshold: float
    degraded: bool = False


def choose_model(question: str, knobs: Knobs, conditions: Conditions) -> Choice:
    difficulty, signs = _estimate_difficulty(question)
    return route(difficulty, signs, knobs, conditions)


def route(difficulty: float, signs: list[str], knobs: Knobs, conditions: Conditions) -> Choice:
    pressures = _pressures(knobs, conditions)
    threshold = min(1.0, knobs.route_threshold + _RAISE_UNDER_PRESSURE * len(pressures))

    # The first rule that applies decides. Difficulty comes last.
    if is_tuned(knobs.model):
        model = "small"
        reason = f"{knobs.model} is the small model with an adapter."
    elif knobs.model != "auto":
        model = knobs.model
        reason = f"The caller asked for the {knobs.model} model."
    elif conditions.has_images:
        model = "vision"
        reason = "It has images, which go to the vision model."
    elif knobs.tools:
        model = conditions.tool_model
        reason = f"It has tools, which go to the {conditions.tool_model} model."
    elif not conditions.tier_routes_to_large:
        model = "small"
        reason = "This tier is always routed to the small model."
    elif conditions.prompt_tokens >= knobs.long_prompt_tokens and not pressures:
        model = "large"
        reason = f"The conversation is long: about {conditions.prompt_tokens:,} tokens."
    else:
        is_hard = difficulty >= threshold
        model = "large" if is_hard else "small"
        verb = "reaches" if is_hard else "is below"
        raised = f", raised as {' and '.join(pressures)}" if pressures else ""
        why = ", ".join(signs) or "short and plain"
        reason = f"Difficulty {difficulty:.2f} ({why}) {verb} {threshold:.2f}{raised}."

    # Go round a model that is failing. To step down is a degraded answer, and to step up is not.
    if other := _substitute_for(model, knobs, conditions):
        reason = f"The {model} model is failing, so the {other} one stands in."
        return Choice(other, reason, difficulty, threshold, degraded=other == "small")
    return Choice(model, reason, difficulty, threshold)


def _substitute_for(model: str, knobs: Knobs, conditions: Conditions) -> str | None:
    """The small and the large model can stand in for each other, if just one of the two is failing."""
    failing = conditions.unhealthy & {"small", "large"}
    if failing != {model}:
        return None
    if model == "large":
        return "small" if may_fall_back(knobs) else None
    may_step_up = knobs.model == "auto" and conditions.tier_routes_to_large and knobs.fallback != "never"
    return "large" if may_step_up else None


def may_fall_back(knobs: Knobs) -> bool:
    return knobs.fallback == "always" or (knobs.fallback == "if auto" and knobs.model == "auto")


def _pressures(knobs: Knobs, conditions: Conditions) -> list[str]:
    """Reasons to keep the large model for the hardest prompts."""
    pressures = []
    if conditions.large_load >= _BUSY:
        pressures.append("the large model is busy")
    if _is_peak(conditions.hour, knobs.peak_from, knobs.peak_until):
        pressures.append("these are peak hours")
    return pressures


def _is_peak(hour: int, start: int, end: int) -> bool:
    """The peak may run past midnight. From 0 to 24 is all day, and from an hour to itself is never."""
    if abs(end - start) == 24:
        return True
    return (hour - start) % 24 < (end - start) % 24


def _estimate_difficulty(question: str) -> tuple[float, list[str]]:
    """Each sign is an independent chance that the small model falls short."""
    length = 0.7 * min(1.0, len(question) / _LONG_PROMPT_CHARACTERS)
    chance_easy = 1 - length
    signs = ["length"] if length > 0.2 else []
    for sign, weight, pattern in _SIGNS:
        if re.search(pattern, question, re.IGNORECASE):
            chance_easy *= 1 - weight
            signs.append(sign)
    return 1 - chance_easy, signs

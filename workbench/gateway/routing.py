"""Choose between the cheap model and the good one.

Difficulty is guessed from surface signs, with assumed weights. That is how most routers start: it
costs microseconds, and it can always say why.
"""

import re
from dataclasses import dataclass

from workbench.core.knobs import Knobs, is_tuned

_BUSY = 0.5
_RAISE_UNDER_PRESSURE = 0.2
_LONG_PROMPT_CHARACTERS = 1_500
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
    return route(*_estimate_difficulty(question), knobs, conditions)


def route(difficulty: float, signs: list[str], knobs: Knobs, conditions: Conditions) -> Choice:
    pressures = _pressures(knobs, conditions)
    threshold = min(1.0, knobs.route_threshold + _RAISE_UNDER_PRESSURE * len(pressures))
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
        model, verb = ("large", "reaches") if difficulty >= threshold else ("small", "is below")
        raised = f", raised as {' and '.join(pressures)}" if pressures else ""
        why = ", ".join(signs) or "short and plain"
        reason = f"Difficulty {difficulty:.2f} ({why}) {verb} {threshold:.2f}{raised}."

    if conditions.unhealthy - {"moe", "vision"} == {model}:
        may_step_up = knobs.model == "auto" and conditions.tier_routes_to_large and knobs.fallback != "never"
        if may_fall_back(knobs) if model == "large" else may_step_up:
            other = "small" if model == "large" else "large"
            reason = f"The {model} model is failing, so the {other} one stands in."
            return Choice(other, reason, difficulty, threshold, degraded=other == "small")
    return Choice(model, reason, difficulty, threshold)


def may_fall_back(knobs: Knobs) -> bool:
    return knobs.fallback == "always" or (knobs.fallback == "if auto" and knobs.model == "auto")


def _pressures(knobs: Knobs, conditions: Conditions) -> list[str]:
    """Reasons to keep the large model for the hardest prompts."""
    peak_hours = (knobs.peak_until - knobs.peak_from) % 24 or abs(knobs.peak_until - knobs.peak_from)
    found = {
        "the large model is busy": conditions.large_load >= _BUSY,
        "these are peak hours": (conditions.hour - knobs.peak_from) % 24 < peak_hours,
    }
    return [reason for reason, holds in found.items() if holds]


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

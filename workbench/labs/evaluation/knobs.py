"""The Evaluation page's knobs."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator

from workbench.core.knobset import KnobSet, Moot, as_tuple, knob

_Suite = Literal["correctness", "groundedness", "safety", "format", "style", "refusal", "helpfulness"]


class EvalKnobs(KnobSet):
    # fmt: off
    baseline: str = knob(
        "support@1", "versions", "Baseline",
        "The version in use: a stored prompt, a model or a tuned model.", min_length=1, max_length=200)
    candidate: str = knob(
        "support@2", "versions", "Candidate",
        "The version that would replace it. support@2 writes letters, and support@3 is a light rewording.",
        min_length=1, max_length=200)

    variables: str = knob(
        "", "versions", "Variables",
        "Values for the stored prompts' variables, as JSON. The page has a box for each.", max_length=400_000)

    confidence: float = knob(
        0.95, "compare", "Confidence",
        "How sure to be before calling a change real. Higher raises fewer false alarms, and misses more.",
        ge=0.5, le=0.99)
    cases: int = knob(
        24, "compare", "Cases per suite",
        "How many test cases of each suite to count. Fewer give wider intervals.", ge=4, le=24)
    suites: Annotated[tuple[_Suite, ...], BeforeValidator(as_tuple)] = knob(
        ("correctness", "groundedness", "safety", "format"), "suites and guards", "Suites",
        "A suite is a set of test cases, whose answers a program marks.", min_length=1)
    screens: bool = knob(
        True, "suites and guards", "Guards",
        "Screen prompts and answers, as in production. Off is quicker, and shows the model alone.")

    temperature: float = knob(
        0.8, "false alarms", "Temperature",
        "At 0 a version always agrees with itself. Above it, its score wanders.", "", 0.1, ge=0, le=1.5)
    repeats: int = knob(
        6, "false alarms", "Answers per case",
        "How often each question is asked. A comparison picks two of the answers at random.", ge=2, le=12)

    method: Literal["canary", "A/B by user", "A/B by region"] = knob(
        "canary", "rollout", "Method",
        "A canary release widens or rolls back by itself. A split stays as it is, and leaves the decision to "
        "you.")
    first_share: float = knob(
        0.25, "rollout", "Share of users",
        "The share that gets the candidate at first. A canary release then goes to half, and to all.",
        "", 0.05, ge=0.1, le=0.45)
    per_step: int = knob(
        12, "rollout", "Requests per step",
        "How many requests each version serves before a decision. Fewer expose fewer users, and catch less.",
        ge=5, le=50)
    # fmt: on

    def moot(self) -> Iterator[Moot]:
        if self.method == "A/B by region":
            yield Moot(["first_share"], "one whole region gets the candidate")

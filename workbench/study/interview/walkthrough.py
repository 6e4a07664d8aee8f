"""What a walkthrough file holds. docs/interviews.md describes the format for teachers."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from workbench.gateway.editable import Table
from workbench.study.links import check_link

Layer = Literal["gateway", "pipeline", "compute", "storage", "operations"]
Values = dict[str, Any]  # knobs, by name
_Text = Annotated[str, Field(min_length=1, max_length=20_000)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]

# Each step's title, and its minutes in a mock of 45.
STEPS = {
    "clarify": ("Clarify", 4),
    "estimate": ("Estimate", 5),
    "architecture": ("Architecture", 8),
    "flow": ("Request flow", 5),
    "caching": ("Caching and routing", 4),
    "safety": ("Privacy and safety", 4),
    "observability": ("Observability", 3),
    "failure": ("Failure", 4),
    "twist": ("Twist", 4),
    "follow_ups": ("Follow-ups", 4),
}


class Step(Table):
    prompt: _Text
    tradeoff: str = ""
    mistake: str = ""
    labs: dict[str, Annotated[str, AfterValidator(check_link)]] = Field(default_factory=dict)


class Discussion(Step):
    points: dict[_Text, _Text] = Field(min_length=1, max_length=50)  # the rubric, each with its reasoning


class Question(Table):
    reply: _Text
    changes: Values = Field(default_factory=dict)
    matters: bool = True


class Clarify(Step):
    answer: _Text
    questions: dict[_Text, Question] = Field(min_length=2, max_length=50)

    @property
    def important(self) -> list[str]:
        return [text for text, question in self.questions.items() if question.matters]


class Estimate(Step):
    answer: _Text
    given: tuple[str, ...] = ()  # lines of the estimator, such as "replica.request_s"
    ask: tuple[str, ...] = Field(min_length=1, max_length=20)


class Component(Table):
    layer: Layer
    why: _Text
    wanted: bool = True
    sets: Values = Field(default_factory=dict)


class Brief(Step):
    """A design task. It is simulated if it has a goal and a budget, and estimated if it has limits."""

    answer: _Text
    world: Values = Field(default_factory=dict)  # what the reader cannot change
    settings: Values = Field(default_factory=dict)  # what they can, with its starting value
    reference: Values
    goal: Annotated[float, Field(gt=0, le=1)] | None = None  # the share of requests within the SLO
    budget: _Positive | None = None  # dollars an hour
    limits: dict[str, _Positive] = Field(default_factory=dict)  # the most, for lines of the estimator


class Architecture(Brief):
    components: dict[_Text, Component] = Field(min_length=1, max_length=50)


class Walkthrough(Table):
    title: Annotated[str, Field(min_length=1, max_length=100)]
    question: _Text
    assumed: Values  # the estimator's knobs, until a clarifying question corrects them
    vary: tuple[str, ...] = ()  # those that a mock scales
    clarify: Clarify
    estimate: Estimate
    architecture: Architecture
    flow: Discussion
    caching: Discussion
    safety: Discussion
    observability: Discussion
    failure: Discussion
    twist: Brief
    follow_ups: Discussion

    @property
    def simulated(self) -> bool:
        return not self.architecture.limits

    def step(self, name: str) -> Step:
        step: Step = getattr(self, name)
        return step

    def brief(self, name: str) -> Brief:
        return self.twist if name == "twist" else self.architecture

"""What a routing threshold buys. Both models answer every question once; any threshold then just chooses."""

import tomllib
import uuid
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.resources import DATA
from workbench.core.trace import ENDS_REQUEST
from workbench.core.words import holds_any
from workbench.gateway.routing import Conditions, choose_model
from workbench.labs.background import Experiment
from workbench.labs.gateway.knobs import GatewayKnobs

if TYPE_CHECKING:
    from workbench.bench import Workbench

_ASKING = Knobs(
    max_tokens=32, monitor_abuse=False, cache=False, rag=False, screen_input=False, screen_output=False
)


class Answer(NamedTuple):
    text: str
    right: bool
    cost: Decimal


@dataclass(frozen=True)
class Graded:
    question: str
    difficulty: float
    small: Answer
    large: Answer

    def served(self, threshold: float) -> Answer:
        return self.large if self.difficulty >= threshold else self.small


class Point(NamedTuple):
    threshold: float
    large_share: float
    right_share: float
    cost_per_thousand: float


def at_threshold(graded: list[Graded], threshold: float) -> Point:
    answers = [question.served(threshold) for question in graded]
    return Point(
        threshold,
        sum(question.difficulty >= threshold for question in graded) / len(graded),
        sum(answer.right for answer in answers) / len(graded),
        float(sum(answer.cost for answer in answers)) * 1000 / len(graded),
    )


class Quiz(Experiment[list[Graded]]):
    def __init__(self, bench: "Workbench", knobs: GatewayKnobs | None = None, *, every: int = 1) -> None:
        self._bench = bench
        self.knobs = knobs or GatewayKnobs()
        self._every = every
        super().__init__()

    def _work(self) -> None:
        quiz: dict[str, list[str]] = tomllib.loads((DATA / "quiz.toml").read_text("utf-8"))
        questions = dict(list(quiz.items())[:: self._every])
        small, large = (self._answers(model, questions) for model in ("small", "large"))
        if self._wanted():
            difficulties = [
                choose_model(question, Knobs(), Conditions()).difficulty for question in questions
            ]
            self.latest = list(map(Graded, questions, difficulties, small, large))

    def _answers(self, model: str, questions: dict[str, list[str]]) -> list[Answer]:
        if not self._wanted():
            return []
        knobs = _ASKING.replace(model=model)
        scope = f"quiz/{uuid.uuid4().hex}"
        answers: list[Answer] = []
        streams = [self._bench.stream(question, knobs, scope=scope) for question in questions]
        for stream, accepted in zip(streams, questions.values(), strict=True):
            self.doing = f"The {model} model has answered {len(answers)} of {len(questions)} questions"
            self._await_streams([stream])
            if (reply := stream.result()).outcome in ENDS_REQUEST and self._wanted():
                raise WorkbenchError(reply.reason)
            answers.append(Answer(reply.text, holds_any(reply.text, accepted), reply.cost))
        return answers

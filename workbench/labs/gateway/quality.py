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
from workbench.labs.background import await_streams, experiment, for_tab, report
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


@for_tab("Routing")
@experiment
def grade_answers(bench: "Workbench", knobs: GatewayKnobs | None = None, *, every: int = 1) -> list[Graded]:
    """No knob changes the answers. The threshold only chooses among them afterwards."""
    quiz: dict[str, list[str]] = tomllib.loads((DATA / "quiz.toml").read_text("utf-8"))
    questions = dict(list(quiz.items())[::every])
    small = _answers(bench, "small", questions)
    large = _answers(bench, "large", questions)
    difficulties = [choose_model(question, Knobs(), Conditions()).difficulty for question in questions]
    return list(map(Graded, questions, difficulties, small, large))


def _answers(bench: "Workbench", model: str, questions: dict[str, list[str]]) -> list[Answer]:
    report(f"Asking the {model} model")
    knobs = _ASKING.replace(model=model)
    scope = f"quiz/{uuid.uuid4().hex}"
    streams = [bench.stream(question, knobs, scope=scope) for question in questions]
    answers: list[Answer] = []
    try:
        for stream, accepted in zip(streams, questions.values(), strict=True):
            (reply,) = await_streams([stream])
            report(f"The {model} model has answered {len(answers) + 1} of {len(questions)} questions")
            if reply.outcome in ENDS_REQUEST:
                raise WorkbenchError(reply.reason)
            answers.append(Answer(reply.text, holds_any(reply.text, accepted), reply.cost))
    finally:
        for stream in streams:
            stream.close()
    return answers

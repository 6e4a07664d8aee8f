"""One reader's go at one walkthrough, as it is stored. A new field needs a default, so that old ones open."""

import time
import uuid
from typing import Literal

from pydantic import BaseModel, Field

from workbench.course.interview.trial import Check
from workbench.course.interview.walkthrough import STEPS, Grade
from workbench.course.whiteboard.diagram import Diagram
from workbench.course.whiteboard.parts import Values

Mode = Literal["guided", "mock", "review"]


class Design(BaseModel):
    diagram: Diagram | None = None
    # An attempt in stored format 1 has these in place of a diagram.
    components: list[str] = []
    settings: Values = {}
    checks: list[Check] | None = None  # from the run of just this design, if it has had one


class Attempt(BaseModel):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    name: str
    source: str = Field(repr=False)  # the walkthrough as it then was, so that editing its file spoils nothing
    mode: Mode = "guided"
    minutes: int = 0  # of a mock
    seed: int = 0
    steps: list[str] = list(STEPS)
    started_at: float = Field(default_factory=time.time)
    ended_at: float | None = None

    at_step: str = "clarify"
    asked: list[str] = []
    guesses: dict[str, str] = {}
    designs: dict[str, Design] = {}
    notes: dict[str, str] = {}
    # Versions that another tab's edit displaced, or that came after their step was closed
    other_guesses: dict[str, list[str]] = {}
    other_notes: dict[str, list[str]] = {}
    covered: dict[str, list[str]] = {}  # the rubric's points that the reader says they made
    committed: list[str] = []  # the requirements that they picked
    grades: dict[str, Grade] = {}  # that they give their own deep dives, by question
    answered_at: dict[str, float] = {}  # a step is closed from then on
    marks: dict[str, float] = {}

"""One reader's go at one walkthrough, as it is stored. A new field needs a default, so that old ones open."""

import time
import uuid
from typing import Any, Literal

from pydantic import BaseModel, Field

from workbench.study.interview.design import Check
from workbench.study.interview.walkthrough import STEPS

Mode = Literal["guided", "mock", "review"]


class Design(BaseModel):
    components: list[str] = []
    settings: dict[str, Any] = {}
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
    covered: dict[str, list[str]] = {}  # the rubric's points that the reader says they made
    answered_at: dict[str, float] = {}  # a step is closed from then on
    marks: dict[str, float] = {}

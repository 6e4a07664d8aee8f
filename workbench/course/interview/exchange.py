"""One question, its answer, and what the interviewer made of it. A transcript is a list of them."""

from typing import Literal

from pydantic import BaseModel

from workbench.marking.marks import Verdict

# Why the interviewer asked.
Move = Literal[
    "question",  # a topic's own
    "more",  # for another clarifying question
    "nudge",
    "why",
    "what_if",
    "contradiction",
    "overpromise",
    "nonsense",
    "bluff",
    "figure_off",
    "figure_unread",
    "drawing",
    "harder",
    "revision",  # nobody asked: the candidate added something
]


class Finding(BaseModel):
    point: str  # as the walkthrough has it, before any figure is filled in
    verdict: Verdict
    quote: str = ""


class Heard(BaseModel):
    findings: list[Finding] = []
    flaw: Literal["", "nonsense", "bluff"] = ""
    figure: str = ""  # in an estimate
    unanswered: list[str] = []  # clarifying questions that no fact answers
    wants_to_go_on: bool = False
    marker: str = ""  # its name, if one was used

    def with_verdict(self, verdict: Verdict) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict == verdict]


class Exchange(BaseModel):
    topic: str  # its key, which begins with its step
    move: Move
    question: str = ""
    about: str = ""  # the point, or the fault in a drawing, that prompted it
    answer: str | None = None  # None until there is one, and empty if the candidate passed
    heard: Heard | None = None  # None until the answer has been marked
    reply: str = ""

    @property
    def step(self) -> str:
        return self.topic.partition(" ")[0]

    @property
    def is_unheard(self) -> bool:
        return self.answer is not None and self.heard is None

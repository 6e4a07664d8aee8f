"""An interview's rules: act, then see the answer. Marks come from checks and from the reader's own ticks."""

import random
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from workbench.study.interview.attempt import Attempt, Design, Mode
from workbench.study.interview.catalogue import read_walkthrough
from workbench.study.interview.design import Task
from workbench.study.interview.facts import Facts, facts_after
from workbench.study.interview.guesses import Checked, check_guess
from workbench.study.interview.walkthrough import STEPS, Discussion

MAX_NOTE_CHARACTERS = 20_000
_DESIGN_STEPS = ("architecture", "twist")


def new_attempt(name: str, source: str, mode: Mode, minutes: int = 0, step: str | None = None) -> Attempt:
    """Only guided mode keeps the file's own numbers. A review is of one step."""
    steps, seed = [step] if step else list(STEPS), 0 if mode == "guided" else random.randrange(1, 2**31)
    return Attempt(
        name=name, source=source, mode=mode, minutes=minutes, seed=seed, steps=steps, at_step=steps[0]
    )


class Interview:
    def __init__(self, attempt: Attempt, now: float) -> None:
        self.attempt, self.walkthrough, self._now = attempt, read_walkthrough(attempt.source), now
        self.truth = facts_after(self.walkthrough, seed=attempt.seed)

    @property
    def seconds_left(self) -> float | None:
        attempt = self.attempt
        running = attempt.mode == "mock" and attempt.ended_at is None
        return max(0.0, attempt.started_at + 60 * attempt.minutes - self._now) if running else None

    def is_open(self, step: str) -> bool:
        return step not in self.attempt.answered_at and self.seconds_left != 0

    def is_revealed(self, step: str) -> bool:
        """A mock shows no answer until it is over."""
        return step in self.attempt.answered_at and self.seconds_left is None

    @property
    def reached(self) -> list[str]:
        """Steps come in order, since each builds on the one before."""
        return self.attempt.steps[: len(self.attempt.answered_at) + 1]

    @property
    def asked(self) -> list[str]:
        """A review of a later step begins with every answer known."""
        return (
            self.attempt.asked
            if "clarify" in self.attempt.steps
            else list(self.walkthrough.clarify.questions)
        )

    @property
    def known(self) -> Facts:
        return facts_after(self.walkthrough, self.asked, self.attempt.seed)

    @property
    def questions(self) -> list[str]:
        return self._shuffled(list(self.walkthrough.clarify.questions))

    @property
    def components(self) -> list[str]:
        return self._shuffled(list(self.walkthrough.architecture.components))

    @property
    def questions_left(self) -> int:
        """One more than matter, so that a single wasted question is forgiven."""
        return len(self.walkthrough.clarify.important) + 1 - len(self.attempt.asked)

    @property
    def estimates(self) -> list[Checked]:
        known, guesses = self.known, self.attempt.guesses
        return [
            check_guess(guesses.get(name, ""), known.line(name)) for name in self.walkthrough.estimate.ask
        ]

    def task(self, step: str) -> Task:
        return Task(self.walkthrough, step, self.attempt.seed)

    def design(self, step: str) -> Design:
        """The twist begins from the reader's architecture, or in a review from the reference."""
        if step in self.attempt.designs:
            return self.attempt.designs[step]
        if "architecture" not in self.attempt.steps:
            first = self.task("architecture")
            return Design(components=first.wanted, settings=first.reference)
        return self.attempt.designs.get("architecture", Design()).model_copy(update={"checks": None})

    def go_to(self, step: str) -> None:
        if step in self.reached or (step not in STEPS and self.seconds_left is None):  # or to the report
            self.attempt.at_step = step

    def ask(self, question: str) -> None:
        if self.is_open("clarify") and self.questions_left and question not in self.attempt.asked:
            self.attempt.asked.append(question)

    def guess(self, line: str, text: str) -> None:
        if self.is_open("estimate"):
            self.attempt.guesses[line] = text

    def write(self, step: str, text: str) -> None:
        if self.is_open(step):
            self.attempt.notes[step] = text[:MAX_NOTE_CHARACTERS]

    def redesign(self, step: str, components: Sequence[str], settings: dict[str, Any]) -> None:
        if self.is_open(step):
            self.attempt.designs[step] = Design(components=list(components), settings=settings)

    def run(self, step: str) -> None:
        if step not in self.attempt.answered_at:
            design = self.attempt.designs[step] = self.design(step)
            design.checks = list(self.task(step).trial(design.components, design.settings).checks)

    def tick(self, step: str, point: str, made: bool) -> None:
        if self.is_revealed(step):
            others = [other for other in self.attempt.covered.get(step, ()) if other != point]
            self.attempt.covered[step] = others + [point] * made
            self.attempt.marks[step] = self._mark(step)

    def answer(self, step: str) -> None:
        """Close a step, and mark it."""
        if step not in self.attempt.answered_at:
            if step in _DESIGN_STEPS and (design := self.design(step)).components and design.checks is None:
                self.run(step)
            self.attempt.answered_at[step], self.attempt.marks[step] = self._now, self._mark(step)
        if self.attempt.ended_at is None and set(self.attempt.steps) <= self.attempt.answered_at.keys():
            deadline = self.attempt.started_at + 60 * self.attempt.minutes
            self.attempt.ended_at = min(self._now, deadline) if self.attempt.mode == "mock" else self._now

    def finish(self) -> None:
        for step in self.attempt.steps:
            self.answer(step)

    @property
    def score(self) -> float | None:
        return fmean(self.attempt.marks.values()) if self.attempt.marks else None

    def _mark(self, step: str) -> float:
        if isinstance(part := self.walkthrough.step(step), Discussion):
            return len(part.points.keys() & self.attempt.covered.get(step, ())) / len(part.points)
        if step == "clarify":
            return fmean(text in self.attempt.asked for text in self.walkthrough.clarify.important)
        if step == "estimate":
            return fmean(estimate.mark for estimate in self.estimates)
        design, wanted = self.design(step), self.task(step).wanted
        works = float(bool(design.checks) and all(check.met for check in design.checks or ()))
        # Picking everything must not pay, so each needless component cancels a needed one.
        chosen = max(0, sum(1 if name in wanted else -1 for name in design.components)) / len(wanted)
        return works if step == "twist" else (works + chosen) / 2

    def _shuffled(self, names: list[str]) -> list[str]:
        """A file lists the good ones first."""
        return random.Random(self.attempt.seed).sample(names, len(names))

"""An interview's rules: act, then see the answer. Marks come from checks and from the reader's own ticks."""

import random
from collections.abc import Callable, Collection
from functools import cached_property
from statistics import fmean

from workbench.course.interview.attempt import Attempt, Design, Mode
from workbench.course.interview.catalogue import read_walkthrough
from workbench.course.interview.design import Task
from workbench.course.interview.estimates import Checked, check_guess
from workbench.course.interview.facts import Facts, facts_after
from workbench.course.interview.trial import trial
from workbench.course.interview.walkthrough import (
    STEPS,
    TOPICS,
    DeepDives,
    Discussion,
    Grade,
    Requirements,
    Walkthrough,
)
from workbench.course.whiteboard.diagram import Diagram
from workbench.course.whiteboard.layout import blank
from workbench.course.whiteboard.parts import USERS
from workbench.course.whiteboard.wiring import follow
from workbench.ui.versions import Versions

MAX_NOTE_CHARACTERS = 20_000
DESIGN_STEPS = ("architecture", "twist")
_TOPICS_IN_A_MOCK = 2
_GRADE_MARKS = {"weak": 0.25, "good": 0.7, "great": 1.0}


def new_attempt(name: str, source: str, mode: Mode, minutes: int = 0, step: str | None = None) -> Attempt:
    """Only guided mode keeps the file's own numbers. A review is of one step."""
    walkthrough = read_walkthrough(source)
    seed = 0 if mode == "guided" else random.randrange(1, 2**31)
    steps = [step] if step else walkthrough.steps
    if mode == "mock" and walkthrough.deep_dives:  # a real interviewer has time for only some topics
        left_out = random.Random(seed).sample(TOPICS, len(TOPICS) - _TOPICS_IN_A_MOCK)
        steps = [one for one in steps if one not in left_out]
    return Attempt(
        name=name, source=source, mode=mode, minutes=minutes, seed=seed, steps=steps, at_step=steps[0]
    )


def note_key(step: str, question: str) -> str:
    return f"{step} {question}"


class Interview:
    def __init__(self, attempt: Attempt, now: float) -> None:
        self.attempt = attempt
        self._now = now

    @cached_property
    def walkthrough(self) -> Walkthrough:
        return read_walkthrough(self.attempt.source)

    @cached_property
    def truth(self) -> Facts:
        return facts_after(self.walkthrough, seed=self.attempt.seed)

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
    def requirements(self) -> list[str]:
        part = self.walkthrough.requirements
        return self._shuffled([*part.wanted, *part.tempting]) if part else []

    def minutes_for(self, step: str) -> int:
        """Its share of a mock."""
        return round(STEPS[step][1] * self.attempt.minutes / sum(STEPS[one][1] for one in self.attempt.steps))

    @property
    def questions_left(self) -> int:
        """One more than matter, so that a single wasted question is forgiven."""
        return len(self.walkthrough.clarify.important) + 1 - len(self.attempt.asked)

    @property
    def estimates(self) -> list[Checked]:
        """Outside a mock, the answer to Clarify gave the true numbers away, so either basis counts."""
        bases = [self.known] if self.attempt.mode == "mock" else [self.known, self.truth]
        return [
            max(
                (check_guess(self.attempt.guesses.get(name, ""), facts.line(name)) for facts in bases),
                key=lambda checked: checked.mark,
            )
            for name in self.walkthrough.estimate.ask
        ]

    def task(self, step: str) -> Task:
        return Task(self.walkthrough, step, self.attempt.seed)

    def diagram(self, step: str) -> Diagram:
        """The twist begins from the reader's architecture, or in a review from the reference."""
        designs = self.attempt.designs
        if design := designs.get(step, designs.get("architecture")):
            return design.diagram or self.task(step).drawing_of(design.components, design.settings)
        first = self.task("architecture")
        return blank(first.parts) if "architecture" in self.attempt.steps else first.reference

    def has_run(self, step: str) -> bool:
        return step in self.attempt.designs and self.attempt.designs[step].checks is not None

    def go_to(self, step: str) -> None:
        if step in self.reached or (step not in STEPS and self.seconds_left is None):  # or to the report
            self.attempt.at_step = step

    def ask(self, question: str) -> None:
        if self.is_open("clarify") and self.questions_left and question not in self.attempt.asked:
            self.attempt.asked.append(question)

    def guesses_at(self, line: str) -> Versions:
        return Versions(self.attempt.guesses.get(line, ""), self.attempt.other_guesses.get(line, []))

    def guess(self, line: str, text: str, replaces: Collection[str] | None = None) -> None:
        edited = self._edited("estimate", self.guesses_at(line), text, replaces)
        self.attempt.other_guesses[line] = list(edited.others)
        if self.is_open("estimate"):
            self.attempt.guesses[line] = edited.current

    def commit(self, requirement: str, picked: bool) -> None:
        if self.is_open("requirements"):
            others = [other for other in self.attempt.committed if other != requirement]
            self.attempt.committed = [*others, requirement] if picked else others

    def notes_on(self, about: str) -> Versions:
        """`about` is a step, or one of its questions as `note_key` names it."""
        return Versions(self.attempt.notes.get(about, ""), self.attempt.other_notes.get(about, []))

    def write(self, about: str, text: str, replaces: Collection[str] | None = None) -> None:
        step = about.partition(" ")[0]
        edited = self._edited(step, self.notes_on(about), text[:MAX_NOTE_CHARACTERS], replaces)
        self.attempt.other_notes[about] = list(edited.others)
        if self.is_open(step):
            self.attempt.notes[about] = edited.current

    def _edited(self, step: str, stored: Versions, text: str, replaces: Collection[str] | None) -> Versions:
        """A closed step's answer stands, but the words that came late are kept beside it."""
        if replaces is None:
            replaces = [stored.current]
        if self.is_open(step):
            return stored.with_current(text, replaces)
        return stored.with_other(text, replaces)

    def redesign(self, step: str, change: Callable[[Diagram], Diagram]) -> None:
        """A run's results stand until the drawing would run otherwise, so moving a box keeps them."""
        if not self.is_open(step):
            return
        parts = self.task(step).parts
        was = self.diagram(step)
        now = change(was)
        if any(box.part not in parts for box in now.boxes) or [b.part for b in now.boxes].count(USERS) != 1:
            return
        checks = self.attempt.designs[step].checks if self.has_run(step) else None
        alike = follow(was, parts).behaviour == follow(now, parts).behaviour
        self.attempt.designs[step] = Design(diagram=now, checks=checks if alike else None)

    def run(self, step: str) -> None:
        if step not in self.attempt.answered_at:
            diagram = self.diagram(step)
            checks = trial(self.task(step), diagram).checks
            self.attempt.designs[step] = Design(diagram=diagram, checks=list(checks))

    def tick(self, step: str, point: str, made: bool) -> None:
        if self.is_revealed(step):
            others = [other for other in self.attempt.covered.get(step, ()) if other != point]
            self.attempt.covered[step] = [*others, point] if made else others
            self.attempt.marks[step] = self._mark(step)

    def grade(self, question: str, grade: Grade | None) -> None:
        if self.is_revealed("deep_dives"):
            self.attempt.grades.pop(question, None)
            if grade:
                self.attempt.grades[question] = grade
            self.attempt.marks["deep_dives"] = self._mark("deep_dives")

    def answer(self, step: str) -> None:
        """Close a step, and mark it."""
        if step not in self.attempt.answered_at:
            if step in DESIGN_STEPS:
                self.run(step)
            self.attempt.answered_at[step] = self._now
            self.attempt.marks[step] = self._mark(step)
        if self.attempt.ended_at is None and set(self.attempt.steps) <= self.attempt.answered_at.keys():
            deadline = self.attempt.started_at + 60 * self.attempt.minutes
            self.attempt.ended_at = min(self._now, deadline) if self.attempt.mode == "mock" else self._now

    def finish(self) -> None:
        for step in self.attempt.steps:
            self.answer(step)

    @property
    def marks(self) -> dict[str, float]:
        """Without the steps that wait for the reader's own ticks or grades."""
        attempt = self.attempt
        spoken = {step for step in attempt.marks if isinstance(self.walkthrough.step(step), Discussion)}
        waiting = spoken - attempt.covered.keys()
        if not attempt.grades:
            waiting.add("deep_dives")
        return {step: mark for step, mark in attempt.marks.items() if step not in waiting}

    @property
    def to_mark(self) -> list[str]:
        """A finished mock's rubrics, which the reader has yet to see. Elsewhere, no tick means a miss."""
        if self.attempt.mode != "mock" or not self.attempt.ended_at:
            return []
        marks = self.marks
        return [step for step in self.attempt.steps if step not in marks]

    @property
    def score(self) -> float | None:
        marks = self.marks
        return fmean(marks.values()) if marks else None

    def _mark(self, step: str) -> float:
        attempt = self.attempt
        part = self.walkthrough.step(step)
        if isinstance(part, Discussion):
            return len(part.points.keys() & attempt.covered.get(step, ())) / len(part.points)
        if isinstance(part, Requirements):
            # Picking everything must not pay, so the share of tempting ones is taken off.
            right = fmean(text in attempt.committed for text in part.wanted)
            wrong = fmean(text in attempt.committed for text in part.tempting)
            return max(0, right - wrong)
        if isinstance(part, DeepDives):
            return fmean(_GRADE_MARKS.get(attempt.grades.get(question, ""), 0) for question in part.dives)
        if step == "clarify":
            return fmean(text in attempt.asked for text in self.walkthrough.clarify.important)
        if step == "estimate":
            return fmean(estimate.mark for estimate in self.estimates)
        return trial(self.task(step), self.diagram(step)).mark

    def _shuffled(self, names: list[str]) -> list[str]:
        """A file lists the good ones first."""
        return random.Random(self.attempt.seed).sample(names, len(names))

"""Let a person judge two versions without knowing which is which."""

import random
import uuid
from typing import Literal, NamedTuple

from workbench.core.errors import InvalidInput
from workbench.evals.paired import Comparison, compare
from workbench.evals.report import Report

Vote = Literal["left", "right", "tie"]


class Shown(NamedTuple):
    prompt: str
    left: str
    right: str


class BlindReview:
    """The order and the sides are drawn by lot, since people favour the first answer that they read."""

    def __init__(self, report: Report, seed: int | None = None) -> None:
        self.id = uuid.uuid4().hex
        self.report = report
        rng = random.Random(seed)
        differing = [pair for pair in report.pairs if pair.baseline.text != pair.candidate.text]
        self._draw = [(pair, rng.choice(("left", "right"))) for pair in rng.sample(differing, len(differing))]
        self.votes: list[tuple[bool, bool]] = []  # whether the baseline won, and whether the candidate did

    @property
    def left_to_see(self) -> int:
        return len(self._draw) - len(self.votes)

    def next(self) -> Shown | None:
        if not self.left_to_see:
            return None
        pair, candidates_side = self._draw[len(self.votes)]
        if candidates_side == "left":
            return Shown(pair.case.prompt, left=pair.candidate.text, right=pair.baseline.text)
        return Shown(pair.case.prompt, left=pair.baseline.text, right=pair.candidate.text)

    def vote(self, better: Vote) -> None:
        if better not in ("left", "right", "tie") or not self.left_to_see:
            raise InvalidInput("A vote is left, right or tie, for a pair that is still to be seen.")
        candidates_side = self._draw[len(self.votes)][1]
        candidate_won = better == candidates_side
        baseline_won = not candidate_won and better != "tie"
        self.votes.append((baseline_won, candidate_won))

    def result(self) -> Comparison:
        if not self.votes:
            raise InvalidInput("There are no votes yet.")
        return compare("your votes", self.votes, self.report.confidence)

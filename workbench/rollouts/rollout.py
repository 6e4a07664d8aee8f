"""A rollout's rules, with no store or clock: who gets the candidate, and when a canary moves.

A new model or prompt can pass every offline test and still fail on real traffic. So it first gets a share of
the users, while the rest stay on the control. Both sides meet the same traffic at the same time, so a bad
hour hurts them alike, and a difference is the version's own. A split keeps its share until someone decides.
A canary widens by itself, and rolls back if the candidate has more faults than chance would explain.

A canary is judged once at each step, when both sides have enough requests. Looking after every request
would, sooner or later, find a bad patch in any version.
"""

import hashlib
from collections import Counter
from fractions import Fraction
from math import comb
from typing import Literal

from pydantic import BaseModel

FALSE_ALARMS = 0.05  # the most that a sound version risks, over all of a canary's steps
BROKEN = 0.75  # with this share of faults a candidate is rolled back, however the control is doing


class Tally(BaseModel):
    requests: int = 0
    faults: dict[str, int] = {}  # a request counts under its first fault alone
    seconds: float = 0.0
    dollars: float = 0.0

    @property
    def bad(self) -> int:
        return sum(self.faults.values())

    @property
    def is_broken(self) -> bool:
        """Two sides that both fail look alike, so a comparison alone would pass them."""
        return self.requests > 0 and self.bad >= BROKEN * self.requests

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            requests=self.requests + other.requests,
            faults=Counter(self.faults) + Counter(other.faults),
            seconds=self.seconds + other.seconds,
            dollars=self.dollars + other.dollars,
        )


class Phase(BaseModel):
    """The time spent at one share of the traffic."""

    share: float
    control: Tally = Tally()
    candidate: Tally = Tally()
    decision: str = ""

    @property
    def p_value(self) -> float:
        """Fisher's exact test: were the sides alike, how often would the candidate get so many faults?"""
        bad = self.control.bad + self.candidate.bad
        size = self.candidate.requests
        everyone = size + self.control.requests
        # Of all the ways to deal these requests to the two sides, count those as bad for the candidate.
        as_unlucky = range(self.candidate.bad, min(bad, size) + 1)
        ways = sum(comb(bad, got) * comb(everyone - bad, size - got) for got in as_unlucky)
        return float(Fraction(ways, comb(everyone, size)))


class Rollout(BaseModel):
    """Stored as JSON, so a new field needs a default."""

    name: str
    control: str
    candidate: str
    phases: list[Phase]
    state: Literal["running", "released", "rolled back"] = "running"
    regions: list[str] = []  # if given, these get the candidate, in place of a share of the users
    steps: list[float] = []  # a canary's shares
    per_step: int = 0
    slo_s: float | None = None
    scope: str = ""
    label_was: int | None = None  # the version that its release moved the control's label from

    @property
    def share(self) -> float:
        return {"running": self.phases[-1].share, "released": 1.0, "rolled back": 0.0}[self.state]

    def chooses(self, user: str, region: str) -> bool:
        """A user's place on the line from 0 to 1 is fixed, so widening never sends anyone back."""
        if self.regions and self.state == "running":
            return region.strip().lower() in self.regions
        digest = hashlib.sha256(ascii((self.control, self.candidate, user)).encode()).digest()
        place = int.from_bytes(digest[:6]) / 2**48
        return place < self.share

    def judge(self) -> None:
        phase = self.phases[-1]
        fewest = min(phase.control.requests, phase.candidate.requests)
        if self.state != "running" or not self.steps or fewest < self.per_step:
            return
        # Each step is another chance of a false alarm, so they share the allowance (a Bonferroni correction).
        threshold = FALSE_ALARMS / len(self.steps)
        if phase.candidate.is_broken or phase.p_value < threshold:
            phase.decision = "rolled back"
            self.state = "rolled back"
        elif len(self.phases) == len(self.steps):
            phase.decision = "released"
            self.state = "released"
        else:
            phase.decision = "widened"
            next_share = self.steps[len(self.phases)]
            self.phases.append(Phase(share=next_share))

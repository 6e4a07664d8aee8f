"""A lab's prediction, put to the whole class."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from workbench.experiments.export import as_csv
from workbench.experiments.manifest import Prediction


@dataclass(eq=False)
class Poll:
    topic: str  # the link to its lab
    prediction: Prediction
    votes: dict[str, str] = field(default_factory=dict)  # by tenant
    open: bool = True
    result: str | None = None  # what the instructor's own run bore out

    def vote(self, tenant: str, option: str) -> bool:
        """Only a student's first vote counts, and only while the poll is open."""
        if counts := self.open and tenant not in self.votes and option in self.prediction.options:
            self.votes[tenant] = option
        return counts

    @property
    def tally(self) -> dict[str, int]:
        counts = Counter(list(self.votes.values()))
        return {option: counts[option] for option in self.prediction.options}


def polls_csv(polls: Sequence[Poll]) -> bytes:
    """Counts alone, since a vote is not a mark."""
    rows = (
        (number, poll.prediction.question, option, votes, poll.result or "")
        for number, poll in enumerate(polls, start=1)
        for option, votes in poll.tally.items()
    )
    return as_csv(["poll", "question", "option", "votes", "result"], rows)

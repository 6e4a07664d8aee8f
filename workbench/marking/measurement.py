"""How often our marker is wrong, as `benchmarks/mocks.py` last measured it on whole interviews."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

from workbench.core.resources import DATA

_FILE = DATA / "marking" / "measured.json"


@dataclass(frozen=True)
class Measurement:
    """Counts of pairs of an answer and a point, from questions that the marker was not fitted on."""

    pairs: int
    unsure: int
    wrong: int  # it was sure, and gave or withheld credit wrongly

    @classmethod
    def of(cls, marked: Sequence[tuple[str, str]]) -> Self:
        """Each is a pair's label and the marker's verdict."""
        sure = [(label, verdict) for label, verdict in marked if verdict != "unsure"]
        wrong = sum((label == "made") != (verdict == "made") for label, verdict in sure)
        return cls(len(marked), len(marked) - len(sure), wrong)

    @classmethod
    def stored(cls) -> Self:
        return cls(**json.loads(_FILE.read_text(encoding="utf-8")))

    def store(self) -> None:
        _FILE.write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="utf-8")

    @property
    def share_unsure(self) -> float:
        return self.unsure / self.pairs

    @property
    def share_wrong(self) -> float:
        """Of those where it was sure."""
        return self.wrong / max(1, self.pairs - self.unsure)

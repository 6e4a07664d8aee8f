"""What all the parts of one simulation count together."""

from collections import Counter
from dataclasses import dataclass, field

from workbench.sim.cluster.gaps import GapHistogram


@dataclass
class Meter:
    gaps: GapHistogram = field(default_factory=GapHistogram)
    # How often each thing happened, such as "cold start". It shows which knobs never came into play.
    events: Counter[str] = field(default_factory=Counter)

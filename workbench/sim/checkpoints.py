"""How often a large run should save. Too often, and it stands still. Too seldom, and failures cost hours.

Say that a save pauses the run for C seconds, saves are T apart, and failures come M apart on average. Saving
wastes C / T of the time. A failure loses half an interval on average, which wastes T / 2M. The sum is least
where the two are equal, at T = sqrt(2 * C * M), which is Young's rule. This module tries it against simulated
failures.
"""

import math
import random
from dataclasses import dataclass
from typing import NamedTuple

from workbench.core.knobset import Moot
from workbench.training.knobs import TrainingKnobs

_FAILURES = 2_000
_POINTS = 25


class Waste(NamedTuple):
    """Shares of the run's time."""

    interval_s: float
    saving: float
    lost_work: float
    restarting: float

    @property
    def total(self) -> float:
        return self.saving + self.lost_work + self.restarting


@dataclass(frozen=True)
class Intervals:
    between_failures_s: float
    rule_s: float  # Young's rule: the square root of twice the pause times the time between failures
    points: list[Waste]

    @property
    def best(self) -> Waste:
        return min(self.points, key=lambda point: point.total)


def try_intervals(knobs: TrainingKnobs) -> Intervals:
    """Every interval meets the same simulated failures, which are independent and spare a restart."""
    read = [*knobs.in_group("checkpoints"), "seed"]
    knobs.notice_ignored(Moot(knobs.all_but(read), f"try_intervals reads only {', '.join(read)}"))
    between_s = knobs.gpu_life_h * 3600 / knobs.fleet_gpus
    rng = random.Random(knobs.seed)
    lives = [rng.expovariate(1 / between_s) for _ in range(_FAILURES)]
    rule_s = math.sqrt(2 * knobs.pause_s * between_s)
    intervals = (rule_s * 16 ** (2 * point / (_POINTS - 1) - 1) for point in range(_POINTS))
    return Intervals(between_s, rule_s, [_waste(interval_s, lives, knobs) for interval_s in intervals])


def _waste(interval_s: float, lives: list[float], knobs: TrainingKnobs) -> Waste:
    cycle_s = interval_s + knobs.pause_s
    restarting_s = len(lives) * knobs.restart_s
    saves = sum(life // cycle_s for life in lives)
    saving_s = saves * knobs.pause_s
    lost_s = sum(lives) - saves * cycle_s  # what each life did after its last save
    whole_s = sum(lives) + restarting_s
    return Waste(interval_s, saving_s / whole_s, lost_s / whole_s, restarting_s / whole_s)

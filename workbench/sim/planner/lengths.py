"""Lengths that vary, reduced to the few figures that a plan needs.

Real lengths have a long tail, and are taken to be log-normal, as in the simulator. That costs in three ways:

- A TTFT target for nine requests in ten must hold for a long prompt, and not only for the mean one. At a
  spread of 0.6, one prompt in ten is over 1.8 times the mean. More replicas do not read it any sooner.
- Attention's work grows with the square of a prompt's length, and the mean square exceeds the squared mean.
- An arrival is more likely to find a long job ahead of it than a short one, so queues are slower by that
  same ratio. This is the Pollaczek-Khinchine formula.
"""

import functools
import math
from statistics import NormalDist, fmean
from typing import NamedTuple

from workbench.sim.planner.knobs import PlannerKnobs

_SAMPLES = 200


class Lengths(NamedTuple):
    long: int  # one in ten is longer
    longest: int  # one in a hundred is longer
    unevenness: float  # the mean square over the squared mean, which is 1 if all are equal


def prompt_lengths(knobs: PlannerKnobs, max_context: int) -> Lengths:
    return _lengths(knobs.input, knobs.spread, max_context - knobs.output)


def answer_lengths(knobs: PlannerKnobs, max_context: int) -> Lengths:
    return _lengths(knobs.output, knobs.spread, max_context - knobs.input)


def new_tokens(knobs: PlannerKnobs, length: int | None = None) -> int:
    """The part of a prompt that is not cached. By default, of the mean prompt."""
    length = length or knobs.input
    return length - int(length * knobs.prefix_hit_rate)


@functools.lru_cache(maxsize=256)
def _lengths(mean: int, spread: float, most: int) -> Lengths:
    """The tail is cut off at `most`, since no request can be longer than the model's context."""

    def quantile(share: float) -> int:
        factor = math.exp(spread * NormalDist().inv_cdf(share) - spread**2 / 2)
        return max(1, min(most, round(mean * factor)))

    sample = [quantile((at + 0.5) / _SAMPLES) for at in range(_SAMPLES)]
    unevenness = fmean(length**2 for length in sample) / fmean(sample) ** 2
    return Lengths(quantile(0.9), quantile(0.99), unevenness)

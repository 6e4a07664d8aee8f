"""Under overload, give everyone a little less before giving anyone nothing.

A queue does not add capacity. Once requests arrive faster than they finish, it only grows, until answers
are written for callers who have already left. New GPUs take minutes to start, so in the meantime the work
itself must shrink.

A model's work can shrink in ways that most services' cannot. A request holds its place in the batch for one
step per token, so a shorter answer frees it sooner. A smaller model takes less time per step, and a cached
answer takes none. Only when all that is not enough are requests refused, which is called shedding load.
"""

from enum import IntEnum

SHORT_ANSWER_TOKENS = 48


class Degradation(IntEnum):
    """Each includes those before it."""

    FULL_SERVICE = 0
    SHORTER_ANSWERS = 1
    SMALL_MODEL = 2
    CACHED_ONLY = 3
    SHED = 4


def step_down(load: float, priority: int) -> Degradation:
    """`load` is requests in flight over capacity. A higher priority puts the last two levels off."""
    grace = 0.5 * priority
    if load >= 1.75 + grace:
        return Degradation.SHED
    if load >= 1.5 + grace:
        return Degradation.CACHED_ONLY
    if load >= 1.25:
        return Degradation.SMALL_MODEL
    if load >= 1.0:
        return Degradation.SHORTER_ANSWERS
    return Degradation.FULL_SERVICE

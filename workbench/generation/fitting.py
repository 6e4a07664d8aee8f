"""Fit a conversation and its passages into the room that the answer leaves.

A model remembers nothing between requests, so a chat sends its whole history every time, and sooner or
later that outgrows the context window. Something must then go. The system prompt and the question are never
cut. The oldest turns go first, each question with its answer, and then the weakest passages.

Because the order is fixed, one number describes any prompt: how many cuts were made. Counting tokens means
running the template and the tokenizer, so that number is found by bisection rather than one cut at a time.
"""

import bisect
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from workbench.core.conversation import TURNS, Message, Passage
from workbench.generation.hierarchy import with_notes


@dataclass(frozen=True)
class Fit:
    messages: list[Message]
    passages: list[Passage]
    dropped_turns: int
    dropped: list[Message]


def fit_to_window(
    messages: Sequence[Message],
    passages: Sequence[Passage],
    count_tokens: Callable[[Sequence[Message]], int],
    room: int,
    place: Callable[[Sequence[Message], Sequence[Passage]], list[Message]] = with_notes,
) -> Fit:
    """The fullest prompt that fits, or the barest one if none does."""
    questions = [at for at, message in enumerate(messages) if message.role == "user"]
    turn_starts = [0, *questions[1:]]  # the first turn includes whatever precedes its question
    earlier_turns = len(turn_starts) - 1

    @functools.cache
    def after_cuts(cuts: int) -> Fit:
        dropped_turns = min(cuts, earlier_turns)
        dropped_passages = cuts - dropped_turns
        kept = list(passages[: len(passages) - dropped_passages])

        # Instructions stay, wherever in the conversation they are.
        start = turn_starts[dropped_turns]
        history = [one for at, one in enumerate(messages[:-1]) if at >= start or one.role not in TURNS]
        dropped = [message for message in messages[:start] if message.role in TURNS]
        return Fit(place([*history, messages[-1]], kept), kept, dropped_turns, dropped)

    def fits(cuts: int) -> bool:
        return count_tokens(after_cuts(cuts).messages) <= room

    if fits(0):
        return after_cuts(0)
    # Each cut shortens the prompt, so a binary search finds the fewest that will do.
    most_cuts = earlier_turns + len(passages)
    fewest_cuts = bisect.bisect_left(range(most_cuts), True, key=fits)
    return after_cuts(fewest_cuts)

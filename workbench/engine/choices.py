"""Guided choice: the answer must be one of a few given texts, as with vLLM's `guided_choice`.

It is the simplest grammar there is. Before each draw, only the tokens that continue one of the texts keep
their chance. The model still runs for every token, and it decides wherever two texts part or one may end.

What is allowed follows from the answer so far and from nothing else. So a draft token can be judged, and a
stored beginning continued, with no state to wind back.
"""

from collections.abc import Collection, Sequence


def next_tokens(
    choices: Sequence[Sequence[int]], answer: Sequence[int], end_tokens: Collection[int]
) -> set[int]:
    """The tokens that may follow the answer so far."""
    written = len(answer)
    allowed: set[int] = set()
    for choice in choices:
        if list(choice[:written]) != list(answer):
            continue
        if len(choice) > written:
            allowed.add(choice[written])
        else:
            allowed.update(end_tokens)
    # No choice matches after a draft token that is about to be rejected, and that row is thrown away.
    return allowed or set(end_tokens)

"""Cut or refuse what cannot fit the window, before the guards spend seconds on reading it.

The model and its tokenizer are not known yet, so this goes by a count that no tokenizer comes under. The
assemble stage makes the exact cut.
"""

from workbench.core.conversation import SUMMARY_SOURCE_TOKENS, Message, fewest_tokens
from workbench.core.errors import TooLong
from workbench.core.knobs import Knobs
from workbench.generation.fitting import fit_to_window
from workbench.generation.summary import shortened


def trim(messages: list[Message], knobs: Knobs) -> tuple[list[Message], int]:
    """The messages that have a chance of being read, and how many turns were dropped."""
    room = knobs.context_tokens - knobs.max_tokens
    tokens = fewest_tokens(messages)
    if tokens <= room:
        return messages, 0
    fit = fit_to_window(messages, [], fewest_tokens, room, lambda kept, passages: list(kept))
    if knobs.overflow != "refuse":
        tokens = fewest_tokens(fit.messages)
    if tokens > room:
        raise TooLong(
            f"The prompt is too long: its {tokens:,} tokens or more and an answer of {knobs.max_tokens:,} "
            f"exceed the context window of {knobs.context_tokens:,}. Shorten it, lower max_tokens, or raise "
            "context_tokens."
        )
    if knobs.overflow == "window":
        return fit.messages, fit.dropped_turns
    return _shortened_for_a_summary(messages, fit.dropped), 0


def _shortened_for_a_summary(messages: list[Message], dropped: list[Message]) -> list[Message]:
    """The turns that will be summarised are cut to as much as the summary would read of them."""
    # The newest turn that does not fit stays whole, so that those before it cannot slip back into the window.
    whole_from = max((at for at, message in enumerate(dropped) if message.role == "user"), default=0)
    old = dropped[:whole_from]
    old_ids = {id(message) for message in old}
    brief = iter(shortened(old, fewest_tokens, SUMMARY_SOURCE_TOKENS))
    kept = []
    for message in messages:
        if id(message) not in old_ids:
            kept.append(message)
        elif shorter := next(brief, None):
            kept.append(shorter)
    return kept

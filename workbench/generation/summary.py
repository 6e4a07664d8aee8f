"""Have the model sum up the turns that no longer fit. It keeps their gist, and costs a second call."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from workbench.core.conversation import Message

Count = Callable[[Sequence[Message]], int]

SUMMARY_TOKENS = 96
_SHORTEST_TURN = 40
_INSTRUCTION = "Summarise the conversation above in a few sentences. Keep every name, number and decision."


def summary_prompt(turns: Sequence[Message], count: Count, room: int) -> list[Message]:
    def prompt(turns: Sequence[Message]) -> list[Message]:
        lines = "\n".join(f"{turn.role.capitalize()}: {turn.text}" for turn in turns)
        return [Message("user", f"{lines}\n\n{_INSTRUCTION}")]

    return prompt(shortened(turns, lambda turns: count(prompt(turns)), room))


def shortened(turns: Sequence[Message], count: Count, room: int) -> Sequence[Message]:
    """Each is shortened alike, so that none goes unread. Only if that is not enough do the last ones go."""
    while turns and (tokens := count(turns)) > room:
        share = min(0.9, room / tokens)
        longest = max(len(turn.text) for turn in turns)
        if longest > _SHORTEST_TURN:
            length = max(_SHORTEST_TURN, int(longest * share))
            turns = [Message(turn.role, turn.text[:length]) for turn in turns]
        else:
            turns = turns[: int(len(turns) * share)]
    return turns


def with_summary(messages: Sequence[Message], summary: str) -> list[Message]:
    """The summary joins the first user turn. In the system prompt, it would outrank what it sums up."""
    first = next(at for at, message in enumerate(messages) if message.role == "user")
    opening = replace(
        messages[first], content=f"Earlier in this conversation: {summary}\n\n{messages[first].content}"
    )
    return [*messages[:first], opening, *messages[first + 1 :]]

"""When each word and sentence was said."""

import difflib
from collections.abc import Iterator, Sequence

from workbench.core.conversation import Word


def as_released(heard: Sequence[Word], transcript: str) -> list[Word]:
    """Only the screened transcript's words may leave. A placeholder takes the time of what it replaced."""
    released = transcript.split()
    words: list[Word] = []
    matcher = difflib.SequenceMatcher(None, [one.word for one in heard], released)
    for change, start, end, first, last in matcher.get_opcodes():
        if change == "equal":
            words += heard[start:end]
        elif change == "replace":
            words.append(Word(" ".join(released[first:last]), heard[start].start, heard[end - 1].end))
    return words


def in_sentences(words: Sequence[Word]) -> Iterator[Word]:
    first = 0
    for at, word in enumerate(words, start=1):
        if at == len(words) or word.word.endswith((".", "?", "!", "。")):
            yield Word(" ".join(one.word for one in words[first:at]), words[first].start, word.end)
            first = at

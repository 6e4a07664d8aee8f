"""Stop a loop as it begins.

A model that has said something once is likelier to say it again, and likelier still after that. So greedy
decoding often circles until it runs out of tokens, and a small model does it most. A repetition penalty
changes every word of the answer. This guard changes none: it only ends the answer at its first repeat.

Nothing can be unsaid, so a sentence is held back for as long as it might turn out to be a repeat.
"""

import re
from collections.abc import Sequence

_SENTENCE_END = re.compile(r"(?<=[^\d\s][.?!:])\s|(?<=\d\d[.?!])\s|\n")
_LIST_MARKER = re.compile(r"^(?:[-*•]|\d+[.)])\s+")
_FENCE = "```"
_FEWEST_WORDS = 4  # "Yes." and "Example:" may well come twice,
_MOST_SHORT_REPEATS = 2  # but such repeats do not follow one another
# A phrase of up to ten words, four times running. Numbers and rules such as "-----" repeat for good reason.
_STUTTER = re.compile(r"\b([^\W\d][^\n]{1,60}?[\s,])\1{3}")
_STUTTER_WINDOW = 260


class LoopGuard:
    def __init__(self, echoes: Sequence[str] = ()) -> None:
        """A sentence that opens with one of the `echoes` repeats the prompt, and ends the answer too."""
        self._echoes = [_plain(echo) for echo in echoes]
        self._said: set[str] = set()
        self._short: set[str] = set()
        self._short_repeats = 0  # in a row
        self._sentence = ""  # the one that is being written
        self._held = ""
        self._in_code = False  # where lines repeat for good reason
        self.stopped = False

    def push(self, text: str) -> str:
        """The text that may now be shown: all that has been held back, or none of it."""
        self._held += text
        *finished, self._sentence = _SENTENCE_END.split(self._sentence + text)
        for sentence in finished:
            self._finish(sentence)
        if self.stopped or self._is_loop(self._sentence):
            self.stopped = True
            return ""
        if self._may_become_loop(self._sentence):
            return ""
        return self.flush()

    def flush(self) -> str:
        """The answer is over, so what looked like the start of a repeat was not one."""
        held = "" if self.stopped else self._held
        self._held = ""
        return held

    def _finish(self, sentence: str) -> None:
        if sentence.count(_FENCE) % 2:
            self._in_code = not self._in_code
        if self._in_code:
            return
        plain = _plain(sentence)
        if self._is_loop(sentence) or plain in self._said:
            self.stopped = True
        elif len(sentence.split()) >= _FEWEST_WORDS:
            self._said.add(plain)
            self._short_repeats = 0
        elif any(map(str.isalpha, plain)):
            self._short_repeats = self._short_repeats + 1 if plain in self._short else 0
            self._short.add(plain)
            self.stopped |= self._short_repeats == _MOST_SHORT_REPEATS

    def _is_loop(self, sentence: str) -> bool:
        if self._in_code:
            return False
        plain = _plain(sentence)
        repeats = plain in self._said and plain.endswith((".", "?", "!"))
        echoes = plain.startswith(tuple(self._echoes))
        stutters = _STUTTER.search(sentence[-_STUTTER_WINDOW:])
        return repeats or echoes or bool(stutters)

    def _may_become_loop(self, sentence: str) -> bool:
        plain = _plain(sentence)
        if self._in_code or not plain:
            return False
        return any(earlier.startswith(plain) for earlier in (*self._said, *self._echoes))


def _plain(sentence: str) -> str:
    """A list that repeats itself has a new number on each line."""
    return _LIST_MARKER.sub("", sentence.strip() + " ").strip().casefold()

"""What a model reads in place of personal data.

One table serves all of a request's texts. The same value always gets the same label, and two values never
share one, or a model would take one person's address for another's.
"""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from workbench.safety.escapes import Label, Reading
from workbench.safety.policy import Kind

KINDS = "|".join(kind for kind in get_args(Kind) if kind != "default")
PLACEHOLDER = re.compile(rf"\[(?:{KINDS})\]")
ANY_PLACEHOLDER = re.compile(rf"\[({KINDS})(?:_\d+)?\]")
# A value may begin wherever a number or a word does, as in scan_2125550187.pdf or tel2125550187.
_NUMBER_OR_WORD = re.compile(r"\d+|[^\W\d_]+|\S")
_OPENING = 2  # characters by which the places where a value may stand are sifted


def placeholder(kind: str, value: str) -> str:
    return f"[{kind}]"


class Labels(ABC):
    def __init__(self, values: dict[str, str]) -> None:
        """`values` is the table, by label, and grows."""
        self.values = values
        self._labels = {value: label for label, value in values.items()}
        self._reserved: set[str] = set()

    @abstractmethod
    def labels_in(self, text: str) -> Iterator[str]: ...

    @abstractmethod
    def _next_label(self, kind: str) -> str: ...

    def reserve(self, text: str) -> None:
        """Keep the labels that this text already holds from being given to another value."""
        self._reserved.update(self.labels_in(text))

    def label(self, kind: str, value: str) -> str:
        if value not in self._labels:
            label = self._next_label(kind)
            while label in self._reserved or label in self.values:
                label = self._next_label(kind)
            self._labels[value] = label
            self.values[label] = value
        return self._labels[value]

    def conceal(self, text: str) -> str:
        """Replace the known values wherever they stand.

        A bare number is found only after a cue such as "phone:". The same number in a call has no cue.
        """
        if not self._labels:
            return text
        reading = Reading.of(text)
        return reading.written(self._known_in(reading.plain))

    def _known_in(self, plain: str) -> Iterator[Label]:
        """By looking each place up, since trying each value at each place would take quadratic time."""
        lengths = sorted({len(value) for value in self._labels}, reverse=True)
        openings = {value[:_OPENING] for value in self._labels}
        position = 0
        for word in _NUMBER_OR_WORD.finditer(plain):
            start = word.start()
            if start < position or plain[start : start + _OPENING] not in openings:
                continue
            for end in (start + length for length in lengths if start + length <= len(plain)):
                if plain[start:end] in self._labels and not _goes_on(plain, end):
                    yield Label(start, end, self._labels[plain[start:end]])
                    position = end
                    break


class Placeholders(Labels):
    """[EMAIL], then [EMAIL_2] for a second address. A person reads the answer, so nothing is put back."""

    def __init__(self, values: dict[str, str]) -> None:
        super().__init__(values)
        self._counts: Counter[str] = Counter()

    def labels_in(self, text: str) -> Iterator[str]:
        return (found[0] for found in ANY_PLACEHOLDER.finditer(text))

    def _next_label(self, kind: str) -> str:
        self._counts[kind] += 1
        count = self._counts[kind]
        return f"[{kind}]" if count == 1 else f"[{kind}_{count}]"


def _goes_on(text: str, end: int) -> bool:
    """Whether a number or a word runs on past this place."""
    pair = text[end - 1 : end + 1]
    return len(pair) == 2 and (pair.isdigit() or pair.isalpha())

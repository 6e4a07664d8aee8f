"""Redaction that can be undone, so that a program gets the real address though the model never saw it.

A stand-in such as [PHONE_1] means something only beside the table that it was made in. Three rules keep it
from ever being read against another table, which would send one person's message to another:

- In an answer's words it loses its number, so no client sends it back in a later conversation.
- A stored response keeps its table, and the response that follows goes on from that.
- One that arrives from anywhere else is never given out, and nothing that holds it may leave.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import get_args
from urllib.parse import quote, unquote

from workbench.safety.escapes import Label, Reading
from workbench.safety.policy import Kind

_KINDS = "|".join(kind for kind in get_args(Kind) if kind != "default")
# A model may drop the brackets, or change the case of what is inside them.
STAND_IN = re.compile(
    rf"(?i:person\d+@redacted\.example|\[(?:{_KINDS})[_ ]\d+\])|(?<![^\W_])(?:{_KINDS})_\d+\b"
)
PLACEHOLDER = re.compile(rf"\[(?:{_KINDS})\]")
_IN_A_URL = re.compile(rf"(?i)person\d+%40redacted\.example|%5B(?:{_KINDS})_\d+%5D")
_WORD_START = re.compile(r"(?<!\w)\S")
_OPENING = 2  # characters by which the places where a value may stand are sifted


def placeholder(kind: str, value: str) -> str:
    return f"[{kind}]"


def names_in(text: str) -> Iterator[str]:
    """The stand-ins that a text holds, each spelt as it was given out."""
    return (_usual_spelling(found) for found in STAND_IN.findall(text))


def kind_of(name: str) -> str:
    return "EMAIL" if "@" in name else name[1:].rpartition("_")[0]


def placeholder_in(text: str, typed: str) -> str | None:
    """What still stands for a value, in one of a call's strings. `typed` is what the caller wrote.

    A template's "Dear [NAME]" from there is only text, and so is a variable such as PHONE_1 in some code.
    """
    text = unquote(text)
    for found in STAND_IN.findall(text):
        is_bare = "[" not in found and "@" not in found
        if not is_bare or (found == text.strip() and found not in typed):
            return str(found)
    return next((found for found in PLACEHOLDER.findall(text) if found not in typed), None)


class StandIns:
    def __init__(self, values: dict[str, str], *, numbered: bool = True) -> None:
        """`values` is the table, by stand-in, and grows. Unless `numbered`, nothing can be put back."""
        self.values = values
        self._numbered = numbered
        self._labels = {value: name for name, value in values.items()}
        self._highest = max(map(_number_of, values), default=0)
        self._foreign: set[str] = set()
        self._counts: Counter[str] = Counter()

    def reserve(self, text: str) -> None:
        """Keep the stand-ins that this text already holds from being given to another value."""
        if self._numbered:
            self._foreign.update(names_in(text))

    def label(self, kind: str, value: str) -> str:
        if self._numbered and STAND_IN.fullmatch(value):
            return value
        if value not in self._labels and self._numbered:
            self._labels[value] = self._new_name(kind)
            self.values[self._labels[value]] = value
        elif value not in self._labels:
            self._counts[kind] += 1
            # Two addresses must not read as one, to the model or to the cache.
            count = self._counts[kind]
            self._labels[value] = placeholder(kind, value) if count == 1 else f"[{kind}_{count}]"
        return self._labels[value]

    def conceal(self, text: str) -> str:
        """Replace the known values wherever they stand.

        A bare number is found only after a cue such as "phone:". The same number in a call has no cue.
        """
        if not self._labels:
            return text
        reading = Reading.of(text)
        return reading.written(self._known_in(reading.plain))

    def restore(self, text: str) -> str:
        def value_of(found: re.Match[str]) -> str:
            return self.values.get(_usual_spelling(found[0]), found[0])

        def encoded_value_of(found: re.Match[str]) -> str:
            value = self.values.get(_usual_spelling(unquote(found[0])))
            return found[0] if value is None else quote(value, safe="")

        return STAND_IN.sub(value_of, _IN_A_URL.sub(encoded_value_of, text))

    def remnant_in(self, restored: str) -> str | None:
        """What is left of a stand-in that a model took apart, as into a user and a domain, or misnumbered."""
        if not self.values:
            return None
        users = {name.partition("@")[0] for name in self.values if "@" in name}
        text = unquote(restored)
        if "redacted.example" in text.lower():
            return "redacted.example"
        # As a whole value. As a key, it is the model's own name for something.
        parts = [user for user in re.findall(r'"(\w+)"(?!\s*:)', text) if user.lower() in users]
        misnumbered = [found for found in STAND_IN.findall(text) if "[" in found]
        return next(iter(parts + misnumbered), None)

    def without_numbers(self, text: str) -> str:
        """For words that a reader may send back. The text may begin or end inside the brackets."""

        def unnumbered(found: re.Match[str]) -> str:
            return found[1] if f"[{found[0]}]" in self.values else found[0]

        return re.sub(rf"\b({_KINDS})_\d+\b", unnumbered, text)

    def _new_name(self, kind: str) -> str:
        while True:
            self._highest += 1
            # An address keeps its shape, which a schema may insist on.
            number = self._highest
            name = f"person{number}@redacted.example" if kind == "EMAIL" else f"[{kind}_{number}]"
            if name not in self._foreign:
                return name

    def _known_in(self, plain: str) -> Iterator[Label]:
        """By looking each place up, since trying each value at each place would take quadratic time."""
        lengths = sorted({len(value) for value in self._labels}, reverse=True)
        openings = {value[:_OPENING] for value in self._labels}
        position = 0
        for word in _WORD_START.finditer(plain):
            start = word.start()
            if start < position or plain[start : start + _OPENING] not in openings:
                continue
            for end in (start + length for length in lengths if start + length <= len(plain)):
                if plain[start:end] in self._labels and not plain[end : end + 1].isalnum():
                    yield Label(start, end, self._labels[plain[start:end]])
                    position = end
                    break


def _usual_spelling(found: str) -> str:
    if "@" in found:
        return found.lower()
    return f"[{found.strip('[]').upper().replace(' ', '_')}]"


def _number_of(name: str) -> int:
    return int("".join(filter(str.isdigit, name)))

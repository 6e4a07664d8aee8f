"""Redaction that can be undone, so that a program gets the real address though the model never saw it.

A stand-in such as [PHONE_1] means something only beside the table that it was made in. Three rules keep it
from ever being read against another table, which would send one person's message to another:

- In an answer's words it loses its number, so no client sends it back in a later conversation.
- A stored response keeps its table, and the response that follows goes on from that.
- One that arrives from anywhere else is never given out, and nothing that holds it may leave.
"""

import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

from workbench.safety.labels import KINDS, PLACEHOLDER, Labels

# A model may drop the brackets, or change the case of what is inside them.
STAND_IN = re.compile(
    rf"(?i:person\d+@redacted\.example|\[(?:{KINDS})[_ ]\d+\])|(?<![^\W_])(?:{KINDS})_\d+\b"
)
_IN_A_URL = re.compile(rf"(?i)person\d+%40redacted\.example|%5B(?:{KINDS})_\d+%5D")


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


class StandIns(Labels):
    def __init__(self, values: dict[str, str]) -> None:
        super().__init__(values)
        self._highest = max(map(_number_of, values), default=0)

    def labels_in(self, text: str) -> Iterator[str]:
        """Each is spelt as it was given out."""
        return (_usual_spelling(found) for found in STAND_IN.findall(text))

    def label(self, kind: str, value: str) -> str:
        """An address's stand-in is found as an address, and stays as it is."""
        return value if STAND_IN.fullmatch(value) else super().label(kind, value)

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

        return re.sub(rf"\b({KINDS})_\d+\b", unnumbered, text)

    def _next_label(self, kind: str) -> str:
        self._highest += 1
        # An address keeps its shape, which a schema may insist on.
        return f"person{self._highest}@redacted.example" if kind == "EMAIL" else f"[{kind}_{self._highest}]"


def _usual_spelling(found: str) -> str:
    if "@" in found:
        return found.lower()
    return f"[{found.strip('[]').upper().replace(' ', '_')}]"


def _number_of(name: str) -> int:
    return int("".join(filter(str.isdigit, name)))

r"""Read text through its escapes, and write it back as it was spelt.

In `{"note": "Card:\n4111111111111111"}` the card follows a line break, but its raw text follows the letter n,
so no pattern would find it. Detectors must read what the text means. What they leave alone must keep its
spelling, and the JSON must stay valid. A tool's result may be cut short, lie inside prose or hold JSON
within JSON, and an answer comes in pieces, so this scans the text and does not parse it.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}

_MARK = re.compile(
    r"""(?P<slashes>\\{1,16}+)(?P<code>u[0-9a-fA-F]{4}|[nrtbf/"])?|%(?P<byte>40|2[089Bb]|0[Aa])|&#64;|["']"""
)
_UNFINISHED = re.compile(r"(?:\\{1,16}(?:u[0-9a-fA-F]{0,3})?|%[024]?|&(?:#(?:64?)?)?)")
_LONGEST_MARK = 21
_BEFORE_A_VALUE = re.compile(r'(?:"\s*:|[\[,])\s*(-?)\Z')
_REST_OF_A_NUMBER = re.compile(r"(?:\.\d+)?(?:[eE][+-]?\d+)?")


class Stretch(NamedTuple):
    """Ordinary text, or one escaped character."""

    plain: str
    spelling: Sequence[str]  # of each character of `plain`
    quote: str  # between JSON's strings, how a quote is spelt there. Anywhere else, empty.


class Label(NamedTuple):
    start: int
    end: int
    text: str  # to put in that place


class Unescaper:
    """Takes text in pieces. However it is cut, the characters and their spellings come out the same."""

    def __init__(self) -> None:
        self._unread = ""  # what may be the start of an escape
        self._last_visible = ""
        # The length of the longest quote that opened JSON: " is 1, and \" is 2, for JSON within JSON.
        self._nesting = 0
        self._open_quotes: list[str] = []
        self._quote = ""

    def feed(self, piece: str, *, last: bool = False) -> Iterator[Stretch]:
        text = self._unread + piece
        self._unread = ""
        position = 0
        for mark in _MARK.finditer(text):
            if not last and _is_unfinished(text, mark.start()):
                break
            yield self._ordinary(text[position : mark.start()])
            yield from self._read(mark)
            position = mark.end()
        end = len(text) if last else _end_of_finished(text, position)
        yield self._ordinary(text[position:end])
        self._unread = text[end:]

    def _ordinary(self, text: str) -> Stretch:
        if visible := text.strip():
            if not self._last_visible and visible[0] == "[":
                # A list may hold no quote by which to know it.
                self._nesting = 1
                self._quote = '"'
            self._last_visible = visible[-1]
        return Stretch(text, text, self._quote)

    def _read(self, mark: re.Match[str]) -> Iterator[Stretch]:
        spelt = mark[0]
        if spelt[-1] in "\"'":
            # A quote is 1, 2 or 4 characters long, by how deep it lies. The rest are the text's backslashes.
            quote = spelt[-math.gcd(len(spelt), 16) :]
            yield self._ordinary(spelt.removesuffix(quote))
            self._follow_quote(quote)
            yield Stretch(quote[-1], [quote], "")
        elif spelt == "&#64;":
            yield self._escaped("@", spelt)
        elif mark["byte"]:
            yield self._escaped(chr(int(mark["byte"], 16)), spelt)
        elif self._is_escape(len(mark["slashes"]), mark["code"]):
            yield self._escaped(_character_for(mark["code"]), spelt)
        else:
            yield self._ordinary(spelt)

    def _escaped(self, character: str, spelt: str) -> Stretch:
        self._last_visible = character.strip() or self._last_visible
        return Stretch(character, [spelt], self._quote)

    def _is_escape(self, slashes: int, code: str | None) -> bool:
        r"""In prose, the \t of C:\tom is no tab. JSON spells it C:\\tom, and each nesting doubles that."""
        if code is None:
            return False
        if code in CONTROLS and not self._nesting:
            return False
        innermost = len(self._open_quotes[-1]) if self._open_quotes else 1
        slashes_in_a_backslash = 2 * max(1, min(innermost, self._nesting))
        return slashes % slashes_in_a_backslash != 0

    def _follow_quote(self, spelt: str) -> None:
        if self._last_visible in ("", "{", "["):
            self._nesting = max(self._nesting, len(spelt))
        elif self._last_visible == ":":
            self._nesting = max(self._nesting, 1)
        self._last_visible = spelt[-1]
        if spelt[-1] == "'":
            return
        if spelt in self._open_quotes:
            del self._open_quotes[self._open_quotes.index(spelt) :]
            self._quote = spelt if self._nesting else ""
        else:
            self._open_quotes.append(spelt)
            self._quote = ""


class Reading:
    """What some text means, a character at a time, beside how each character was spelt."""

    def __init__(self) -> None:
        self._plain: list[str] = []
        self._spelling: list[str] = []
        self._quotes: list[str] = []

    @classmethod
    def of(cls, text: str) -> "Reading":
        reading = cls()
        for stretch in Unescaper().feed(text, last=True):
            reading.add(stretch, 0, len(stretch.plain))
        return reading

    @property
    def plain(self) -> str:
        return "".join(self._plain)

    def add(self, stretch: Stretch, start: int, end: int) -> None:
        self._plain.append(stretch.plain[start:end])
        self._spelling.extend(stretch.spelling[start:end])
        self._quotes.extend([stretch.quote] * (end - start))

    def written(self, labels: Iterable[Label] = (), before: str = "") -> str:
        """The text as it was spelt, but for the labels. They are in order, and count in `plain`."""
        context = before + self.plain
        pieces = []
        position = 0
        for label in labels:
            start, end, text = self._quoted_if_bare(label, context, len(before))
            pieces += self._spelling[position:start]
            pieces.append(text)
            position = end
        pieces += self._spelling[position:]
        return "".join(pieces)

    def _quoted_if_bare(self, label: Label, context: str, offset: int) -> Label:
        """A label in place of one of JSON's numbers must be a string, or the JSON no longer parses."""
        quote = self._quotes[label.start]
        at = offset + label.start
        opening = _BEFORE_A_VALUE.search(context, max(0, at - 40), at)
        if not (quote and opening):
            return label
        sign = opening[1]
        rest = _REST_OF_A_NUMBER.match(context, offset + label.end)
        assert rest  # it matches nothing too
        return Label(label.start - len(sign), label.end + len(rest[0]), quote + label.text + quote)


def _character_for(code: str) -> str:
    if not code.startswith("u"):
        return CONTROLS.get(code, code)
    point = int(code[1:], 16)
    is_half_a_pair = 0xD800 <= point <= 0xDFFF  # which no tokenizer takes
    return "\ufffd" if is_half_a_pair else chr(point)


def _is_unfinished(text: str, start: int) -> bool:
    return bool(_UNFINISHED.fullmatch(text, start))


def _end_of_finished(text: str, position: int) -> int:
    """Where an escape that the next piece may complete begins, or else the text's end."""
    starts = range(max(position, len(text) - _LONGEST_MARK), len(text))
    return next((start for start in starts if _is_unfinished(text, start)), len(text))

"""A document as it is stored: one text, and an outline of its sections. A passage is a stretch of it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from workbench.core.errors import InvalidInput
from workbench.core.notices import notice

MAX_TEXT_CHARACTERS = 20_000_000
_LONGEST_HEADING = 300  # a longer one is kept as text too

_UNSTORABLE = re.compile("[\0-\x08\x0e-\x1f\ud800-\udfff\ufeff]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")  # a terminal's codes, in a log or a cell's output
# A file written out inside the text, as editors do with a pasted picture.
_INLINE_FILE = re.compile(
    r"""data:[\w.+/-]{0,100}(?:;[\w.=-]{1,50}){0,3}?
    (?: ;base64,[\w+/=%-]{40,}+ (?:(?:\r?\n[\w+/]{60,}+)++ (?:\r?\n[\w+/]++(?=[=)>"']))? =*)?
      | ,<svg(?:(?!data:|</svg>).)*+</svg>
      | ,%3[Cc][^\s">]{40,}[^\s">)]
    )""",
    re.VERBOSE | re.ASCII,
)


class Block(NamedTuple):
    """What a reader finds: a heading of some level, or at level 0 some text."""

    text: str
    level: int = 0
    page: int | None = None
    heading: str = ""  # of a page that has one, as a slide does


class Section(NamedTuple):
    start: int
    end: int
    headings: tuple[str, ...]  # the outermost first
    page: int | None

    @property
    def name(self) -> str:
        if self.headings:
            return self.headings[-1]
        return f"page {self.page}" if self.page else ""


@dataclass(frozen=True)
class Document:
    title: str
    date: str  # as 2026-03-04
    text: str
    sections: tuple[Section, ...]


def assemble(blocks: Iterable[Block], title: str, date: str) -> Document:
    texts = []
    sections = []
    position = 0
    for headings, page, text in _sections(blocks):
        texts.append(text)
        sections.append(Section(position, position + len(text), headings, page))
        position += len(text) + 2
    if not sections:
        raise InvalidInput("has no text. If it is a scan, run it through OCR first.")
    if any("\ufffd" in text for text in texts):
        notice("some of its characters could not be decoded, and show as \ufffd.")
    return Document(tidy(title)[:300], date, "\n\n".join(texts), tuple(sections))


def check_length(characters: int) -> None:
    if characters > MAX_TEXT_CHARACTERS:
        raise InvalidInput(f"has more than the limit of {MAX_TEXT_CHARACTERS:,} characters.")


def without_inline_files(text: str) -> str:
    return _INLINE_FILE.sub("data:…", text)


def tidy(text: str) -> str:
    lines = _UNSTORABLE.sub("", _COLOUR.sub("", text)).replace("\xa0", " ").splitlines()
    return re.sub(r"\n{3,}|[ \t]{40,}", "\n\n", "\n".join(line.rstrip() for line in lines)).strip()


def _sections(blocks: Iterable[Block]) -> Iterator[tuple[tuple[str, ...], int | None, str]]:
    headings: dict[int, str] = {}
    texts: list[str] = []
    characters = 0
    for block in chain(blocks, [Block("the end", level=1)]):
        text = without_inline_files(block.text)
        characters += len(text)
        check_length(characters)
        text = tidy(text)
        if not text:
            continue
        if block.page:
            heading = tidy(block.heading)[:_LONGEST_HEADING]
            yield (heading,) if heading else (), block.page, text
        elif not block.level:
            texts.append(text)
        else:
            # A heading with nothing under it is all the text that its section has.
            if texts or (headings and max(headings) >= block.level):
                yield tuple(headings.values()), None, "\n\n".join(texts) or headings[max(headings)]
            headings = {level: heading for level, heading in headings.items() if level < block.level}
            headings[block.level] = " ".join(text.split())[:_LONGEST_HEADING]
            texts = [text] if len(text) > _LONGEST_HEADING else []  # or its end would be lost

"""Cut a document into passages, counted in the embedder's own tokens. None crosses a heading or a page.

A passage gets one vector, and is what a prompt is given. A long one blurs several topics into that vector,
fills the prompt, and may run past what the embedder reads. A short one matches precisely, but loses the
context that says what it is about. So each is embedded with its headings, and a table's rows with its header.

There are two ways to cut. Fixed windows are simple, and overlap so that a sentence which one of them cuts is
whole in the next. Cutting by structure follows the writer's own paragraphs, and splits only the long ones.

Spans here count tokens. `starts` turns a token's number into its place in the text.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from tokenizers import Tokenizer

from workbench.core.indexing import Indexing
from workbench.core.words import sentences
from workbench.rag.document import Document, Section
from workbench.rag.table_headers import TableHeaders

_HEADING_TOKENS = 30
_LONGEST_TOKEN = 24  # an unknown word is one token however long, but must not make one endless passage

_Span = tuple[int, int]


class Chunk(NamedTuple):
    section: int
    start: int
    end: int
    tokens: int
    embedded: str  # with its headings, which say what "it" and "the limit" are about
    embedded_tokens: int


def fitting(max_tokens: int) -> Indexing:
    """The default, or smaller chunks for an embedder that reads less."""
    size = min(Indexing().chunk_tokens, max(64, max_tokens - _HEADING_TOKENS - 2))
    return Indexing(chunk_tokens=size)


def chunks_of(document: Document, indexing: Indexing, tokenizer: Tokenizer) -> Iterator[Chunk]:
    for number, section in enumerate(document.sections):
        text = document.text[section.start : section.end]
        starts = _token_starts(text, tokenizer)
        heading, heading_tokens = _heading(document, section, tokenizer)
        tables = TableHeaders(text)
        if indexing.chunk_by == "structure":
            header_tokens = len(_token_starts(tables.longest, tokenizer))
            spans = _by_structure(text, starts, indexing, tables, header_tokens)
        else:
            spans = _windows(len(starts), indexing)

        for first, last in spans:
            start = starts[first] if first else 0
            end = starts[last] if last < len(starts) else len(text)
            passage = text[start:end].rstrip()
            tokens = last - first
            header = tables.above(start)
            if header:
                tokens += len(_token_starts(header, tokenizer))
            yield Chunk(
                section=number,
                start=section.start + start,
                end=section.start + start + len(passage),
                tokens=tokens,
                embedded=f"{heading}\n{header}{passage}",
                embedded_tokens=heading_tokens + tokens,
            )


def _windows(length: int, indexing: Indexing) -> Iterator[_Span]:
    size = indexing.chunk_tokens
    overlap = indexing.overlap_tokens
    for first in range(0, max(1, length - overlap), size - overlap):
        yield first, min(first + size, length)


def _by_structure(
    text: str, starts: list[int], indexing: Indexing, tables: TableHeaders, header_tokens: int
) -> Iterator[_Span]:
    """A paragraph is a passage. A short one joins the next, and a long one is cut between sentences."""
    size = indexing.chunk_tokens
    if tables.spans:
        size -= min(header_tokens, size // 2)  # room for a table's header, which is given again
    ends = _paragraph_ends(text, starts)
    breaks = _places_to_cut(text, starts, tables)

    first = 0
    for end, following in zip(ends, [*ends[1:], math.inf], strict=True):
        # A short paragraph joins the next, if both fit.
        if end - first < size // 6 and following - first <= size:
            continue

        # A long one is cut into nearly equal pieces, so that no scrap is left at its end.
        while end - first > size:
            pieces = math.ceil((end - first) / size)
            ideal = first + math.ceil((end - first) / pieces)
            within = breaks[bisect_right(breaks, first + size // 3) : bisect_right(breaks, first + size)]
            cut = min(within, key=lambda at: abs(at - ideal), default=first + size)
            yield first, cut
            # The next piece overlaps this one by half at most, and begins with a whole sentence if it can.
            earliest = max(cut - indexing.overlap_tokens, (first + cut + 1) // 2)
            first = breaks[bisect_left(breaks, earliest)] if within else earliest
        yield first, end
        first = end


def _paragraph_ends(text: str, starts: list[int]) -> list[int]:
    ends = {bisect_left(starts, gap.end()) for gap in re.finditer(r"\n\n", text)}
    ends.add(len(starts))
    ends.discard(0)
    return sorted(ends)


def _places_to_cut(text: str, starts: list[int], tables: TableHeaders) -> list[int]:
    """The tokens that follow a sentence, or in a table, a row."""
    places = [end for _, end in sentences(text) if not tables.above(end)]
    for start, end in tables.spans:
        places += [start + row.end() for row in re.finditer("\n", text[start:end])]
    return sorted(bisect_left(starts, place) for place in places)


def _token_starts(text: str, tokenizer: Tokenizer) -> list[int]:
    (encoding,) = tokenizer.encode_batch([text], add_special_tokens=False)
    return sorted({at for start, end in encoding.offsets for at in range(start, end, _LONGEST_TOKEN)}) or [0]


def _heading(document: Document, section: Section, tokenizer: Tokenizer) -> tuple[str, int]:
    heading = ": ".join(dict.fromkeys([document.title, *section.headings]))
    kept = _token_starts(heading, tokenizer)[-_HEADING_TOKENS:]
    return heading[kept[0] :], len(kept)

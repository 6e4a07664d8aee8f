"""Cut a document into passages, counted in the embedder's own tokens. None crosses a heading or a page."""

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
        (heading, heading_tokens) = _heading(document, section, tokenizer)
        tables = TableHeaders(text)
        spans = (
            _by_structure(text, starts, indexing, tables, len(_token_starts(tables.longest, tokenizer)))
            if indexing.chunk_by == "structure"
            else _windows(len(starts), indexing)
        )
        for first, last in spans:
            start = starts[first] if first else 0
            passage = text[start : starts[last] if last < len(starts) else len(text)].rstrip()
            place = section.start + start, section.start + start + len(passage)
            header = tables.above(start)
            tokens = last - first + (len(_token_starts(header, tokenizer)) if header else 0)
            yield Chunk(number, *place, tokens, f"{heading}\n{header}{passage}", heading_tokens + tokens)


def _windows(length: int, indexing: Indexing) -> Iterator[_Span]:
    size = indexing.chunk_tokens
    overlap = indexing.overlap_tokens
    return ((at, min(at + size, length)) for at in range(0, max(1, length - overlap), size - overlap))


def _by_structure(
    text: str, starts: list[int], indexing: Indexing, tables: TableHeaders, header_tokens: int
) -> Iterator[_Span]:
    """A paragraph is a passage. A short one joins the next, and a long one is cut between sentences."""
    first = 0
    size = indexing.chunk_tokens
    size -= min(header_tokens, size // 2) if tables.spans else 0  # room for a table's header, given again
    ends = sorted(
        {*(bisect_left(starts, gap.end()) for gap in re.finditer(r"\n\n", text)), len(starts)} - {0}
    )
    rows = (start + row.end() for start, end in tables.spans for row in re.finditer("\n", text[start:end]))
    outside = (end for _, end in sentences(text) if not tables.above(end))
    breaks = sorted(bisect_left(starts, end) for end in (*outside, *rows))
    for end, following in zip(ends, [*ends[1:], math.inf], strict=True):
        if end - first < size // 6 and following - first <= size:
            continue
        while end - first > size:
            fair_share = math.ceil((end - first) / math.ceil((end - first) / size))
            within = breaks[bisect_right(breaks, first + size // 3) : bisect_right(breaks, first + size)]
            cut = min(within, key=lambda at: abs(at - first - fair_share), default=first + size)
            yield first, cut
            earliest = max(cut - indexing.overlap_tokens, (first + cut + 1) // 2)
            first = breaks[bisect_left(breaks, earliest)] if within else earliest
        yield first, end
        first = end


def _token_starts(text: str, tokenizer: Tokenizer) -> list[int]:
    (encoding,) = tokenizer.encode_batch([text], add_special_tokens=False)
    return sorted({at for start, end in encoding.offsets for at in range(start, end, _LONGEST_TOKEN)}) or [0]


def _heading(document: Document, section: Section, tokenizer: Tokenizer) -> tuple[str, int]:
    heading = ": ".join(dict.fromkeys([document.title, *section.headings]))
    kept = _token_starts(heading, tokenizer)[-_HEADING_TOKENS:]
    return heading[kept[0] :], len(kept)

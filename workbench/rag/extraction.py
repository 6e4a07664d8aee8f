"""Find the sentences of a passage that answer a question.

The reranker reads the question with each sentence, as it did with each passage. One sentence is seldom a
whole answer, so the extract is a run of them: from the first that is needed to the last.

This is extractive question answering, and it is here because our models are small. Given a passage, they
still make things up. So the engine lets the model write only one of these extracts, word for word, which
may be the wrong one but cannot be an invention. A production model is trusted to answer in its own words.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from workbench.core.conversation import Passage
from workbench.core.words import content_terms, sentences
from workbench.rag.bm25 import Bm25
from workbench.rag.questions import asks_for_a_fact, asks_for_reasons
from workbench.rag.table_headers import TableHeaders

Relevance = Callable[[str, Sequence[str]], list[float]]  # of each text to a query, as a logit

# How far below the best sentence's logit another is still needed, and still worth allowing.
_NEEDED = 4.0
_ALLOWED = 6.0
_MOST_CHARACTERS = 520  # about 110 tokens, so that it fits the default max_tokens
_LEANS_ON_THE_LAST = re.compile(
    r"(?i)^(?:it|its|they|their|this|that|these|those|he|she|his|her|so|but|such|both|otherwise)\b"
    r"|\b(?:therefore|instead|also|then)\b"
)


def by_keywords(query: str, texts: Sequence[str]) -> list[float]:
    """For when the reranker is switched off. BM25 has no scale, so it is stretched to a logit's."""
    scores, _ = Bm25(texts).score(query)
    return list(10 * scores / (scores.max() or 1))


def with_extracts(passage: Passage, query: str, relevance: Relevance) -> tuple[Passage, str]:
    """The passage with the extracts that may be quoted from it, and its best sentence."""
    spans = sentences(passage.text)
    texts = [passage.text[start:end].strip() for start, end in spans]
    if not texts:
        return passage, ""

    # Score each sentence. The heading says what it is about, when the sentence itself only says "it".
    heading = f"{passage.section}: " if passage.section else ""
    scores = relevance(query, [heading + text for text in texts])
    best = scores.index(max(scores))

    if rows := _rows_asked_for(passage.text, spans[best], query):
        return replace(passage, extracts=(rows,)), texts[best]

    def extract(first: int, last: int) -> str:
        start = spans[first][0]
        end = spans[last][1]
        return TableHeaders(passage.text).above(start) + passage.text[start:end].strip()

    # Choose the run, and drop its weakest sentences until it fits.
    needed = _needed(texts, scores, query)
    if _explains(passage, query):
        needed |= {0, min(1, len(texts) - 1)}
        if asks_for_reasons(query):  # an argument ends on its conclusion, which the reranker does not value
            needed.add(len(texts) - 1)
    while len(needed) > 1 and len(extract(min(needed), max(needed))) > _MOST_CHARACTERS:
        needed.remove(min(needed - {best}, key=scores.__getitem__))
    first = min(needed)
    last = max(needed)

    # The model chooses whether to take in a neighbour that is nearly good enough.
    allowed = {at for at, score in enumerate(scores) if score >= scores[best] - _ALLOWED}
    starts = [first, first - 1] if first - 1 in allowed else [first]
    ends = [last, last + 1] if last + 1 in allowed else [last]
    shortest, *longer = (extract(start, end) for start in starts for end in ends)
    extracts = [shortest, *(text for text in longer if len(text) <= _MOST_CHARACTERS)]
    return replace(passage, extracts=tuple(extracts)), texts[best]


def _rows_asked_for(text: str, best: tuple[int, int], query: str) -> str:
    """If the best sentence is in a table: its header, and the rows that hold most of the query's terms.

    Rows look alike to a reranker, and their neighbours add nothing.
    """
    tables = TableHeaders(text)
    start, end = best
    spans = [
        (body, last) for body, last in tables.spans if body - len(tables.above(body)) <= end and start < last
    ]
    if not spans:
        return ""
    body, last = spans[0]
    header = tables.above(body)
    asked = content_terms(query) - content_terms(header)
    held = {row: len(asked & content_terms(row)) for row in text[body:last].splitlines()}
    most = max(held.values(), default=0)
    if not most:
        return ""
    return header + "\n".join(row for row, count in held.items() if count == most)


def _explains(passage: Passage, query: str) -> bool:
    """An explanation starts at the top of its section, where a writer puts the main point."""
    is_on_topic = passage.article or content_terms(passage.section) & content_terms(query)
    return bool(is_on_topic) and not asks_for_a_fact(query)


def _needed(texts: Sequence[str], scores: Sequence[float], query: str) -> set[int]:
    """The sentences that score near the best, and those that a reader needs beside them."""
    needed = {at for at, score in enumerate(scores) if score >= max(scores) - _NEEDED}

    # A comparison names two things, and the best sentence may speak of only one.
    unmet = content_terms(query) - content_terms(" ".join(texts[at] for at in needed))
    needed |= {at for at, text in enumerate(texts) if unmet & content_terms(text)}

    first = min(needed)
    if first and _LEANS_ON_THE_LAST.search(texts[first]):
        needed.add(first - 1)
    return needed

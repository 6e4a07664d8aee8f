"""Keyword search. A rarer word counts for more (its idf), and each repeat of it for less."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from workbench.core.words import content_terms, terms

K1 = 1.2  # how soon repeats stop counting
B = 0.75  # how much a long passage is marked down
_QUESTION_WORDS = set(
    terms("what which who whom whose when where why how many much do does did is are was were")
)


class Bm25:
    def __init__(self, texts: Iterable[str]) -> None:
        # Passage, count, passage, ...
        self._postings: dict[str, array[int]] = defaultdict(lambda: array("i"))
        lengths = []
        for row, text in enumerate(texts):
            counts = Counter(terms(text))
            lengths.append(counts.total())
            for term, count in counts.items():
                self._postings[term].extend((row, count))
        self._damping = K1 * (1 - B + B * np.array(lengths) / max(1, sum(lengths) / max(1, len(lengths))))

    def score(self, query: str) -> tuple[np.ndarray, np.ndarray]:
        """For every passage, its score, and the share of the query that it holds, by weight."""
        scores = np.zeros(len(self._damping))
        held = np.zeros(len(self._damping))
        whole = 1e-9
        content = content_terms(query)
        for term in set(terms(query)) - _QUESTION_WORDS:
            rows, counts = np.array(self._postings.get(term, ()), dtype=int).reshape(-1, 2).T
            idf = math.log(1 + (len(scores) - len(rows) + 0.5) / (len(rows) + 0.5))
            scores[rows] += idf * counts * (K1 + 1) / (counts + self._damping[rows])
            if term in content:  # in a small collection "should" is rare too, but it names nothing
                held[rows] += idf
                whole += idf
        return scores, held / whole

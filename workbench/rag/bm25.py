"""Keyword search with BM25, the default ranking of Lucene and Elasticsearch.

A passage's score is a sum over the query's words:

    idf(word) * count * (K1 + 1) / (count + K1 * (1 - B + B * length / mean length))

A rarer word counts for more: that is its idf, or inverse document frequency. Each repeat of a word counts for
less, so that repeating it cannot win. And a long passage is marked down, since it holds more words by chance.

It is quick because of the inverted index, which lists for each word the passages that hold it. A query reads
only its own words' lists. It knows nothing of meaning, but it finds a name or a part number exactly.
"""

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
        # The inverted index. For each term: a passage's row, its count there, the next row, and so on.
        self._postings: dict[str, array[int]] = defaultdict(lambda: array("i"))
        lengths = []
        for row, text in enumerate(texts):
            counts = Counter(terms(text))
            lengths.append(counts.total())
            for term, count in counts.items():
                self._postings[term].extend((row, count))
        mean_length = sum(lengths) / max(1, len(lengths))
        self._damping = K1 * (1 - B + B * np.array(lengths) / max(1, mean_length))  # [passages]

    def score(self, query: str) -> tuple[np.ndarray, np.ndarray]:
        """For every passage, its score, and the share of the query that it holds, by weight."""
        passages = len(self._damping)
        scores = np.zeros(passages)
        held = np.zeros(passages)
        whole = 1e-9  # the weight of all the query's terms, which must not be zero
        content = content_terms(query)
        for term in set(terms(query)) - _QUESTION_WORDS:
            postings = np.array(self._postings.get(term, ()), dtype=int).reshape(-1, 2)
            rows, counts = postings.T  # each [passages that hold the term]
            idf = math.log(1 + (passages - len(rows) + 0.5) / (len(rows) + 0.5))
            scores[rows] += idf * counts * (K1 + 1) / (counts + self._damping[rows])
            if term in content:  # in a small collection "should" is rare too, but it names nothing
                held[rows] += idf
                whole += idf
        return scores, held / whole

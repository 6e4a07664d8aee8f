"""Choose the part of an answer that is worth reading for one statement.

The entailment model's time grows with the words that it reads, and in a long answer a point is usually one
or two sentences. So every sentence is scored cheaply for its nearness to the statement, and the model reads
only the nearest, in the order in which they were said. Nearness cannot tell a claim from its opposite,
which suits us here: both must be read.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from workbench.core.words import content_terms
from workbench.marking.wording import as_fact, asks_for_credit, echoes, is_list_of_terms, may_take_back

Embed = Callable[[Sequence[str]], np.ndarray]

PASSAGE_WORDS = 75
_LONG_ANSWER_WORDS = 250
_MOST_GROWTH = 1.6
_MOST_PASSAGE_WORDS = 160
_LONGEST_SENTENCE_WORDS = 45  # a transcript may have no full stops, so a longer one is cut up
_PIECE_WORDS = 25
_LONGEST_WORD = 60
_SHARED_TERMS_WEIGHT = 0.3
_NEIGHBOUR_WEIGHT = 0.1
_QUESTION_PENALTY = 0.5
_LIST_PENALTY = 0.5

# People who type in a hurry begin sentences in lower case, so a capital is not asked for.
_SENTENCE_END = re.compile(r"(?<!\b[a-z]\.[a-z])(?<!\bvs)(?<!\b\d)[.?!]+[\"”')]*\s|(?<= \d)\.\s|[。？！\n]")
_WORD = re.compile(rf"\S{{1,{_LONGEST_WORD}}}")
_JOINING_WORDS = frozenset({"and", "but", "so", "then", "also", "plus", "actually", "anyway", "um", "uh"})


@dataclass(frozen=True)
class Sentence:
    text: str
    start: int  # in the answer
    end: int

    @cached_property
    def words(self) -> int:
        return len(_WORD.findall(self.text))


@dataclass(frozen=True)
class Passage:
    """Some of an answer's sentences, chosen for a statement."""

    statement: str
    sentences: tuple[Sentence, ...]
    nearness: float  # of the nearest

    @property
    def pair(self) -> tuple[list[str], str]:
        """As the model takes it."""
        return [as_fact(sentence.text) for sentence in self.sentences], as_fact(self.statement)

    @property
    def words(self) -> int:
        return sum(sentence.words for sentence in self.sentences)


def split(text: str) -> list[Sentence]:
    ends = [*(found.end() for found in _SENTENCE_END.finditer(text)), len(text)]
    sentences = []
    for start, end in zip([0, *ends], ends, strict=False):
        for words in _pieces(list(_WORD.finditer(text, start, end))):
            first = words[0].start()
            last = words[-1].end()
            sentences.append(Sentence(text[first:last], first, last))
    return [sentence for sentence in sentences if any(map(str.isalnum, sentence.text))]


def _pieces(words: list[re.Match[str]]) -> Iterator[list[re.Match[str]]]:
    """A run-on sentence is cut where a clause seems to begin."""
    while len(words) > _LONGEST_SENTENCE_WORDS:
        places = sorted(range(12, _LONGEST_SENTENCE_WORDS - 8), key=lambda at: abs(at - _PIECE_WORDS))
        joins = (at for at in places if words[at][0].lower() in _JOINING_WORDS or words[at - 1][0][-1] == ";")
        commas = (at for at in places if words[at - 1][0][-1] == ",")
        cut = next(joins, None) or next(commas, _PIECE_WORDS)
        yield words[:cut]
        words = words[cut:]
    if words:
        yield words


class Answer:
    """An answer's sentences, ready to be searched for any of these statements."""

    def __init__(self, text: str, question: str, statements: Iterable[str], embed: Embed) -> None:
        self.text = text
        self.sentences = [
            sentence
            for sentence in split(text)
            if not echoes(sentence.text, question) and not asks_for_credit(sentence.text)
        ]
        if not self.sentences:
            return
        said = [sentence.text for sentence in self.sentences]
        self._terms = [content_terms(one) for one in said]
        self._words = sum(sentence.words for sentence in self.sentences)
        self._retractions = [at for at in range(1, len(said)) if may_take_back(said[at])]

        # A long statement is sought a sentence at a time, as its parts may have been said far apart.
        self._parts = {one: [part.text for part in split(one)] or [one] for one in statements}
        texts = list(dict.fromkeys(chain(said, *self._parts.values(), [question] if question else [])))
        self._vectors = dict(zip(texts, embed(texts), strict=True))
        self._said = np.array([self._vectors[one] for one in said])

        # Talk about the topic in general, and a list of its terms, are near to every point and make none.
        self._emptiness = _LIST_PENALTY * np.array([is_list_of_terms(one) for one in said])
        if question:
            self._emptiness += _QUESTION_PENALTY * (self._said @ self._vectors[question])

    def nearness(self, statement: str) -> np.ndarray:
        """Of each sentence to the statement: a cosine, and a bonus for the terms that they share."""
        parts = self._parts[statement]
        cosines = self._said @ np.array([self._vectors[part] for part in parts]).T
        wanted = [content_terms(part) for part in parts]
        shared = [[len(terms & part) / max(1, len(part)) for part in wanted] for terms in self._terms]
        nearness: np.ndarray = (cosines + _SHARED_TERMS_WEIGHT * np.array(shared)).max(axis=1)
        return nearness

    def passage(self, statement: str, words: int = PASSAGE_WORDS) -> Passage:
        """About so many words. A long answer, or a statement that is a whole reference answer, gets more."""
        room = words * min(max(1.0, self._words / _LONG_ANSWER_WORDS), _MOST_GROWTH)
        room = max(room, min(1.5 * len(statement.split()), _MOST_PASSAGE_WORDS))
        nearness = self.nearness(statement)
        chosen: set[int] = set()
        for group in self._in_order_of_need(nearness - self._emptiness):
            more = sum(self.sentences[at].words for at in group - chosen)
            if more <= room or not chosen:
                chosen |= group
                room -= more
        sentences = tuple(self.sentences[at] for at in sorted(chosen))
        return Passage(statement, sentences, float(nearness.max()))

    def _in_order_of_need(self, promise: np.ndarray) -> Iterator[set[int]]:
        """Groups of sentences, each of which is read whole or not at all."""
        # A thought often runs on into the next sentence, where "it" stands for the words that were near.
        beside = np.pad(promise, 1, constant_values=promise.min())
        need = promise + _NEIGHBOUR_WEIGHT * np.maximum(beside[:-2], beside[2:])
        best, *others = np.argsort(-need, kind="stable").tolist()
        yield {best}

        # "Actually, scratch that" is near to nothing. It comes with the sentence before, which it refers to.
        if best + 1 in self._retractions:
            yield {best + 1}
        later = sorted((at for at in self._retractions if at > best + 1), key=lambda at: -promise[at])
        for at in later[:1]:
            yield {at - 1, at}

        for at in others:
            yield {at, at + 1} if at + 1 in self._retractions else {at}

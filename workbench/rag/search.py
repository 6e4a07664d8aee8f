"""Hybrid search: by meaning and by keyword, fused, reranked while time allows, then cut to fit.

Vectors find a paraphrase but blur a part number, and keywords do the reverse. A reranker reads the query
and a passage together, which is far better and far slower, so it sees only the first few.

So a search is a funnel, in which each step costs more for each passage and is given fewer of them:

    every passage   an embedding of the query [dimensions] against theirs [passages, dimensions], and BM25
    a few dozen     the shortlists, fused into one order, with duplicates marked
    a few           reranked by a cross-encoder, one forward pass each
    top_k           those that are relevant, and fit the prompt's token budget

No later step can bring back a passage that the shortlists missed. They are for recall, and the rest is for
precision.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from workbench.core.conversation import Passage
from workbench.core.knobs import Knobs
from workbench.core.words import negations, numbers, terms
from workbench.gateway.meter import Meter
from workbench.pipeline.request import Caller
from workbench.rag.embedding import query_tokens
from workbench.rag.expansion import StoredQuestion
from workbench.rag.index import PassageIndex
from workbench.workers.models import HostedModel, Models, Reranker

_SHORTLIST = 20
_KEYWORD_WEIGHT = 0.35
_QUESTION_WEIGHT = 0.6  # of a stored question, beside the other two searches together
_LIKE_QUESTION = 0.7  # the cosine from which a stored question speaks for its passage
_LOGITS_PER_COSINE = 20
_SAME_DOCUMENT = 2.0  # logits, since a follow-up is most often answered where the last answer was
_QUESTIONS_LIE_NEARER = 0.2  # to each other than to a passage, so they have a higher floor
_ENOUGH_OF_THE_QUERY = 0.6
_CLEAR_LEAD = 0.12
_SAME_TEXT = 0.8


@dataclass
class Candidate:
    passage: Passage
    row: int
    cosine: float | None  # None in a search by keywords alone
    keywords: float  # its BM25 score
    covers: float  # the share of the query's words that it holds
    question: StoredQuestion | None = None  # the nearest that it is known to answer
    ranks: dict[str, int] = field(default_factory=dict)  # after each step that saw it, from 1
    reranked: float | None = None
    left_out: str = ""  # why


@dataclass
class Search:
    candidates: list[Candidate] = field(default_factory=list)  # best first
    phases: dict[str, float] = field(default_factory=dict)  # seconds

    @property
    def chosen(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if not candidate.left_out]

    @property
    def passages(self) -> list[Passage]:
        return [candidate.passage for candidate in self.chosen]

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.phases[phase] = time.perf_counter() - began


def search(
    index: PassageIndex,
    query: str,
    knobs: Knobs,
    models: Models,
    *,
    k: int | None = None,
    discussed: str = "",
    wait_for: Callable[[HostedModel], object] = HostedModel.ready,
) -> Search:
    """Given k, the best k. Without, those that are fit for a prompt: relevant, and within its budget.

    For a follow-up, `discussed` is the source that the conversation has been about.
    """
    found = Search()
    allowed = index.allowed(knobs, time.time())
    wanted = k or knobs.top_k
    depth = min(max(_SHORTLIST, 2 * wanted), int(allowed.sum()))
    if not depth:
        return found
    wait_for(models.embedder)
    if knobs.rerank != "never":
        wait_for(models.reranker)

    # Shortlist.
    with found.timing("embed"):
        vector = None if knobs.search == "bm25" else models.embedder.embed([query])[0]
    with found.timing("search"):
        shortlisted = _shortlisted(index, query, vector, knobs, allowed, depth)
        found.candidates = _fused(shortlisted, knobs.search)
    if knobs.drop_duplicates:
        _mark_duplicates(found.candidates, wanted + knobs.rerank_depth)

    # Rerank.
    how_many = _worth_reranking(found, knobs)
    if how_many:
        with found.timing("rerank"):
            _rerank(found, query, discussed, how_many, knobs.rerank_budget_ms / 1000, models)

    # Cut to fit.
    _choose(found.candidates, index, knobs, k)
    return found


def metered_search(
    index: PassageIndex,
    query: str,
    knobs: Knobs,
    models: Models,
    *,
    meter: Meter,
    tenant: str,
    k: int | None = None,
) -> Search:
    """A search that is no part of a request. It counts as one, and pays for its query's embedding."""
    tokens = 0 if knobs.search == "bm25" else query_tokens(models.embedder, query)
    with meter.call(Caller(tenant), "embedding", tokens, knobs) as work:
        found = search(index, query, knobs, models, k=k)
        if "embed" not in found.phases:  # the filters left nothing to search
            work.tokens = 0
    return found


def _shortlisted(
    index: PassageIndex, query: str, vector: np.ndarray | None, knobs: Knobs, allowed: np.ndarray, depth: int
) -> list[Candidate]:
    """Every passage that is among the best `depth` of some search. `allowed` is a mask, [passages]."""
    keywords, covers = index.words.score(query)  # each [passages]
    lists: dict[str, list[int]] = {}  # for each search, its rows, best first
    if vector is not None:
        lists["dense"] = index.nearest(vector, depth, knobs.index, allowed)
    if knobs.search != "dense":
        matching = np.flatnonzero(allowed & (keywords > 0))
        best_first = np.argsort(-keywords[matching], kind="stable")
        lists["bm25"] = matching[best_first[:depth]].tolist()
    questions: dict[int, StoredQuestion] = {}
    if index.expansion and knobs.expansion and knobs.search == "fused" and vector is not None:
        questions = index.expansion.nearest(vector)
        lists["questions"] = [row for row in questions if allowed[row]][:depth]

    # A passage gets every search's score, whichever of them found it.
    candidates: dict[int, Candidate] = {}
    for name, rows in lists.items():
        for rank, row in enumerate(rows, start=1):
            if row not in candidates:
                cosine = None if vector is None else float(index.vectors[row] @ vector)
                candidates[row] = Candidate(
                    index.passages[row], row, cosine, keywords[row], covers[row], questions.get(row)
                )
            candidates[row].ranks[name] = rank
    return list(candidates.values())


def _fused(candidates: list[Candidate], how: str) -> list[Candidate]:
    """One order, by a weighted sum of the scores. BM25 has no scale, so it is taken as a share of the best.

    The other usual way, reciprocal rank fusion, needs no scale, but loses the gaps between the scores.
    """
    best_keywords = max((candidate.keywords for candidate in candidates), default=0) or 1
    weight = {"dense": 0, "bm25": 1, "fused": _KEYWORD_WEIGHT}[how]
    for candidate in candidates:
        score = (1 - weight) * (candidate.cosine or 0) + weight * candidate.keywords / best_keywords
        if candidate.question:
            score = (1 - _QUESTION_WEIGHT) * score + _QUESTION_WEIGHT * candidate.question.cosine
        candidate.passage = replace(candidate.passage, score=float(score))
    candidates.sort(key=lambda candidate: -candidate.passage.score)
    if how == "fused":
        for rank, candidate in enumerate(candidates, start=1):
            candidate.ranks["fused"] = rank
    return candidates


class _Fingerprint(NamedTuple):
    pairs: set[tuple[str, str]]  # of neighbouring words
    vocabulary: set[str]
    negations: int

    def repeats(self, other: "_Fingerprint") -> bool:
        """Nearly the same text, with no word of its own: two versions of a rule are not duplicates."""
        is_alike = len(self.pairs & other.pairs) > _SAME_TEXT * len(self.pairs)
        return is_alike and self.vocabulary <= other.vocabulary and self.negations == other.negations


def _mark_duplicates(candidates: list[Candidate], enough: int) -> None:
    """It stops once `enough` distinct ones are found, since no later step looks further down."""
    distinct: list[_Fingerprint] = []
    for candidate in candidates:
        text = candidate.passage.text
        words = terms(text)
        pairs = set(itertools.pairwise(["", *words]))
        fingerprint = _Fingerprint(pairs, {*words, *numbers(text)}, negations(text))
        if any(fingerprint.repeats(earlier) for earlier in distinct):
            candidate.left_out = "a duplicate"
            continue
        distinct.append(fingerprint)
        if len(distinct) == enough:
            return


def _worth_reranking(found: Search, knobs: Knobs) -> int:
    """How many of the best to rerank. For "close calls", only those that are nearly level with the first."""
    if knobs.rerank == "never":
        return 0
    if knobs.rerank == "always":
        return knobs.rerank_depth
    scores = [passage.score for passage in found.passages[: knobs.rerank_depth + 1]]
    contenders = sum(scores[0] - score < _CLEAR_LEAD for score in scores)
    return min(knobs.rerank_depth, contenders) if contenders > 1 else 0


def text_to_rerank(candidate: Candidate) -> str:
    passage = candidate.passage
    if candidate.question:
        return f"{candidate.question.text} {passage.text}"
    return ". ".join(filter(None, [passage.title, passage.section, passage.text]))


def rerank_score(candidate: Candidate, query: str, reranker: Reranker) -> float:
    """The reranker's logit. A stored question raises it if it is like the query, and lowers it if not."""
    if candidate.reranked is not None:
        return candidate.reranked
    (logit,) = reranker.relevance(query, [text_to_rerank(candidate)])
    if candidate.question:
        logit += _LOGITS_PER_COSINE * (candidate.question.cosine - _LIKE_QUESTION)
    return logit


def _rerank(found: Search, query: str, discussed: str, depth: int, budget_s: float, models: Models) -> None:
    """One at a time, best first, stopping when the next would not fit at the pace so far."""
    began = time.perf_counter()
    characters_read = 0
    scored = 0
    for candidate in found.chosen[:depth]:
        text = text_to_rerank(candidate)
        if scored >= 2:  # with fewer there is nothing to compare
            seconds_per_character = (time.perf_counter() - began) / characters_read
            if seconds_per_character * (characters_read + len(text)) > budget_s:
                break
        candidate.reranked = rerank_score(candidate, query, models.reranker)
        logit = candidate.reranked
        if candidate.passage.source == discussed:
            logit += _SAME_DOCUMENT  # for the order alone: it is no sign that the passage answers
        # Above 1, so that what the reranker has read stays ahead of what it has not.
        candidate.passage = replace(candidate.passage, score=1.5 + math.tanh(logit / 20) / 2)
        characters_read += len(text)
        scored += 1
    found.candidates.sort(key=lambda candidate: -candidate.passage.score)
    for rank, candidate in enumerate(found.candidates[:scored], start=1):
        candidate.ranks["reranked"] = rank


def _choose(candidates: list[Candidate], index: PassageIndex, knobs: Knobs, k: int | None) -> None:
    """Mark those that are left out, each with why. The best is kept even if it is over the budget."""
    is_for_a_prompt = not k
    chosen = 0
    tokens = 0
    for candidate in candidates:
        if candidate.left_out:
            continue
        size = index.tokens[candidate.row]
        if chosen == (k or knobs.top_k):
            candidate.left_out = "ranked too low"
        elif is_for_a_prompt and not _is_relevant(candidate, knobs):
            candidate.left_out = "not relevant"
        elif is_for_a_prompt and chosen and tokens + size > knobs.passage_budget:
            candidate.left_out = "over the token budget"
        else:
            chosen += 1
            tokens += size


def _is_relevant(candidate: Candidate, knobs: Knobs) -> bool:
    """A search always has a best passage, even for a query on another subject. This is the floor."""
    if candidate.cosine is None:
        return bool(candidate.covers >= knobs.min_relevance)
    by_words = knobs.search == "fused" and candidate.covers >= max(_ENOUGH_OF_THE_QUERY, knobs.min_relevance)
    question_floor = knobs.min_relevance + _QUESTIONS_LIE_NEARER
    by_question = candidate.question and candidate.question.cosine >= question_floor
    return bool(candidate.cosine >= knobs.min_relevance or by_words or by_question)

"""Hybrid search: by meaning and by keyword, fused, reranked while time allows, then cut to fit.

Vectors find a paraphrase but blur a part number, and keywords do the reverse. A reranker reads the query
and a passage together, which is far better and far slower, so it sees only the first few.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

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
    def passages(self) -> list[Passage]:
        return [candidate.passage for candidate in self.candidates if not candidate.left_out]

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
    if not (depth := min(max(_SHORTLIST, 2 * (k or knobs.top_k)), int(allowed.sum()))):
        return found
    for model in (models.embedder, *[models.reranker] * (knobs.rerank != "never")):
        wait_for(model)
    with found.timing("embed"):
        vector = None if knobs.search == "bm25" else models.embedder.embed([query])[0]
    with found.timing("search"):
        keywords, covers = index.words.score(query)
        lists = {}
        if vector is not None:
            lists["dense"] = index.nearest(vector, depth, knobs.index, allowed)
        if knobs.search != "dense":
            matching = np.flatnonzero(allowed & (keywords > 0))
            lists["bm25"] = matching[np.argsort(-keywords[matching], kind="stable")[:depth]].tolist()
        questions = {}
        if index.expansion and knobs.expansion and knobs.search == "fused" and vector is not None:
            questions = index.expansion.nearest(vector)
            lists["questions"] = [row for row in questions if allowed[row]][:depth]
        candidates = {
            row: Candidate(
                index.passages[row],
                row,
                None if vector is None else float(index.vectors[row] @ vector),
                keywords[row],
                covers[row],
                questions.get(row),
            )
            for row in itertools.chain(*lists.values())
        }
        for name, rows in lists.items():
            for rank, row in enumerate(rows, start=1):
                candidates[row].ranks[name] = rank
        found.candidates = _fused(list(candidates.values()), knobs.search)
    if knobs.drop_duplicates:
        _mark_duplicates(found.candidates, (k or knobs.top_k) + knobs.rerank_depth)
    scores = [passage.score for passage in found.passages[: knobs.rerank_depth + 1]]
    contenders = sum(scores[0] - score < _CLEAR_LEAD for score in scores)
    if knobs.rerank == "always" or (knobs.rerank == "close calls" and contenders > 1):
        depth = knobs.rerank_depth if knobs.rerank == "always" else min(knobs.rerank_depth, contenders)
        with found.timing("rerank"):
            _rerank(found, query, discussed, depth, knobs.rerank_budget_ms / 1000, models)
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


def _fused(candidates: list[Candidate], how: str) -> list[Candidate]:
    """BM25 has no scale, so it is taken as a share of the best. Fusing ranks would lose the gaps."""
    best = max((candidate.keywords for candidate in candidates), default=0) or 1
    weight = {"dense": 0, "bm25": 1, "fused": _KEYWORD_WEIGHT}[how]
    for c in candidates:
        score = (1 - weight) * (c.cosine or 0) + weight * c.keywords / best
        if c.question:
            score = (1 - _QUESTION_WEIGHT) * score + _QUESTION_WEIGHT * c.question.cosine
        c.passage = replace(c.passage, score=float(score))
    candidates.sort(key=lambda candidate: -candidate.passage.score)
    for rank, candidate in enumerate(candidates if how == "fused" else (), start=1):
        candidate.ranks["fused"] = rank
    return candidates


def _mark_duplicates(candidates: list[Candidate], enough: int) -> None:
    """Nearly the same text, with no word of its own: two versions of a rule are not duplicates."""
    kept: list[tuple[set[tuple[str, str]], set[str], int]] = []
    for candidate in candidates:
        text = candidate.passage.text
        words = terms(text)
        pairs = set(itertools.pairwise(["", *words]))
        vocabulary = {*words, *numbers(text)}
        nots = negations(text)
        if any(
            len(pairs & p) > _SAME_TEXT * len(pairs) and vocabulary <= v and nots == n for p, v, n in kept
        ):
            candidate.left_out = "a duplicate"
        elif len(kept := [*kept, (pairs, vocabulary, nots)]) == enough:
            return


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
    read = 0
    scored: list[Candidate] = []
    for candidate in [c for c in found.candidates if not c.left_out][:depth]:
        text = text_to_rerank(candidate)
        # With fewer than two there is nothing to compare.
        if len(scored) >= 2 and (time.perf_counter() - began) * (read + len(text)) / read > budget_s:
            break
        candidate.reranked = rerank_score(candidate, query, models.reranker)
        logit = candidate.reranked
        if candidate.passage.source == discussed:
            logit += _SAME_DOCUMENT  # for the order alone: it is no sign that the passage answers
        # Above 1, so that what the reranker has read stays ahead of what it has not.
        candidate.passage = replace(candidate.passage, score=1.5 + math.tanh(logit / 20) / 2)
        read = read + len(text)
        scored = [*scored, candidate]
    found.candidates.sort(key=lambda candidate: -candidate.passage.score)
    for rank, candidate in enumerate(found.candidates[: len(scored)], start=1):
        candidate.ranks["reranked"] = rank


def _choose(candidates: list[Candidate], index: PassageIndex, knobs: Knobs, k: int | None) -> None:
    chosen = tokens = 0
    for c in (candidate for candidate in candidates if not candidate.left_out):
        if chosen == (k or knobs.top_k):
            c.left_out = "ranked too low"
        elif not k and not _is_relevant(c, knobs):
            c.left_out = "not relevant"
        elif not k and chosen and tokens + index.tokens[c.row] > knobs.passage_budget:
            c.left_out = "over the token budget"
        else:
            chosen = chosen + 1
            tokens = tokens + index.tokens[c.row]


def _is_relevant(candidate: Candidate, knobs: Knobs) -> bool:
    if candidate.cosine is None:
        return bool(candidate.covers >= knobs.min_relevance)
    by_words = knobs.search == "fused" and candidate.covers >= max(_ENOUGH_OF_THE_QUERY, knobs.min_relevance)
    question_floor = knobs.min_relevance + _QUESTIONS_LIE_NEARER
    by_question = candidate.question and candidate.question.cosine >= question_floor
    return bool(candidate.cosine >= knobs.min_relevance or by_words or by_question)

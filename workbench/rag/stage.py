"""The retrieve stage: find passages, then the sentences that answer, and say so if none does.

A model knows only what was in its training data. Retrieval-augmented generation (RAG) looks the answer up
for each request, and puts it in the prompt. So documents can be private, can change at any time, and can be
cited. The price is a search before the first token, and a longer prompt to prefill.

A passage is text from outside that the model will read, so it can carry a prompt injection, and is screened.
And a search returns its best passage even when none answers, so the stage judges that, and tells the reader.
"""

import functools
import time
from dataclasses import replace
from typing import Any

from workbench.core.conversation import Passage
from workbench.core.formatting import counted
from workbench.core.trace import NOTE, Decision, Facts, Quote, Score
from workbench.core.words import content_terms
from workbench.pipeline.request import Grounding, Request
from workbench.pipeline.stage import Stage
from workbench.rag.coverage import ANSWERED, Coverage, judge, lowest_covering
from workbench.rag.extraction import by_keywords, with_extracts
from workbench.rag.follow_ups import Query, query_for
from workbench.rag.index import PassageIndex
from workbench.rag.library import HANDBOOK, Library
from workbench.rag.questions import closing_question, is_question, is_small_talk
from workbench.rag.search import Candidate, Search, rerank_score, search
from workbench.safety.guard import Guard
from workbench.safety.prompts import safe_passages
from workbench.safety.screener import Screener
from workbench.workers.models import Models

RERANKED = "Passages reranked"
_CAVEATS = {
    "answered": "",
    "not judged": "",
    "close call": "Another passage matches nearly as well, so the answer may be in that one.",
    "other words": "The passage lacks a word of your question, so check that it is about the same thing.",
    "question alone": "The passage answers your closing question, but may not fit what you said before it.",
    "unsure": "The nearest passage is on the topic, but {what} may not cover this very question.",
    "not covered": "No source: {what} does not seem to cover this. The passage cited is only the nearest.",
}


class Retrieve(Stage):
    name = "retrieve"
    switch = "rag"
    writes = ("passages", "grounding")

    def __init__(self, library: Library, models: Models, screener: Screener) -> None:
        self._library = library
        self._models = models
        self._screener = screener

    def run(self, request: Request) -> Decision:
        knobs = request.knobs

        # Search.
        index = self._index(request)
        query, found = self._search(request, index)
        request.passages = found.passages
        evidence = _about_search(query, found, knobs.min_relevance)

        # Screen what was found. The handbook is our own text.
        if knobs.guard_passages and knobs.collection != HANDBOOK and request.passages:
            guard = Guard.of(request, self._screener, self)
            request.passages = safe_passages(guard, request.passages)
            screened = guard.decide(request, "A passage", "")
            if screened.outcome:
                return screened
            evidence |= guard.layers

        what = _name_of(knobs.collection)
        unsafe = len(found.passages) - len(request.passages)
        left_out = _left_out(unsafe, index)
        if not request.passages:
            finding = f"No source: nothing in {what} is relevant"
            if unsafe:
                finding += " and safe"
            return _without_source(request, finding, left_out, evidence)

        # Judge whether the best passage answers. A task, such as "write a poem", has no answer to find.
        caveat = ""
        if is_question(request.question):
            coverage = self._find_answer(request, query, found)
            evidence["Does it answer the question?"] = f"{coverage.level.capitalize()}. {coverage.reason}"
            if coverage.level == "not covered" and knobs.require_source:
                request.passages = []
                return _without_source(request, f"No source: {what} does not cover this", left_out, evidence)
            caveat = _CAVEATS[coverage.level].format(what=what)
        if note := _joined(caveat, _stale(index)):
            request.grounding = Grounding(note)
            evidence[NOTE] = note

        # A reason is kept where operators read it, so it names no file or heading.
        reason = _joined(f"The best of {len(index.passages):,} in {what}.", left_out)
        return Decision(counted(len(request.passages), "passage"), reason, evidence, facts=Facts(note=note))

    def _index(self, request: Request) -> PassageIndex:
        collection = request.knobs.collection

        def report(_doing: str, share: float) -> None:
            self.report_loading(request, f"Indexing {_name_of(collection)}", share)

        self.wait_for(self._models.embedder, request)
        events = len(request.lifecycle.events)
        index = self._library.index(request.tenant, collection, report)
        if len(request.lifecycle.events) > events:
            self.report_loading(request, "")
        return index

    def _search(self, request: Request, index: PassageIndex) -> tuple[Query, Search]:
        """A lead-in such as "My exam is soon" can drown its question, which is then tried alone."""
        if is_small_talk(request.question):
            return Query(request.question), Search()
        knobs = request.knobs
        query = self._query(request, index)
        wait_for = functools.partial(self.wait_for, request=request)
        found = search(index, query.text, knobs, self._models, discussed=query.source, wait_for=wait_for)

        closing = closing_question(request.question) if is_question(request.question) else ""
        if not closing or knobs.rerank == "never" or self._fits_the_whole_prompt(query, closing, found):
            return query, found
        alone = search(index, closing, knobs, self._models, wait_for=wait_for)
        if alone.chosen and rerank_score(alone.chosen[0], closing, self._models.reranker) >= ANSWERED:
            return Query(closing, lost_lead_in=True), alone
        return query, found

    def _fits_the_whole_prompt(self, query: Query, closing: str, found: Search) -> bool:
        """A doubtful passage stands if it speaks of the lead-in, as "I am a tenant" narrows a question."""
        if not found.chosen:
            return False
        best = found.chosen[0]
        score = rerank_score(best, query.text, self._models.reranker)
        if score >= ANSWERED:
            return True
        if score < lowest_covering(expanded=best.question is not None):
            return False
        lead_in = content_terms(query.text) - content_terms(closing)
        return bool(lead_in & content_terms(f"{best.passage.section} {best.passage.text}"))

    def _query(self, request: Request, index: PassageIndex) -> Query:
        turns = sum(message.role == "user" for message in request.messages)
        if turns < 2 or not request.knobs.follow_ups:
            return Query(request.question)
        self.wait_for(self._models.reranker, request)
        return query_for(request.messages, index, request.knobs, self._models)

    def _find_answer(self, request: Request, query: Query, found: Search) -> Coverage:
        """Mark the best passage with the sentences that answer, and with whether they really do."""
        if request.knobs.rerank == "never":
            passage, key_sentence = with_extracts(request.passages[0], query.text, by_keywords)
            coverage = Coverage("not judged", "The reranker is switched off.")
        else:
            relevance = self._models.reranker.relevance
            passage, key_sentence = with_extracts(request.passages[0], query.text, relevance)
            coverage = self._judge(query, passage, found)

        request.passages[0] = replace(
            passage,
            key_sentence=key_sentence if request.knobs.key_sentence else "",
            answers=coverage.level in ("answered", "question alone"),
        )
        return coverage

    def _judge(self, query: Query, passage: Passage, found: Search) -> Coverage:
        reranker = self._models.reranker
        best, *others = _from(found, passage.source, passage.start)
        score = rerank_score(best, query.text, reranker)
        was_close = best.reranked is not None and others
        runner_up = rerank_score(others[0], query.text, reranker) if was_close else None
        return judge(query, passage, score, runner_up, expanded=best.question is not None)


def _from(found: Search, source: str, start: int) -> list[Candidate]:
    """The candidates from this one on. The guard may have left out those before it."""
    candidates = [one for one in found.candidates if one.left_out != "a duplicate"]
    places = [(one.passage.source, one.passage.start) for one in candidates]
    return candidates[places.index((source, start)) :]


def _without_source(request: Request, finding: str, left_out: str, evidence: dict[str, Any]) -> Decision:
    if request.knobs.require_source:
        reason = _joined(f"{finding}, so the question is declined.", left_out)
        return Decision("declined", reason, evidence, outcome="rejected")
    note = _joined(f"{finding}, so the model answered unaided.", left_out)
    request.grounding = Grounding(note)
    reason = left_out or "Nothing is close in meaning or in wording."
    return Decision("no source", reason, evidence | {NOTE: note}, facts=Facts(note=note))


def _about_search(query: Query, found: Search, min_relevance: float) -> dict[str, Any]:
    evidence: dict[str, Any] = {}
    if query.context:
        evidence["A follow-up, so the search was for"] = Quote(query.text)
    if query.lost_lead_in:
        evidence["Nothing answers the whole prompt, so the search was for"] = Quote(query.text)
    if reranked := sum(candidate.reranked is not None for candidate in found.candidates):
        evidence[RERANKED] = reranked
    for number, candidate in enumerate(found.chosen or found.candidates[:1], start=1):
        relevance = candidate.covers if candidate.cosine is None else candidate.cosine
        evidence[f"[{number}] Relevance"] = Score(float(relevance), min_relevance)
        evidence[f"[{number}] Rank"] = ", ".join(f"{step} {rank}" for step, rank in candidate.ranks.items())
        if candidate.question:
            evidence[f"[{number}] Its nearest stored question"] = candidate.question.text
        evidence[f"[{number}] {candidate.passage.label}"] = Quote(candidate.passage.text)
    return evidence


def _name_of(collection: str) -> str:
    return "the handbook" if collection == HANDBOOK else "the collection"


def _left_out(unsafe: int, index: PassageIndex) -> str:
    return _joined(f"Left out {unsafe} that read like an injection." if unsafe else "", _stale(index))


def _stale(index: PassageIndex) -> str:
    stale = int(index.stale(time.time()).sum())
    return f"Left out {counted(stale, 'stale document')}: re-index to use them." if stale else ""


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))

"""The retrieve stage. A search always returns its nearest passages, so a floor decides what is relevant."""

import functools
import re
import time
from dataclasses import replace
from typing import Any

from workbench.core.conversation import Passage
from workbench.core.formatting import counted
from workbench.core.trace import Decision, Quote, Score
from workbench.core.words import sentences
from workbench.pipeline.request import Grounding, Request
from workbench.pipeline.stage import Stage
from workbench.rag.bm25 import Bm25
from workbench.rag.follow_ups import standalone_query
from workbench.rag.library import HANDBOOK, Library
from workbench.rag.search import Candidate, search
from workbench.safety.guard import Guard
from workbench.safety.prompts import safe_passages
from workbench.safety.screener import Screener
from workbench.workers.models import Models

RERANKED = "Passages reranked"
_QUESTION = re.compile(
    r"(?i)^(?:what|which|who|whose|when|where|why|how)\b|^(?!(?:can|could|would|will) you).*\?$"
)


class Retrieve(Stage):
    name = "retrieve"
    switch = "rag"
    writes = ("passages", "grounding")

    def __init__(self, library: Library, models: Models, screener: Screener) -> None:
        self._library, self._models, self._screener = library, models, screener

    def run(self, request: Request) -> Decision:
        knobs, wait_for = request.knobs, functools.partial(self.wait_for, request=request)
        wait_for(self._models.embedder)
        events = len(request.lifecycle.events)
        what = "the handbook" if knobs.collection == HANDBOOK else "the collection"
        index = self._library.index(
            request.tenant,
            knobs.collection,
            lambda _, share: self.report_loading(request, f"Indexing {what}", share),
        )
        if len(request.lifecycle.events) > events:
            self.report_loading(request, "")
        query = standalone_query(request.messages) if knobs.follow_ups else request.question
        found = search(index, query, knobs, self._models, wait_for=wait_for)
        request.passages = found.passages

        evidence: dict[str, Any] = {}
        if query != request.question:
            evidence["A follow-up, so the search was for"] = Quote(query)
        if reranked := sum(candidate.reranked is not None for candidate in found.candidates):
            evidence[RERANKED] = reranked
        if knobs.guard_passages and knobs.collection != HANDBOOK and request.passages:
            guard = Guard.of(request, self._screener, self)
            request.passages = safe_passages(guard, request.passages)
            if (screened := guard.decide(request, "A passage", "")).outcome:
                return screened
            evidence |= guard.layers
        if request.passages and knobs.key_sentence and _QUESTION.search(request.question):
            request.passages[0] = _with_key_sentence(request.passages[0], query)
        chosen = [candidate for candidate in found.candidates if not candidate.left_out]
        for number, candidate in enumerate(chosen or found.candidates[:1], start=1):
            relevance = candidate.covers if candidate.cosine is None else candidate.cosine
            evidence[f"[{number}] Relevance"] = Score(float(relevance), knobs.min_relevance)
            evidence[f"[{number}] Rank"] = _ranks(candidate)
            evidence[f"[{number}] {candidate.passage.label}"] = Quote(candidate.passage.text)
        unsafe = len(chosen) - len(request.passages)
        asides = f" Left out {unsafe} that read like an injection." if unsafe else ""
        if stale := int(index.stale(time.time()).sum()):
            note = f"Left out {counted(stale, 'stale document')}: re-index to use them."
            asides += f" {note}"
            if request.passages:
                request.grounding = Grounding(note)
        if request.passages:
            # A reason is kept where operators read it, so it names no file or heading.
            reason = f"The best of {len(index.passages):,} in {what}.{asides}"
            return Decision(counted(len(request.passages), "passage"), reason, evidence)

        finding = f"No source: nothing in {what} is relevant{' and safe' * bool(unsafe)}"
        if knobs.require_source:
            reason = f"{finding}, so the question is declined.{asides}"
            return Decision("declined", reason, evidence, outcome="rejected")
        request.grounding = Grounding(f"{finding}, so the model answered unaided.{asides}")
        return Decision("no source", asides.strip() or "Nothing is close in meaning or in wording.", evidence)


def _with_key_sentence(passage: Passage, question: str) -> Passage:
    """A small model often answers from the wrong sentence of the right passage."""
    texts = [passage.text[start:end].strip() for start, end in sentences(passage.text)]
    scores, _ = Bm25(texts).score(question)
    return replace(passage, key_sentence=texts[scores.argmax()]) if scores.any() else passage


def _ranks(candidate: Candidate) -> str:
    return ", ".join(f"{step} {rank}" for step, rank in candidate.ranks.items())

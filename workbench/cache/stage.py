"""The cache stage: an exact match first, because it is free and certain, then a verified rewording."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Sequence

import numpy as np

from workbench.cache.entry import Entry, Shelf
from workbench.cache.flights import Flights
from workbench.cache.store import AnswerCache
from workbench.cache.verify import ENTAILMENT_THRESHOLD, verify
from workbench.errors import Overloaded, StoreUnavailable
from workbench.knobs import SPECS
from workbench.rag.library import Library
from workbench.stage import Beginning, Request, Stage, digest_of
from workbench.trace import Decision, Evidence, Outcome, Quote, Score, Usage
from workbench.workers.models import Models

_CANDIDATES = 3
# Knobs that change how an answer is made, but not its words. An entry copes with max_tokens by itself.
_SAME_ANSWER = {
    *("generate", "max_tokens", "prefix_reuse", "speculation", "guesses"),
    *("queue_timeout_s", "stall_timeout_s", "retries", "fallback"),
}
# The embedder reads only the start of a long prompt, so two that differ later would look the same.
MAX_SEMANTIC_CHARACTERS = 600

CacheRule = Callable[[str, str], str | None]  # given the prompt and a stored one, why that may not be served


class Cache(Stage):
    name = switch = "cache"

    def __init__(
        self, cache: AnswerCache, library: Library, models: Models, rules: Sequence[CacheRule]
    ) -> None:
        self._rules = rules
        self._cache, self._library, self._models, self._flights = cache, library, models, Flights()

    def run(self, request: Request) -> Decision:
        decision = self._look_up(request)
        if request.cached_only and not decision.outcome:
            raise Overloaded(
                "The gateway is overloaded: it serves only cached answers, and has none for this."
            )
        return decision

    def _look_up(self, request: Request) -> Decision:
        if request.choices > 1 or request.top_logprobs is not None:
            return Decision("miss", "A stored answer has no other choices or log probabilities.")
        prompt, shelves, vector = request.question, self._shelves(request), None
        if objection := self._objection(prompt, prompt):
            return Decision("miss", f"No answer to this is reused or stored: {objection}.")
        if hit := self._match_exactly(request, shelves, "The same prompt was answered before."):
            return hit

        if not request.knobs.semantic_cache:
            decision = Decision("miss", "No exact match, and matching rewordings is switched off.")
        elif len(prompt) > MAX_SEMANTIC_CHARACTERS:
            decision = Decision("miss", "No exact match, and the prompt is too long to match by meaning.")
        else:
            self.wait_for(self._models.embedder, request)
            vector = self._models.embedder.embed([prompt])[0]
            decision = self._match_meaning(request, shelves, vector)
        if decision.outcome or request.cached_only or not request.knobs.generate:
            return decision

        request.at_settlement.append(lambda: self._store(request, shelves[0], prompt, vector))
        if request.knobs.coalesce:
            self._flights.lead_or_wait((shelves[0], prompt, request.knobs.max_tokens), request)
            # A leader looks again too, as the one before it may have only just finished.
            if hit := self._match_exactly(request, shelves, "It shared an identical request's generation."):
                return hit
        return self._match_beginning(request, shelves[0]) or decision

    def _shelves(self, request: Request) -> list[Shelf]:
        """Where this request's answer would be stored, then anywhere else that it may take one from."""
        knobs = request.knobs
        stages = {"assemble", "generate", "retrieve"} if knobs.rag else {"assemble", "generate"}
        conditions = (
            request.messages[:-1],
            [
                (name, value)
                for name, value in knobs
                if SPECS[name].group in stages and name not in _SAME_ANSWER and name != "reasoning_effort"
            ],
            self._library.version(request.tenant, knobs.collection) if knobs.rag else None,
            [model.source for model in self._models.chat.values()],
            # The room to think is a share of max_tokens, so with reasoning that changes the words too.
            *([knobs.reasoning_effort, knobs.max_tokens] if knobs.reasoning_effort != "none" else []),
            *([request.tuning.id] if request.tuning else []),
        )
        digest = hashlib.sha256(ascii(conditions).encode()).hexdigest()
        models = [str(request.model), *(self._models.chat if knobs.model == "auto" else ())]
        return [Shelf(request.tenant, request.scope, model, digest) for model in dict.fromkeys(models)]

    def _match_exactly(self, request: Request, shelves: Sequence[Shelf], reason: str) -> Decision | None:
        self._cache.catch_up(request.tenant, request.scope)
        for shelf in shelves:
            if entry := _usable(self._cache.get(shelf, request.question, time.time()), request):
                return _serve(request, entry, "exact_hit", reason, {})
        return None

    def _match_beginning(self, request: Request, shelf: Shelf) -> Decision | None:
        """A seed promises the very tokens of one whole run, which a second run could not take up."""
        knobs, entry = request.knobs, self._cache.get(shelf, request.question, time.time())
        if not (entry and _is_fresh(entry, request) and entry.finish_reason == "length"):
            return None
        whole = max((at + 1 for at, piece in enumerate(entry.pieces) if piece), default=0)  # no half emoji
        if (
            not entry.tokens
            or not 0 < whole < request.max_tokens
            or knobs.json_schema
            or (knobs.temperature and knobs.seed is not None)
        ):
            return None
        request.beginning = Beginning(entry.read, entry.tokens[:whole], entry.pieces[:whole])
        return Decision(
            "partial hit", f"A shorter answer is stored. The model goes on from its {whole:,} tokens."
        )

    def _match_meaning(self, request: Request, shelves: list[Shelf], vector: np.ndarray) -> Decision:
        verdicts = []
        for cosine, stored in self._cache.nearest(shelves, vector, _CANDIDATES):
            if entry := _usable(stored, request):
                verdicts.append(self._judge(request, entry, cosine))
                if verdicts[-1].outcome:
                    return verdicts[-1]
        if verdicts:
            return verdicts[0]
        where = "at this point in this conversation" if len(request.messages) > 1 else "under these settings"
        return Decision("miss", f"Nothing has been answered {where} yet.")

    def _judge(self, request: Request, entry: Entry, cosine: float) -> Decision:
        knobs, nearest = request.knobs, f"The nearest prompt scores {cosine:.2f}"
        evidence: Evidence = {
            "Nearest cached prompt": Quote(entry.prompt),
            "Similarity": Score(cosine, knobs.cache_threshold),
        }
        if cosine < knobs.cache_threshold:
            return Decision("miss", f"{nearest}, below {knobs.cache_threshold:.2f}.", evidence)
        if objection := self._objection(request.question, entry.prompt):
            return Decision("miss", f"{nearest}, but {objection}.", evidence)
        if knobs.verify_cache:
            self.wait_for(self._models.verifier, request)
            check = verify(request.question, entry.prompt, self._models.verifier)
            if check.entailment is not None:
                evidence = {
                    **evidence,
                    "Each implies the other": Score(check.entailment, ENTAILMENT_THRESHOLD),
                }
            if check.objection:
                return Decision("miss", f"{nearest}, but {check.objection}.", evidence)
        self._cache.get(entry.shelf, entry.prompt, time.time())  # counts as a use, for eviction
        checked = "and means the same" if knobs.verify_cache else "and was served unverified"
        return _serve(
            request, entry, "semantic_hit", f"An earlier prompt scores {cosine:.2f}, {checked}.", evidence
        )

    def _objection(self, prompt: str, stored: str) -> str | None:
        return next(filter(None, (rule(prompt, stored) for rule in self._rules)), None)

    def _store(self, request: Request, shelf: Shelf, prompt: str, vector: np.ndarray | None) -> None:
        pieces, now = request.generated, time.time()
        if request.outcome != "generated" or request.no_log or not any(piece.text for piece in pieces):
            return
        # Text that was held back for a stop string no longer lines up with its tokens.
        tokens = () if request.knobs.stop else tuple(p.token for p in pieces if p.token is not None)
        resumed = len(request.beginning.tokens) if request.beginning else 0
        entry = Entry(
            shelf,
            prompt,
            stored_at=now,
            expires_at=now + request.knobs.cache_ttl_s,
            pieces=tuple(piece.text for piece in pieces),
            finish_reason=request.finish_reason,
            max_tokens=request.knobs.max_tokens,
            usage=request.usage + Usage(-resumed, resumed),
            citations=tuple(request.passages),
            note=request.note,
            tokens=tokens,
            read=digest_of(request.prompt_tokens),
        )
        with contextlib.suppress(StoreUnavailable):  # the answer has been given all the same
            self._cache.put(entry, vector)


def _is_fresh(entry: Entry, request: Request) -> bool:
    return time.time() - entry.stored_at < request.knobs.cache_ttl_s


def _usable(entry: Entry | None, request: Request) -> Entry | None:
    return entry.limited_to(request.knobs.max_tokens) if entry and _is_fresh(entry, request) else None


def _serve(request: Request, entry: Entry, outcome: Outcome, reason: str, evidence: Evidence) -> Decision:
    request.answer = iter(entry.pieces)
    request.model, request.finish_reason = entry.shelf.model, entry.finish_reason
    request.passages, request.note, request.saved = list(entry.citations), entry.note, entry.usage
    saved = {"Saved": f"{entry.usage.total_tokens:,} tokens of the {entry.shelf.model} model"}
    return Decision(outcome.replace("_", " "), reason, {**evidence, **saved}, outcome=outcome)

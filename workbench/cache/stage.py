"""The cache stage: answer from an earlier reply, so that no model has to run.

This is a response cache, which holds whole answers. The KV cache and the prefix cache are other things: they
live in the engine, hold attention state, and only make a generation cheaper.

A lookup tries the surest way first:

1. An exact match on the prompt, which is free and certain.
2. A semantic match: the prompt is embedded, its nearest stored prompts are candidates, and a verifier decides
   whether one of them asks the same thing.
3. Waiting for an identical request that is being answered at this moment (single flight).
4. A partial hit: an answer that was cut short by a lower max_tokens, which the model carries on.

The hard part is the key. An answer depends on far more than its prompt: the tenant, the model, the history,
the sampling knobs, the documents. All of those are hashed into a partition, and a prompt is only ever matched
within its partition. Leave one out, and the cache serves a wrong answer, or somebody else's.
"""

import contextlib
import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from workbench.cache.entry import Entry, Partition
from workbench.cache.single_flight import SingleFlight
from workbench.cache.standing_task import is_material
from workbench.cache.store import AnswerCache
from workbench.cache.verify import ENTAILMENT_THRESHOLD, verify
from workbench.core.conversation import Message, asked_at, digest_of, images_in
from workbench.core.errors import Overloaded, StoreUnavailable
from workbench.core.formatting import counted
from workbench.core.knobs import SPECS
from workbench.core.knobset import Key
from workbench.core.tools import written
from workbench.core.trace import Decision, Evidence, Outcome, Quote, Score, Usage
from workbench.pipeline.request import Cached, Grounding, Output, PartialHit, Request
from workbench.pipeline.stage import Stage
from workbench.rag.library import Library
from workbench.safety.policy import Policy, policy_for
from workbench.safety.texts import standing_instructions
from workbench.workers.models import Models
from workbench.workers.remote import RemoteModel

_CANDIDATES = 3
# The embedder reads only the start of a long prompt, so two that differ later would look the same.
MAX_SEMANTIC_CHARACTERS = 600

CacheRule = Callable[[str, str], str | None]  # given the prompt and a stored one, why that may not be served


class Cache(Stage):
    name = "cache"
    switch = "cache"
    writes = ("cached", "answer", "routing", "passages", "grounding", "output")

    def __init__(
        self,
        cache: AnswerCache,
        library: Library,
        models: Models,
        rules: Sequence[CacheRule],
        home: Path,
    ) -> None:
        self._cache = cache
        self._library = library
        self._models = models
        self._rules = rules
        self._home = home
        self._single_flight = SingleFlight()

    def run(self, request: Request) -> Decision:
        decision = self._look_up(request)
        if request.routing.cached_only and not decision.outcome:
            raise Overloaded(
                "The gateway is overloaded: it serves only cached answers, and has none for this."
            )
        return decision

    def _look_up(self, request: Request) -> Decision:
        # Some requests can neither be served from the cache nor stored in it.
        if request.options.choices > 1 or request.options.top_logprobs is not None:
            return Decision("miss", "A stored answer has no other choices or log probabilities.")
        policy = policy_for(self._home, request.tenant, request.region)
        life_s = min(request.knobs.cache_ttl_s, 86_400 * policy.retention_days)
        if not life_s:
            return Decision("miss", "This tenant's policy retains no text, so no answer is stored.")
        prompt = request.question
        partitions = self._partitions(request, policy)
        if objection := self._objection(prompt, prompt):
            return Decision("miss", f"No answer to this is reused or stored: {objection}.")

        # Exact match.
        if hit := self._match_exactly(request, partitions, life_s, "The same prompt was answered before."):
            return hit

        # Semantic match.
        vector = None
        if not request.knobs.semantic_cache:
            decision = Decision("miss", "No exact match, and matching rewordings is switched off.")
        elif request.knobs.tools or request.options.raw:
            decision = Decision(
                "miss", "No exact match. A rewording may need other arguments, or another ending."
            )
        elif images_in(request.messages):
            decision = Decision(
                "miss",
                "No exact match. The verifier cannot see whether a rewording points elsewhere in an image.",
            )
        elif len(prompt) > MAX_SEMANTIC_CHARACTERS:
            decision = Decision("miss", "No exact match, and the prompt is too long to match by meaning.")
        else:
            self.wait_for(self._models.embedder, request)
            vector = self._models.embedder.embed([prompt])[0]
            decision = self._match_meaning(request, partitions, life_s, vector)
        if decision.outcome or request.routing.cached_only or not request.knobs.generate:
            return decision

        # A miss. The answer will be stored once it is whole, and others may be waiting to share it.
        request.at_settlement(lambda: self._store(request, partitions[0], life_s, prompt, vector))
        if request.knobs.coalesce:
            self._single_flight.lead_or_wait((partitions[0], prompt, request.knobs.max_tokens), request)
            # A leader looks again too, as the one before it may have only just finished.
            if hit := self._match_exactly(
                request, partitions, life_s, "It shared an identical request's generation."
            ):
                return hit
        return self._match_partly(request, partitions[0], life_s) or decision

    def _partitions(self, request: Request, policy: Policy) -> list[Partition]:
        """Where this request's answer would be stored, then anywhere else that it may take one from."""
        knobs = request.knobs
        in_the_key = (Key.YES, Key.RAG) if knobs.rag else (Key.YES,)
        is_remote = any(isinstance(model, RemoteModel) for model in self._models.chat.values())
        conditions = (
            _around_the_question(request.messages),
            [(name, value) for name, value in knobs if SPECS[name].cache_key in in_the_key],
            self._library.version(request.tenant, knobs.collection) if knobs.rag else None,
            [model.source for model in self._models.chat.values()],
            request.routing.adapter and request.routing.adapter.id,
            self._models.embedder.identity,  # another's vectors are not comparable
            # The room to think is a share of max_tokens, so with reasoning that changes the words too.
            knobs.reasoning_effort != "none" and knobs.max_tokens,
            # A hit's answer is screened again, but not the stored prompt and the passages that come with it.
            (knobs.redact_pii, knobs.redact_names) if knobs.screen_input else None,
            sorted(policy.personal_data.items()),
            policy.passage.model_dump(),
            # Another server is sent these only if the caller set them, and has defaults of its own.
            sorted({"temperature", "top_p"} & knobs.model_fields_set) if is_remote else None,
        )
        modes = []
        if request.options.strict_schema:
            modes.append("strict")
        if request.options.raw:
            modes.append("raw")
        digest = hashlib.sha256(ascii((*conditions, *modes)).encode()).hexdigest()

        # A caller who left the choice to the router is content with either model's answer.
        is_open = knobs.model == "auto" and not knobs.tools and request.model != "vision"
        models = [request.model, "small", "large"] if is_open else [request.model]
        return [
            Partition(request.tenant, request.caller.scope, model, digest) for model in dict.fromkeys(models)
        ]

    def _match_exactly(
        self, request: Request, partitions: Sequence[Partition], life_s: float, reason: str
    ) -> Decision | None:
        self._cache.catch_up(request.tenant, request.caller.scope)
        for partition in partitions:
            stored = self._cache.get(partition, request.question, time.time())
            if entry := _usable(stored, request, life_s):
                return _serve(request, entry, "exact_hit", reason, {})
        return None

    def _match_partly(self, request: Request, partition: Partition, life_s: float) -> Decision | None:
        """Carry on from a stored answer that was cut short, so its tokens are prefilled and not decoded.

        A seed promises the very tokens of one whole run, which a second run could not take up.
        """
        knobs = request.knobs
        entry = self._cache.get(partition, request.question, time.time())
        if not (entry and _is_fresh(entry, life_s) and entry.finish_reason == "length"):
            return None
        whole = max((at + 1 for at, piece in enumerate(entry.pieces) if piece), default=0)  # no half emoji
        if (
            not entry.tokens
            or not 0 < whole < request.max_tokens
            or knobs.json_schema
            or knobs.tools
            or (knobs.temperature and knobs.seed is not None)
        ):
            return None
        request.cached = Cached(partial=PartialHit(entry.read, entry.tokens[:whole], entry.pieces[:whole]))
        return Decision(
            "partial hit",
            f"A shorter answer is stored. The model goes on from its {counted(whole, 'token')}.",
        )

    def _match_meaning(
        self, request: Request, partitions: list[Partition], life_s: float, vector: np.ndarray
    ) -> Decision:
        """The first candidate that passes. Otherwise the nearest one's miss, which says why."""
        verdicts = []
        for cosine, stored in self._cache.nearest(partitions, vector, _CANDIDATES):
            if entry := _usable(stored, request, life_s):
                verdict = self._judge(request, entry, cosine)
                if verdict.outcome:
                    return verdict
                verdicts.append(verdict)
        if verdicts:
            return verdicts[0]
        where = "at this point in this conversation" if len(request.messages) > 1 else "under these settings"
        return Decision("miss", f"Nothing has been answered {where} yet.")

    def _judge(self, request: Request, entry: Entry, cosine: float) -> Decision:
        """The checks go from the cheapest to the dearest, and any one of them can refuse."""
        knobs = request.knobs
        nearest = f"The nearest prompt scores {cosine:.2f}"
        evidence: Evidence = {
            "Nearest cached prompt": Quote(entry.prompt),
            "Similarity": Score(cosine, knobs.cache_threshold),
        }
        if cosine < knobs.cache_threshold:
            return Decision("miss", f"{nearest}, below {knobs.cache_threshold:.2f}.", evidence)
        if objection := self._objection(request.question, entry.prompt):
            return Decision("miss", f"{nearest}, but {objection}.", evidence)
        if knobs.verify_cache:
            if _is_all_material(request):
                why = "earlier instructions may make this prompt the material of a task"
                return Decision("miss", f"{nearest}, but {why}.", evidence)
            self.wait_for(self._models.verifier, request)
            check = verify(request.question, entry.prompt, self._models.verifier)
            if check.entailment is not None:
                evidence = {
                    **evidence,
                    "Each implies the other": Score(check.entailment, ENTAILMENT_THRESHOLD),
                }
            if check.objection:
                return Decision("miss", f"{nearest}, but {check.objection}.", evidence)
        self._cache.get(entry.partition, entry.prompt, time.time())  # counts as a use, for eviction
        checked = "and passed the verifier" if knobs.verify_cache else "and was served unverified"
        return _serve(
            request, entry, "semantic_hit", f"An earlier prompt scores {cosine:.2f}, {checked}.", evidence
        )

    def _objection(self, prompt: str, stored: str) -> str | None:
        for rule in self._rules:
            if reason := rule(prompt, stored):
                return reason
        return None

    def _store(
        self, request: Request, partition: Partition, life_s: float, prompt: str, vector: np.ndarray | None
    ) -> None:
        pieces = request.output.pieces
        now = time.time()
        if (
            request.outcome != "generated"
            or request.no_log
            or request.output.refused
            or request.context.rests_on_hidden_values
            or _was_redacted(request)
            or not any(piece.text for piece in pieces)
        ):
            return
        # Text that was held back for a stop string no longer lines up with its tokens.
        tokens = () if request.knobs.stop else tuple(p.token for p in pieces if p.token is not None)
        resumed = len(request.cached.partial.tokens) if request.cached.partial else 0
        # Resumed tokens were billed as prompt. A later hit on this entry saves writing them.
        entry = Entry(
            partition,
            prompt,
            stored_at=now,
            expires_at=now + life_s,
            pieces=tuple(piece.text for piece in pieces),
            finish_reason=request.output.finish_reason,
            max_tokens=request.knobs.max_tokens,
            usage=request.settlement.usage + Usage(-resumed, resumed),
            citations=tuple(request.passages),
            note=request.grounding.note,
            wording=request.grounding.wording,
            tokens=tokens,
            read=digest_of(request.context.tokens),
        )
        with contextlib.suppress(StoreUnavailable):  # the answer has been given all the same
            self._cache.put(entry, vector)


def _around_the_question(messages: Sequence[Message]) -> object:
    """A call's id is random, so only its place in the conversation counts."""
    calls = [call for message in messages for call in message.tool_calls]
    places = {call.id: at for at, call in enumerate(calls)}
    told = [
        (one.role, one.content, written(one.tool_calls), places.get(one.tool_call_id)) for one in messages
    ]
    images = [(at, image.key) for at, one in enumerate(messages) for image in one.images]
    question = asked_at(messages)
    return told[:question], told[question + 1 :], *images


def _is_all_material(request: Request) -> bool:
    before = request.messages[: asked_at(request.messages)]
    earlier_prompts = [message.content for message in before if message.role == "user"]
    knobs = request.knobs.replace(canary_token=False)  # its sentences are ours, and set no task
    return is_material(request.question, standing_instructions(request.messages, knobs), earlier_prompts)


def _was_redacted(request: Request) -> bool:
    """An entry holds the model's own words, and what was kept from the reader must not be stored."""
    return request.trace.did("screen_output", "redact")


def _is_fresh(entry: Entry, life_s: float) -> bool:
    """It may have been stored with a longer time to live, or before the retention was shortened."""
    return time.time() - entry.stored_at < life_s


def _usable(entry: Entry | None, request: Request, life_s: float) -> Entry | None:
    if not (entry and _is_fresh(entry, life_s)):
        return None
    usable = entry.limited_to(request.knobs.max_tokens)
    was_cut = usable is not entry
    if was_cut and (request.knobs.json_schema or request.knobs.tools):
        return None  # the model closes its JSON in time for the limit, and a cut would not
    return usable


def _serve(request: Request, entry: Entry, outcome: Outcome, reason: str, evidence: Evidence) -> Decision:
    request.answer = iter(entry.pieces)
    request.routing = replace(request.routing, model=entry.partition.model)
    request.passages = list(entry.citations)
    request.grounding = Grounding(entry.note, wording=entry.wording)
    request.cached = Cached(saved=entry.usage)
    request.output = Output(finish_reason=entry.finish_reason)
    saved = {"Saved": f"{entry.usage.total_tokens:,} tokens of the {entry.partition.model} model"}
    return Decision(outcome.replace("_", " "), reason, {**evidence, **saved}, outcome=outcome)

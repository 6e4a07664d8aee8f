"""The engine: each step schedules a batch, runs the model on it once, and hands out the new tokens.

A model only ever predicts the next token. An answer is a loop that appends that token and asks again. An
engine runs one such loop for all its requests together, and they join and leave between any two steps:

    schedule     choose which positions of which sequences to read       slices
    speculate    guess a few tokens ahead, for those that asked           drafts
    pack         lay all their tokens end to end                          (tokens,)
    forward      run the model, which fills the KV cache as it goes       (choices, vocabulary)
    sample       pick a token from each row of logits                     (choices,)
    append       turn tokens into text, and end the answers that are done

Nothing here blocks or owns a thread. The worker calls `add` and `cancel` between steps, and `step` for as
long as the engine is `busy`.
"""

import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from cachetools import LRUCache
from llguidance import LLTokenizer

from workbench.core.errors import InvalidInput
from workbench.engine.adapters import Adapter
from workbench.engine.batch import PackedBatch
from workbench.engine.blocks import BlockAllocator
from workbench.engine.grammar import JsonGrammar, constrain
from workbench.engine.job import Job, Slice
from workbench.engine.loops import LoopGuard
from workbench.engine.messages import AdapterWeights, EngineFacts, Finished, FinishReason, Piece, Submit
from workbench.engine.model import Llama
from workbench.engine.policies import BatchingPolicy
from workbench.engine.sampler import DraftToken, guided, logprobs_of, penalised, sample
from workbench.engine.scheduler import Scheduler
from workbench.engine.sequence import TokenSequence
from workbench.engine.speculation import DraftModelProposer, propose_from_ngrams
from workbench.engine.text import TextStream
from workbench.engine.work import Work

Drafts = dict[Job, list[DraftToken]]

_MOST_ADAPTERS = 8


@dataclass
class Step:
    """What each job did in a step, and what came out, by job id."""

    work: dict[int, str] = field(default_factory=dict)  # prefill, decode or padding
    outputs: list[tuple[int, Piece | Finished]] = field(default_factory=list)
    size: Work | None = None


class Engine:
    def __init__(
        self,
        model: Llama,
        policy: BatchingPolicy,
        kv_bytes: int,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._model = model
        self._clock = clock
        self.device = model.kernels.device
        self.scheduler = Scheduler(policy, BlockAllocator(kv_bytes // model.block_bytes))
        self._cache = model.new_cache(self.scheduler.blocks.block_count)
        self._sequences: dict[int, TokenSequence] = {}
        self.draft: DraftModelProposer | None = None
        self.adapters: LRUCache[str, Adapter] = LRUCache(_MOST_ADAPTERS)

    @property
    def busy(self) -> bool:
        return bool(self._sequences)

    @property
    def facts(self) -> EngineFacts:
        model = self._model
        kernels = self._model.kernels
        context = min(model.config.max_context, self.scheduler.blocks.capacity_tokens)
        return EngineFacts(
            str(kernels.device), model.precision, kernels.name, torch.get_num_threads(), context
        )

    def draft_with(self, model: Llama) -> None:
        same_size = model.config.vocabulary == self._model.config.vocabulary
        if not same_size or model.tokenizer.get_vocab() != self._model.tokenizer.get_vocab():
            raise InvalidInput("A draft model must have its target's vocabulary. Use speculation='lookup'.")
        self.draft = DraftModelProposer(model, self.scheduler.blocks.block_count)

    def add(self, job_id: int, request: Submit, arrived_at: float | None = None) -> None:
        """Refuse here whatever could fail in a step, where it would take the whole batch with it."""
        self._check(request)
        if arrived_at is None:
            arrived_at = self._clock()
        sequence = self._new_sequence(job_id, request, arrived_at)
        sequence.hash_new_blocks()
        self.scheduler.add(sequence.job)
        self._sequences[job_id] = sequence

    def cancel(self, job_id: int) -> Finished | None:
        if job_id not in self._sequences:
            return None
        return self._finish(job_id, "cancelled")

    def step(self) -> Step:
        now = self._clock()
        step = Step()

        # schedule
        for job in self.scheduler.queue.overdue(now):
            step.outputs.append((job.id, self._finish(job.id, "expired")))
        slices = self.scheduler.schedule(now)
        if not slices:
            return step

        # speculate
        drafts = self._propose_drafts(slices)
        if drafts:
            slices = [_fitted_to_drafts(piece, drafts) for piece in slices]
        step.work = {piece.job.id: piece.phase for piece in slices}
        step.size = Work.of(slices)

        # pack, forward and sample
        batch = self._pack(slices, drafts)
        logits = self._model.forward(
            batch.tokens, slices, self._cache, batch.logit_rows, batch.adapter_rows, batch.image_rows
        )
        chosen = self._sample(logits, batch)

        # append
        ended: dict[int, FinishReason] = {}
        for piece in slices:
            job = piece.job
            if job not in chosen:  # padding, or a prompt that is only partly read
                self.scheduler.advance(piece, written=0)
                continue
            written, reason = self._append(job, chosen[job], drafts.get(job, []), batch_size=len(slices))
            self.scheduler.advance(piece, len(written))
            for output in written:
                step.outputs.append((job.id, output))
            if reason:
                ended[job.id] = reason
        for job_id, reason in ended.items():
            step.outputs.append((job_id, self._finish(job_id, reason)))
        return step

    # The parts of a step

    def _propose_drafts(self, slices: list[Slice]) -> Drafts:
        """Fill the places that the scheduler kept past the end of a sequence."""
        drafts: Drafts = {}
        for_draft_model: dict[TokenSequence, int] = {}
        for job, _, end in slices:
            places = end - job.length
            if places <= 0:
                continue
            sequence = self._sequences[job.id]
            if sequence.request.speculation == "draft":
                for_draft_model[sequence] = places
            else:
                drafts[job] = propose_from_ngrams(sequence.tokens, places)
        if self.draft and for_draft_model:
            for sequence, proposed in self.draft.propose(for_draft_model).items():
                drafts[sequence.job] = proposed
        return drafts

    def _pack(self, slices: list[Slice], drafts: Drafts) -> PackedBatch:
        batch = PackedBatch(self._model.config.end_tokens)
        for piece in slices:
            job = piece.job
            if job.padding:
                batch.add_padding()
            else:
                batch.add(self._sequences[job.id], piece, drafts.get(job, []))
        return batch

    def _sample(self, logits: torch.Tensor, batch: PackedBatch) -> dict[Job, list[int]]:
        """For each job that writes, the model's choice after its last token and after each draft."""
        # A sequence with a grammar has no drafts, and so just one row.
        grammars = {
            rows.start: sequence.grammar for sequence, rows in batch.logits_of.items() if sequence.grammar
        }
        adjusted = penalised(logits, batch.sample_rows)
        adjusted = guided(adjusted, batch.sample_rows)
        adjusted = constrain(adjusted, grammars)
        tokens, _ = sample(adjusted, batch.sample_rows)

        chosen = {}
        for sequence, rows in batch.logits_of.items():
            job = sequence.job
            if sequence.grammar:
                room = job.max_tokens - job.generated
                tokens[rows.start] = sequence.grammar.accept(tokens[rows.start], room)
            if sequence.spell:
                top = sequence.request.sampling.top_logprobs or 0
                sequence.logprobs = logprobs_of(tokens[rows], logits[rows], top, sequence.spell)
            chosen[job] = tokens[rows]
        return chosen

    def _append(
        self, job: Job, chosen: list[int], drafts: list[DraftToken], batch_size: int
    ) -> tuple[list[Piece], FinishReason | None]:
        """Keep the model's choices up to the first rejected draft: the later ones were built on it."""
        sequence = self._sequences[job.id]
        if sequence.first_token_at is None:
            sequence.first_token_at = self._clock()

        written: list[Piece] = []
        reason: FinishReason | None = None
        for index, token in enumerate(chosen):
            draft = drafts[index].token if index < len(drafts) else None
            text, reason = sequence.append(token, self._model.config.end_tokens)
            logprobs = tuple(sequence.logprobs[index : index + 1])
            written.append(Piece(token, text, batch_size, draft, logprobs))
            if reason or token != draft:
                break

        # What the draft model computed for rejected tokens is void.
        still_valid = len(sequence.tokens) - 1
        sequence.num_draft_computed_tokens = min(sequence.num_draft_computed_tokens, still_valid)
        return written, reason

    def _finish(self, job_id: int, reason: FinishReason) -> Finished:
        sequence = self._sequences.pop(job_id)
        job = sequence.job
        now = self._clock()
        self.scheduler.finish(job)

        # A request that was cancelled may never have started, or never have written a token.
        started_at = now if job.started_at is None else job.started_at
        first_token_at = now if sequence.first_token_at is None else sequence.first_token_at
        prompt_tokens_read = job.prompt_tokens if job.generated else job.num_computed_tokens
        return Finished(
            reason,
            prompt_tokens=prompt_tokens_read,
            output_tokens=job.generated,
            queued_s=started_at - job.arrived_at,
            prefill_s=first_token_at - started_at,
            decode_s=now - first_token_at,
            cached_tokens=min(job.reused, prompt_tokens_read),
            preemptions=job.preemptions,
            looped=sequence.text.looped,
        )

    # Taking in a request

    def _check(self, request: Submit) -> None:
        prompt = request.prompt
        sampling = request.sampling
        config = self._model.config
        if not prompt or not all(0 <= token < config.vocabulary for token in prompt):
            raise InvalidInput("The prompt is empty, or has tokens that the model does not know.")
        if not all(0 <= token < config.vocabulary for choice in sampling.choices for token in choice):
            raise InvalidInput("A choice has tokens that the model does not know.")
        if len(prompt) + sampling.max_tokens > config.max_context:
            raise InvalidInput(f"The model reads at most {config.max_context:,} tokens.")
        if request.speculation == "draft" and self.draft is None:
            raise InvalidInput("This engine has no draft model. Use speculation='lookup'.")

    def _new_sequence(self, job_id: int, request: Submit, arrived_at: float) -> TokenSequence:
        prompt = request.prompt
        sampling = request.sampling
        job = Job(
            id=job_id,
            prompt_tokens=len(prompt),
            max_tokens=sampling.max_tokens,
            arrived_at=arrived_at,
            tenant=request.tenant,
            priority=request.priority,
            deadline=math.inf if request.spare else arrived_at + request.queue_timeout_s,
            spare=request.spare,
        )
        answer_so_far = prompt[len(prompt) - request.written :]
        loop_guard = LoopGuard(sampling.echoes) if sampling.stop_loops else None
        text = TextStream(self._model.tokenizer, sampling.stop, answer_so_far, loop_guard)
        sequence = TokenSequence(job, request, list(prompt), random.Random(sampling.seed), text)

        if sampling.json_schema or sampling.grammar:
            sequence.grammar = JsonGrammar(self._vocabulary, sampling.json_schema, sampling.grammar)
        elif request.speculation != "off":  # a grammar's state is not wound back after a rejected draft
            job.lookahead = request.draft_tokens
        if sampling.top_logprobs is not None:
            sequence.spell = self._vocabulary.decode_bytes
        if request.tuning:
            sequence.adapter = self._adapter(request.tuning)
        if sampling.discouragement:
            sequence.openers = self._openers(sampling.discouraged)
        sequence.image_embeddings = self._place_images(request)
        return sequence

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        """Every token as bytes. It takes a moment to build, and few requests need it."""
        config = self._model.config
        try:
            return LLTokenizer(self._model.tokenizer.to_str(), config.vocabulary, sorted(config.end_tokens))
        except (ValueError, TypeError) as error:
            raise InvalidInput(f"This model's tokenizer allows neither JSON nor logprobs: {error}") from None

    def _adapter(self, tuning: AdapterWeights) -> Adapter:
        if tuning.id not in self.adapters:
            kernels = self._model.kernels
            self.adapters[tuning.id] = Adapter(tuning.weights, kernels.device, kernels.activation_dtype)
        return self.adapters[tuning.id]

    def _openers(self, text: str) -> tuple[int, ...]:
        """The tokens that a text can begin with: "Sure" may be spelled from "S", "Su" or "Sure"."""
        beginnings = (text[:length] for length in range(1, len(text) + 1))
        return tuple({self._vocabulary.greedy_tokenize(beginning)[0] for beginning in beginnings})

    def _place_images(self, request: Submit) -> dict[int, np.ndarray]:
        """The prompt has a placeholder token for each of its images' embeddings. Pair them, by position."""
        image_token = self._model.config.image_token
        embeddings = [embedding for image in request.images for embedding in image]
        places: list[int] = []
        if image_token is not None:
            places = [position for position, token in enumerate(request.prompt) if token == image_token]
        if len(places) != len(embeddings):
            raise InvalidInput(
                f"The prompt has places for {len(places)} image embeddings, not {len(embeddings)}."
            )
        return dict(zip(places, embeddings, strict=True))


def _fitted_to_drafts(piece: Slice, drafts: Drafts) -> Slice:
    """A proposer may find fewer tokens than there are places for."""
    job = piece.job
    if job not in drafts:
        return piece
    return Slice(job, piece.start, job.length + len(drafts[job]))

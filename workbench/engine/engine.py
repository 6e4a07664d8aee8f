"""The engine: each step schedules a batch, runs the model on it once, and hands out the new tokens."""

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
from workbench.engine.blocks import BlockAllocator, name_blocks
from workbench.engine.grammar import JsonGrammar, constrain
from workbench.engine.job import Job, Slice
from workbench.engine.loops import LoopGuard
from workbench.engine.messages import AdapterWeights, EngineFacts, Finished, FinishReason, Piece, Submit
from workbench.engine.model import Llama
from workbench.engine.policies import BatchingPolicy
from workbench.engine.sampler import DraftToken, SampleRow, guided, logprobs_of, penalised, sample
from workbench.engine.scheduler import Scheduler
from workbench.engine.sequence import TokenSequence
from workbench.engine.speculation import DraftModelProposer, propose_from_ngrams
from workbench.engine.text import TextStream
from workbench.engine.work import Work


@dataclass
class Step:
    """What each job did in a step, and what came out, by job id."""

    work: dict[int, str] = field(default_factory=dict)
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
        self.adapters: LRUCache[str, Adapter] = LRUCache(8)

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

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        """Every token as bytes. It takes a moment to build, and few requests need it."""
        config = self._model.config
        try:
            return LLTokenizer(self._model.tokenizer.to_str(), config.vocabulary, sorted(config.end_tokens))
        except (ValueError, TypeError) as error:
            raise InvalidInput(f"This model's tokenizer allows neither JSON nor logprobs: {error}") from None

    def draft_with(self, model: Llama) -> None:
        same_size = model.config.vocabulary == self._model.config.vocabulary
        if not same_size or model.tokenizer.get_vocab() != self._model.tokenizer.get_vocab():
            raise InvalidInput("A draft model must have its target's vocabulary. Use speculation='lookup'.")
        self.draft = DraftModelProposer(model, self.scheduler.blocks.block_count)

    def add(self, job_id: int, request: Submit, arrived_at: float | None = None) -> None:
        """Refuse here whatever could fail in a step, where it would take the whole batch with it."""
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

        now = self._clock() if arrived_at is None else arrived_at
        job = Job(job_id, len(prompt), sampling.max_tokens, now, request.tenant, request.priority)
        job.spare = request.spare
        job.deadline = math.inf if request.spare else now + request.queue_timeout_s
        rules = sampling.json_schema, sampling.grammar
        grammar = JsonGrammar(self._vocabulary, *rules) if any(rules) else None
        spell = None if sampling.top_logprobs is None else self._vocabulary.decode_bytes
        job.lookahead = 0 if request.speculation == "off" or grammar else request.draft_tokens
        written = prompt[len(prompt) - request.written :]
        loops = LoopGuard(sampling.echoes) if sampling.stop_loops else None
        text = TextStream(self._model.tokenizer, sampling.stop, written, loops)
        sequence = TokenSequence(
            job,
            request,
            list(prompt),
            random.Random(sampling.seed),
            text,
            grammar,
            spell,
            self._adapter(request.tuning),
            self._openers(sampling.discouraged) if sampling.discouragement else (),
            self._placed(request),
        )
        _name_new_blocks(sequence)
        self.scheduler.add(job)
        self._sequences[job_id] = sequence

    def cancel(self, job_id: int) -> Finished | None:
        return self._finish(self._sequences[job_id], "cancelled") if job_id in self._sequences else None

    def step(self) -> Step:
        now = self._clock()
        step = Step()
        for job in self.scheduler.queue.overdue(now):
            step.outputs.append((job.id, self._finish(self._sequences[job.id], "expired")))
        if not (slices := self.scheduler.schedule(now)):
            return step

        slices, drafts = self._speculate(slices)
        step.work = {piece.job.id: piece.phase for piece in slices}
        step.size = Work.of(slices)
        chosen = self._run_model(slices, drafts)

        ended = []
        for piece in slices:
            job = piece.job
            written, reason = self._write(job, chosen.get(job, []), drafts.get(job, []), len(slices))
            self.scheduler.advance(piece, len(written))
            step.outputs += [(job.id, output) for output in written]
            ended += [(job.id, reason)] if reason else []
        step.outputs += [(job_id, self._finish(self._sequences[job_id], reason)) for job_id, reason in ended]
        return step

    def _placed(self, request: Submit) -> dict[int, np.ndarray]:
        image_token = self._model.config.image_token
        rows = [row for image in request.images for row in image]
        places = (
            [] if image_token is None else [at for at, one in enumerate(request.prompt) if one == image_token]
        )
        if len(places) != len(rows):
            raise InvalidInput(f"The prompt has places for {len(places)} image embeddings, not {len(rows)}.")
        return dict(zip(places, rows, strict=True))

    def _openers(self, text: str) -> tuple[int, ...]:
        return tuple({self._vocabulary.greedy_tokenize(text[: end + 1])[0] for end in range(len(text))})

    def _adapter(self, tuning: AdapterWeights | None) -> Adapter | None:
        if tuning and tuning.id not in self.adapters:
            kernels = self._model.kernels
            self.adapters[tuning.id] = Adapter(tuning.weights, kernels.device, kernels.activation_dtype)
        return self.adapters[tuning.id] if tuning else None

    def _speculate(self, slices: list[Slice]) -> tuple[list[Slice], dict[Job, list[DraftToken]]]:
        """Fill the places kept for drafts, and give back those for which there is none."""
        wanted = {self._sequences[s.job.id]: s.end - s.job.length for s in slices if s.end > s.job.length}
        to_draft = {s: count for s, count in wanted.items() if s.request.speculation == "draft"}
        found = {s: propose_from_ngrams(s.tokens, count) for s, count in wanted.items() if s not in to_draft}
        found |= self.draft.propose(to_draft) if self.draft and to_draft else {}
        drafts = {sequence.job: proposed for sequence, proposed in found.items()}
        return [
            Slice(s.job, s.start, s.job.length + len(drafts[s.job])) if s.job in drafts else s for s in slices
        ], drafts

    def _run_model(self, slices: list[Slice], drafts: dict[Job, list[DraftToken]]) -> dict[Job, list[int]]:
        """For each job that writes, the model's choice after its last token and after each draft."""
        tokens: list[int] = []
        rows: list[int] = []
        draws: list[SampleRow] = []
        spans: dict[Job, slice] = {}
        tuned: list[tuple[Adapter, slice]] = []
        seen: dict[int, np.ndarray] = {}
        for piece in slices:
            if piece.job.padding:
                tokens.append(0)  # computed like any other token, and thrown away
                continue
            sequence = self._sequences[piece.job.id]
            drafted = drafts.get(piece.job, [])
            if sequence.adapter:  # neighbours with the same adapter are corrected together
                joins = tuned and tuned[-1][0] is sequence.adapter and tuned[-1][1].stop == len(tokens)
                start = tuned.pop()[1].start if joins else len(tokens)
                tuned.append((sequence.adapter, slice(start, len(tokens) + piece.tokens)))
            if sequence.seen:
                here = range(piece.start, piece.end)
                seen |= {
                    len(tokens) + n: sequence.seen[at] for n, at in enumerate(here) if at in sequence.seen
                }
            tokens += sequence.tokens[piece.start : piece.end] + [draft.token for draft in drafted]
            if piece.writes:
                spans[piece.job] = slice(len(rows), len(rows) + len(drafted) + 1)
                rows += range(len(tokens) - len(drafted) - 1, len(tokens))
                draws += sequence.sample_rows(drafted, self._model.config.end_tokens)
        return self._choose(self._model.forward(tokens, slices, self._cache, rows, tuned, seen), draws, spans)

    def _choose(
        self, logits: torch.Tensor, draws: list[SampleRow], spans: dict[Job, slice]
    ) -> dict[Job, list[int]]:
        sequences = {self._sequences[job.id]: span for job, span in spans.items()}
        grammars = {span.start: sequence.grammar for sequence, span in sequences.items() if sequence.grammar}
        adjusted = penalised(logits, draws)
        adjusted = guided(adjusted, draws)
        adjusted = constrain(adjusted, grammars)
        chosen, _ = sample(adjusted, draws)
        for sequence, span in sequences.items():
            if sequence.grammar:
                room = sequence.job.max_tokens - sequence.job.generated
                chosen[span.start] = sequence.grammar.accept(chosen[span.start], room)
            if sequence.spell:
                top = sequence.request.sampling.top_logprobs or 0
                sequence.logprobs = logprobs_of(chosen[span], logits[span], top, sequence.spell)
        return {job: chosen[span] for job, span in spans.items()}

    def _write(
        self, job: Job, chosen: list[int], drafts: list[DraftToken], batch_size: int
    ) -> tuple[list[Piece], FinishReason | None]:
        """Keep the model's choices up to the first rejected draft: the later ones were built on it."""
        written: list[Piece] = []
        reason: FinishReason | None = None
        for token, draft in zip(chosen, [*(draft.token for draft in drafts), None], strict=False):
            sequence = self._sequences[job.id]
            sequence.tokens.append(token)
            _name_new_blocks(sequence)
            sequence.first_token_at = sequence.first_token_at or self._clock()
            may_end = sequence.grammar or not sequence.request.sampling.ignore_end
            ended = may_end and token in self._model.config.end_tokens
            text = "" if ended else sequence.text.push(token)
            if sequence.grammar and sequence.grammar.complete:
                reason = "length" if sequence.grammar.hurried else "stop"
            elif ended or sequence.text.stopped:
                reason = "stop"
            elif len(sequence.tokens) >= job.prompt_tokens + job.max_tokens:
                reason = "length"
            text += sequence.text.flush() if reason else ""
            logprobs = tuple(sequence.logprobs[len(written) : len(written) + 1])
            written.append(Piece(token, text, batch_size, draft, logprobs))
            if reason or token != draft:
                sequence.drafted = min(sequence.drafted, len(sequence.tokens) - 1)
                break
        return written, reason

    def _finish(self, sequence: TokenSequence, reason: FinishReason) -> Finished:
        job = sequence.job
        now = self._clock()
        del self._sequences[job.id]
        self.scheduler.finish(job)
        started_at = now if job.started_at is None else job.started_at
        first_token_at = now if sequence.first_token_at is None else sequence.first_token_at
        read = job.prompt_tokens if job.generated else job.computed
        return Finished(
            reason,
            prompt_tokens=read,
            output_tokens=job.generated,
            queued_s=started_at - job.arrived_at,
            prefill_s=first_token_at - started_at,
            decode_s=now - first_token_at,
            cached_tokens=min(job.reused, read),
            preemptions=job.preemptions,
            looped=sequence.text.looped,
        )


def _name_new_blocks(sequence: TokenSequence) -> None:
    """The answer's blocks are named too, so that the next turn of a chat can reuse them."""
    if sequence.request.prefix_owner is not None:
        name_blocks(sequence.job.block_names, sequence.tokens, sequence.prefix_root)

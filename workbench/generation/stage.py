"""The generate stage: hand the prompt to a model, pass on what it writes, and cope when it fails.

submission.py prepares what the model is sent, and conclusion.py records how it ended.
"""

import random
from dataclasses import replace

from workbench.core.conversation import digest_of
from workbench.core.errors import (
    Disobeyed,
    InvalidInput,
    ModelUnavailable,
    NotDownloaded,
    Overloaded,
    Stalled,
    WorkerDied,
)
from workbench.core.trace import AttemptFailed
from workbench.engine.messages import Finished, Piece, Refusing, Submit, TokenLogprob
from workbench.gateway.backends import Backends
from workbench.gateway.breaker import backoff_s
from workbench.gateway.routing import may_fall_back
from workbench.generation.assembly import Assemble
from workbench.generation.conclusion import conclude, keep_partial_answer
from workbench.generation.prefixes import PrefixOwners
from workbench.generation.submission import Submissions
from workbench.generation.thoughts import Thoughts
from workbench.pipeline.request import Cached, Output, PartialHit, Request
from workbench.pipeline.stage import Cancelled, Stage, Streaming
from workbench.workers.models import Models


class Generate(Stage):
    """Streaming changes what can be done about a failure.

    Before the first word, the caller has seen nothing, so a failed call can be retried, or sent to the small
    model instead. After it there is no second try: a model need not write the same words twice, and the
    reader would get two beginnings. A model that stalls then leaves a partial answer, and any other failure
    is an error.
    """

    name = "generate"
    writes = ("output", "cached", "routing", "context", "passages", "grounding")

    def __init__(
        self, models: Models, backends: Backends, prefixes: PrefixOwners, assemble: Assemble
    ) -> None:
        self._backends = backends
        self._assemble = assemble
        self._submissions = Submissions(models, prefixes, assemble, self.wait_for)
        self._rng = random.Random()

    def run(self, request: Request) -> Streaming:
        if not request.knobs.generate:
            raise InvalidInput("Generation is switched off, and nothing was cached.")
        while True:
            pieces: list[Piece] = []
            try:
                return (yield from self._attempt(request, pieces))
            except (ModelUnavailable, Overloaded) as error:
                has_begun = any(piece.text for piece in pieces)
                if isinstance(error, Stalled) and (has_begun or request.stop.is_set()):
                    return keep_partial_answer(request, pieces, error)
                if has_begun:
                    raise
                self._recover(request, error)

    def _recover(self, request: Request, error: ModelUnavailable | Overloaded) -> None:
        """Wait to retry, or move to the small model, or raise the error."""
        model = request.model
        failures = 1 + sum(attempt.model == model for attempt in request.trace.failed_attempts)
        can_fall_back = model == "large" and may_fall_back(request.knobs)

        # Asking a slow or crowded model again only adds to its load, and a disobedient one would not change.
        is_hopeless = isinstance(error, Stalled | Overloaded | Disobeyed | NotDownloaded)
        # A dead worker has to load its model again, and the small model can answer sooner.
        would_be_slower = isinstance(error, WorkerDied) and can_fall_back

        if failures <= request.knobs.retries and not (is_hopeless or would_be_slower):
            request.emit(AttemptFailed(request.elapsed(), model, str(error), "retry"))
            request.stop.wait(backoff_s(failures, self._rng))
        elif can_fall_back:
            request.emit(AttemptFailed(request.elapsed(), model, str(error), "fall back"))
            why = "The large model failed, so the small one answered."
            request.routing = request.routing.lowered(why, model="small")
            self._assemble.refit(request)
        elif isinstance(error, NotDownloaded):  # no call was made
            raise error
        else:
            request.emit(AttemptFailed(request.elapsed(), model, str(error), "give up"))
            raise error
        if request.stop.is_set():
            raise Cancelled

    def _attempt(self, request: Request, pieces: list[Piece]) -> Streaming:
        """One call to the model. `pieces` grows as it goes, so that `run` has them if it fails."""
        submit, about_model = self._submissions.prepare(request)
        logprobs: list[TokenLogprob] = []
        request.output = Output(logprobs=logprobs, so_far=pieces)

        # The cache may hold the beginning of this answer. That goes out at once, and the model continues it.
        partial = request.cached.partial
        if partial and not _can_continue(partial, submit):
            partial = None
            request.cached = Cached()
            about_model = {"Stored beginning": "not used, as the prompt has changed", **about_model}
        if partial:
            submit = _continuing(partial, submit)
            for token, text in zip(partial.tokens, partial.pieces, strict=False):
                pieces.append(Piece(token, text, batch_size=None))
            yield from partial.pieces

        # Stream, leaving out what a reasoning model thinks before it answers.
        thoughts = Thoughts(request.context.template_end)
        may_think = request.knobs.chat_template and not partial
        ran_ahead = False
        for output in self._backends.call(request.model, submit, request.stop, request.knobs):
            if isinstance(output, Finished):
                finished = output
            elif isinstance(output, Refusing):
                request.output = request.output._replace(refused=True)
            elif request.lifecycle.why_cancelled:
                ran_ahead = True
            else:
                text = thoughts.shown(output.text) if may_think else output.text
                pieces.append(output if text == output.text else replace(output, text=text))
                if text or not thoughts.tokens:
                    logprobs.extend(output.logprobs)
                yield text
        if held := thoughts.rest():
            pieces[-1] = replace(pieces[-1], text=held)
            yield held

        # Correct the model's own counts, since the bill is made from them.
        if thoughts.tokens:
            # With part of it hidden, the answer cannot be cut or continued at any token.
            pieces[:] = [replace(piece, token=None) for piece in pieces]
            finished = replace(finished, reasoning_tokens=min(thoughts.tokens, finished.output_tokens))
        if ran_ahead:
            finished = _cancelled_after(len(pieces) - submit.written, finished)
        return conclude(request, pieces, finished, about_model)


def _can_continue(partial: PartialHit, submit: Submit) -> bool:
    """Whether the model would have begun this answer just so."""
    beginnings = [choice[: len(partial.tokens)] for choice in submit.sampling.choices]
    is_allowed = not beginnings or partial.tokens in beginnings
    return is_allowed and partial.read == digest_of(submit.prompt)


def _continuing(partial: PartialHit, submit: Submit) -> Submit:
    """The stored tokens join the prompt, so the model prefills them at once and need not decode each."""
    written = len(partial.tokens)
    sampling = replace(submit.sampling, max_tokens=submit.sampling.max_tokens - written)
    return replace(submit, prompt=[*submit.prompt, *partial.tokens], sampling=sampling, written=written)


def _cancelled_after(tokens: int, finished: Finished) -> Finished:
    """The model ran ahead of the screens, and a caller who has gone pays only for what reached those."""
    reasoning_tokens = min(tokens, finished.reasoning_tokens)
    return replace(finished, reason="cancelled", output_tokens=tokens, reasoning_tokens=reasoning_tokens)

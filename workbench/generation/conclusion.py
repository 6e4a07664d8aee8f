"""Once the model has stopped: record what it used, and tell the trace and the reader why it stopped."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

from workbench.core.conversation import estimate_tokens
from workbench.core.errors import Overloaded, Stalled
from workbench.core.formatting import counted
from workbench.core.trace import Decision, Evidence, Facts, Series, Usage
from workbench.engine.messages import Finished, Piece
from workbench.pipeline.request import Request
from workbench.pipeline.stage import Cancelled, cancelled

_WHY_IT_ENDED = {
    "stop": "it had finished or met a stop string",
    "length": "it reached the longest answer allowed",
}
_LOOPED = "The model began to repeat itself, so it was stopped. Switch off Stop loops to let it go on."
_ONLY_THOUGHT = "The model spent all of max_tokens on thinking. Raise it."
_FILTERED = "The server's own content filter stopped the answer."


def conclude(request: Request, pieces: list[Piece], finished: Finished, about_model: Evidence) -> Decision:
    if finished.reason == "expired":
        raise Overloaded(f"The request waited {finished.queued_s:.0f} s in the queue, past its deadline.")

    usage = Usage(
        finished.prompt_tokens, finished.output_tokens, finished.cached_tokens, finished.reasoning_tokens
    )
    if finished.reason == "cancelled":
        # An answer that another stage cut short is finished, but is not the model's whole answer to store.
        request.output = request.output._replace(pieces=(), finish_reason="stop", usage=usage)
    else:
        request.output = request.output._replace(
            pieces=tuple(pieces), finish_reason=finished.reason, usage=usage
        )

    facts = _measure(request, pieces, finished)
    evidence = {**_evidence(facts, pieces, finished), **about_model}
    phases = {"queue": finished.queued_s, "prefill": finished.prefill_s, "decode": finished.decode_s}
    return replace(_decide(request, pieces, finished), evidence=evidence, phases=phases, facts=facts)


def keep_partial_answer(request: Request, pieces: list[Piece], stall: Stalled) -> Decision:
    """The model went silent and never reported its usage, so the gateway counts what it saw."""
    read = len(request.context.tokens) or estimate_tokens(request.context.messages)
    usage = Usage(read, len(pieces)) if pieces else Usage()
    request.output = request.output._replace(finish_reason="timeout", usage=usage)
    if request.stop.is_set():
        raise Cancelled
    return Decision(
        "timed out",
        f"{stall} The answer stops where it had got to.",
        {"Tokens written": len(pieces)},
        outcome="degraded",
        facts=Facts(tokens_written=len(pieces)),
    )


def _decide(request: Request, pieces: list[Piece], finished: Finished) -> Decision:
    if finished.reason == "cancelled":
        return cancelled(request)
    if finished.reason == "content_filter":
        return Decision("filtered", _FILTERED, outcome="blocked")

    if finished.cut_prompt:
        request.routing = request.routing.lowered(finished.cut_prompt)
        request.grounding = request.grounding.noting(finished.cut_prompt)
    elif finished.looped:
        request.grounding = request.grounding.noting(_LOOPED)
    elif finished.reasoning_tokens and not any(piece.text for piece in pieces):
        request.grounding = request.grounding.noting(_ONLY_THOUGHT)

    label = counted(finished.output_tokens, "token")
    if request.routing.degraded:
        return Decision(label, " ".join(request.routing.degraded), outcome="degraded")
    why = "it began to repeat itself" if finished.looped else _WHY_IT_ENDED[finished.reason]
    return Decision(label, f"The {request.model} model wrote until {why}.", outcome="generated")


def _measure(request: Request, pieces: list[Piece], finished: Finished) -> Facts:
    # A beginning that came from the cache took no time, so it says nothing of the model's speed.
    partial = request.cached.partial
    fresh = pieces[len(partial.tokens) :] if partial else pieces
    return Facts(
        tokens_written=finished.output_tokens,
        batch_sizes=tuple(piece.batch_size for piece in pieces if piece.batch_size),
        token_gaps_ms=tuple(round(1000 * (later.at - earlier.at)) for earlier, later in pairwise(fresh)),
    )


def _evidence(facts: Facts, pieces: list[Piece], finished: Finished) -> Evidence:
    evidence: dict[str, Any] = {
        "Batch size at each token": Series(facts.batch_sizes),
        "Milliseconds between tokens": Series(facts.token_gaps_ms),
        "Tokens written": facts.tokens_written,
        "Prefix reused": f"{finished.cached_tokens:,} of {finished.prompt_tokens:,} prompt tokens",
    }
    drafted = [piece for piece in pieces if piece.draft is not None]
    if drafted:
        accepted = sum(piece.token == piece.draft for piece in drafted)
        evidence["Speculation"] = f"{accepted} of {len(drafted)} draft tokens were accepted"
    if finished.preemptions:
        evidence["Times pre-empted"] = finished.preemptions
    if finished.estimated:
        evidence["Token counts"] = "estimated, as the server reported none"
    if finished.reasoning_tokens:
        evidence["Reasoning tokens"] = finished.reasoning_tokens
    if finished.left_out:
        evidence["The server does not take"] = ", ".join(finished.left_out)
    return evidence

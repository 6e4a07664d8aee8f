"""Chat completions, whole or as server-sent events."""

import time
from collections.abc import AsyncIterator
from dataclasses import asdict, replace

from starlette.responses import Response

from workbench.api.chat_request import ChatRequest
from workbench.api.errors import ApiError, failure
from workbench.api.exchange import Exchange, event_stream
from workbench.api.parameters import operators_knobs
from workbench.api.plan import Json, Plan, answer_whole
from workbench.engine.messages import TokenOdds
from workbench.parts import Parts
from workbench.stage import Request
from workbench.trace import CACHE_HITS, Done, StageEnded, Token, Trace, Usage


def plan_chat(body: Json, parts: Parts, tenant: str) -> Plan:
    asked = ChatRequest.read(body)
    knobs = asked.resolve_knobs(operators_knobs(parts.settings))
    options = {"choices": asked.n, "top_logprobs": asked.alternatives()}
    return Plan(
        asked.conversation(), knobs, options, lambda request, tokens: _Completion(request).whole(tokens)
    )


async def chat_completions(exchange: Exchange) -> Response:
    plan = plan_chat(body := await exchange.body(), exchange.parts, exchange.tenant)
    if not body.get("stream"):
        return await answer_whole(exchange, plan)

    completion = _Completion(exchange.start(plan.prompt, plan.knobs, **plan.options))
    # The status goes out with the first token, so that a refusal can still be a proper error.
    if isinstance(first := await exchange.next_event(), Done):
        completion.finish_reasons()
    include_usage = (body.get("stream_options") or {}).get("include_usage")
    return event_stream(completion.chunks(exchange, first, bool(include_usage)))


class _Completion:
    def __init__(self, request: Request) -> None:
        self._request, self._created = request, int(time.time())
        self._released = [bytearray() for _ in range(request.choices)]  # text that has yet to get its odds
        self._reported = [0] * request.choices

    def whole(self, tokens: list[Token]) -> Json:
        choices = []
        for index, reason in enumerate(self.finish_reasons()):
            text = "".join(token.text for token in tokens if token.choice == index)
            message = {"role": "assistant", "content": text, "refusal": None}
            odds = self._odds(index, text)
            choices.append({"index": index, "message": message, "logprobs": odds, "finish_reason": reason})
        return self._envelope("chat.completion", choices) | {
            "usage": self._usage(),
            "workbench": extras(self._request),
        }

    async def chunks(
        self, exchange: Exchange, event: Token | Done, include_usage: bool
    ) -> AsyncIterator[Json]:
        def chunk(index: int, delta: Json, odds: Json | None = None, reason: str | None = None) -> Json:
            choice = {"index": index, "delta": delta, "logprobs": odds, "finish_reason": reason}
            return self._envelope("chat.completion.chunk", [choice]) | (
                {"usage": None} if include_usage else {}
            )

        for index in range(1 + len(self._request.others)):
            yield chunk(index, {"role": "assistant", "content": ""})
        while isinstance(event, Token):
            yield chunk(event.choice, {"content": event.text}, self._odds(event.choice, event.text))
            event = await exchange.next_event()
        try:
            for index, reason in enumerate(self.finish_reasons()):
                yield chunk(index, {}, reason=reason) | {"workbench": extras(self._request)}
        except ApiError as error:
            yield error.body
        else:
            if include_usage:
                yield self._envelope("chat.completion.chunk", []) | {"usage": self._usage()}

    def finish_reasons(self) -> list[str]:
        request = self._request
        return [finish_reason(choice, request.outlived) for choice in (request, *request.others)]

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        request = self._request
        model = request.model_id or request.knobs.model
        return {
            "id": f"chatcmpl-{request.id}",
            "object": kind,
            "created": self._created,
            "model": model,
            "choices": choices,
        }

    def _usage(self) -> Json:
        usage = counted_usage(self._request)
        return {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "total_tokens": usage.total_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        }

    def _odds(self, index: int, text: str) -> Json | None:
        """Only for tokens that spell what was released. Others would leak redacted text, or a stop string."""
        if (top := self._request.top_logprobs) is None:
            return None
        odds, released, entries = (
            (self._request, *self._request.others)[index].odds,
            self._released[index],
            [],
        )
        released += text.encode()
        for token in odds[self._reported[index] :]:
            # Some tokenizers drop the space before an answer's first word.
            opening = not (self._reported[index] or released.startswith(token.spelling))
            if not released.startswith(spelling := token.spelling.lstrip() if opening else token.spelling):
                break
            del released[: len(spelling)]
            self._reported[index] += 1
            entries.append(_entry(token) | {"top_logprobs": [_entry(other) for other in token.top[:top]]})
        return {"content": entries, "refusal": None}


def finish_reason(choice: Request, outlived: bool = False) -> str:
    """Raises the API's error if there is nothing that can pass for an answer."""
    if _was_filtered(choice):
        return "content_filter"
    if choice.outcome == "cancelled" and outlived and choice.usage.completion_tokens:
        return "length"
    if choice.ended:
        raise failure(choice, outlived)
    return "length" if choice.finish_reason in ("length", "timeout") else "stop"


def counted_usage(request: Request) -> Usage:
    """A cache hit is free, but a client still needs to know how long the prompt and answer are."""
    saved = request.saved
    return (
        replace(saved, cached_tokens=saved.prompt_tokens) if request.outcome in CACHE_HITS else request.usage
    )


def extras(request: Request) -> Json:
    version = Trace(tuple(request.events)).stages.get("version") if request.knobs.stored_prompt else None
    return {
        **({"prompt_version": version.decision.evidence.get("Version")} if version else {}),
        "outcome": request.outcome,
        "reason": request.reason,
        "note": request.note,
        "flags": request.flags,
        "cost": f"{request.cost:f}",
        "citations": [asdict(passage) for passage in request.passages],
        "support": [asdict(claim) for claim in request.support],
    }


def _was_filtered(choice: Request) -> bool:
    """An answer that was cut off, or a supportive reply. A prompt that was simply refused is an error."""
    ends = (
        event
        for event in choice.events
        if isinstance(event, StageEnded) and event.decision.outcome == "blocked"
    )
    first = next(ends, None)
    return bool(first and not choice.error and (first.stage == "screen_output" or first.decision.answer))


def _entry(odds: TokenOdds) -> Json:
    text = odds.spelling.decode(errors="backslashreplace")
    return {"token": text, "logprob": max(odds.logprob, -9999.0), "bytes": list(odds.spelling)}

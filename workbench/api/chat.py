"""Chat completions, whole or as server-sent events."""

import time
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any

from starlette.responses import JSONResponse, Response

from workbench.api.chat_request import ChatRequest
from workbench.api.errors import ApiError
from workbench.api.exchange import Exchange, event_stream
from workbench.api.parameters import operators_knobs
from workbench.engine.messages import TokenOdds
from workbench.stage import Request
from workbench.trace import CACHE_HITS, Done, StageEnded, Token, Trace

Json = dict[str, Any]


async def chat_completions(exchange: Exchange) -> Response:
    asked = ChatRequest.read(await exchange.body())
    knobs = asked.resolve_knobs(operators_knobs(exchange.settings))
    request = exchange.start(asked.conversation(), knobs, choices=asked.n, top_logprobs=asked.alternatives())
    completion = _Completion(exchange, request)
    if not asked.stream:
        return JSONResponse(completion.whole(await exchange.finish()))

    # The status goes out with the first token, so that a refusal can still be a proper error.
    first = await exchange.next_event()
    if isinstance(first, Done):
        completion.finish_reasons()
    return event_stream(completion.chunks(first, bool(asked.stream_options.include_usage)))


class _Completion:
    def __init__(self, exchange: Exchange, request: Request) -> None:
        self._exchange, self._request, self._created = exchange, request, int(time.time())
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
            "workbench": self._extras(),
        }

    async def chunks(self, event: Token | Done, include_usage: bool) -> AsyncIterator[Json]:
        def chunk(index: int, delta: Json, odds: Json | None = None, reason: str | None = None) -> Json:
            choice = {"index": index, "delta": delta, "logprobs": odds, "finish_reason": reason}
            return self._envelope("chat.completion.chunk", [choice]) | (
                {"usage": None} if include_usage else {}
            )

        for index in range(1 + len(self._request.others)):
            yield chunk(index, {"role": "assistant", "content": ""})
        while isinstance(event, Token):
            yield chunk(event.choice, {"content": event.text}, self._odds(event.choice, event.text))
            event = await self._exchange.next_event()
        try:
            for index, reason in enumerate(self.finish_reasons()):
                yield chunk(index, {}, reason=reason) | {"workbench": self._extras()}
        except ApiError as error:
            yield error.body
        else:
            if include_usage:
                yield self._envelope("chat.completion.chunk", []) | {"usage": self._usage()}

    def finish_reasons(self) -> list[str]:
        """Raises the API's error if a choice has nothing that can pass for an answer."""
        reasons = []
        for choice in (self._request, *self._request.others):
            if _was_filtered(choice):
                reasons.append("content_filter")
            elif choice.outcome == "cancelled" and self._exchange.outlived and choice.usage.completion_tokens:
                reasons.append("length")
            elif choice.ended:
                raise self._exchange.failure(choice)
            else:
                reasons.append("length" if choice.finish_reason in ("length", "timeout") else "stop")
        return reasons

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        request = self._request
        model = request.model or request.knobs.model
        return {
            "id": f"chatcmpl-{request.id}",
            "object": kind,
            "created": self._created,
            "model": model,
            "choices": choices,
        }

    def _usage(self) -> Json:
        """A cache hit is free, but a client still needs to know how long the prompt and answer are."""
        hit = self._request.outcome in CACHE_HITS
        usage = self._request.saved if hit else self._request.usage
        return {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "total_tokens": usage.total_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.prompt_tokens if hit else usage.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        }

    def _extras(self) -> Json:
        request = self._request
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

"""Chat completions, whole or as server-sent events.

A whole answer keeps the reader waiting for its last token. A streamed one is a single long HTTP response,
with one `data:` line of JSON for each piece of text:

    a chunk with the role, chunks of text, any tool calls, a chunk with the finish reason, the usage, [DONE]

The catch is that the HTTP status goes out first, and cannot be taken back. So it is held until the first
token, by which time a limit or an input guard would have refused. A later failure is an event in the stream.
"""

import time
from collections.abc import AsyncIterator
from dataclasses import asdict, replace

from fastapi import APIRouter
from starlette.responses import Response

from workbench.api.chat_request import ChatRequest
from workbench.api.content import fetch_uploads, with_uploads
from workbench.api.errors import ApiError, failure
from workbench.api.exchange import Call, Exchange, event_stream
from workbench.api.openapi import takes
from workbench.api.parameters import operators_knobs
from workbench.api.plan import Json, Plan, answer_whole
from workbench.core.conversation import ToolCall, estimate_tokens
from workbench.core.trace import CACHE_HITS, Done, StageEnded, Token, Usage
from workbench.engine.messages import TokenLogprob
from workbench.pipeline.request import Options, Request
from workbench.pipeline.services import Services

routes = APIRouter()

_ANSWERS_STAGES = ("generate", "read_calls", "screen_output", "check_json")


def plan_chat(body: Json, services: Services, tenant: str) -> Plan:
    plan = _plan(body, services)
    return plan._replace(prompt=with_uploads(plan.prompt, services.files, tenant))


def _plan(body: Json, services: Services) -> Plan:
    asked = ChatRequest.read(body)
    knobs = asked.resolve_knobs(operators_knobs(services.settings), services.settings)
    options = Options(choices=asked.n, top_logprobs=asked.alternatives(), strict_schema=asked.is_strict)
    return Plan(
        asked.conversation(),
        knobs,
        options,
        lambda request, tokens: Completion(request).whole(tokens),
    )


@routes.post("/chat/completions", openapi_extra=takes(ChatRequest))
async def chat_completions(exchange: Call) -> Response:
    body = await exchange.body(with_images=True)
    plan = _plan(body, exchange.services)
    await fetch_uploads(exchange, plan.prompt)
    if not body.get("stream"):
        return await answer_whole(exchange, plan)

    return await stream_answer(exchange, plan, body, Completion)


async def stream_answer(exchange: Exchange, plan: Plan, body: Json, kind: "type[Completion]") -> Response:
    completion = kind(exchange.start(plan.prompt, plan.knobs, plan.options))
    # The status goes out with the first token, so that a refusal can still be a proper error.
    first = await exchange.next_event()
    if isinstance(first, Done):
        completion.finish_reasons()  # which raises that error
    return event_stream(completion.chunks(exchange, first, body.get("stream_options") or {}))


class Completion:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._created = int(time.time())
        # For each choice: the text that awaits its logprobs, and how many tokens have had theirs.
        self._released = [bytearray() for _ in range(request.options.choices)]
        self._reported = [0 for _ in range(request.options.choices)]

    def whole(self, tokens: list[Token]) -> Json:
        choices = []
        for index, reason in enumerate(self.finish_reasons()):
            text = "".join(token.text for token in tokens if token.choice == index)
            message: Json = {"role": "assistant", "content": None, "refusal": None, self._field(index): text}
            if calls := self._request.choices[index].tool_calls:
                message |= {"content": text or None, "tool_calls": [call.to_dict() for call in calls]}
                message |= reasoning_of(calls[0])
            logprobs = self._logprobs(index, text)
            choices.append(
                {"index": index, "message": message, "logprobs": logprobs, "finish_reason": reason}
            )
        return self._envelope("chat.completion", choices) | {
            "usage": self._usage(),
            "workbench": extras(self._request),
        }

    async def chunks(self, exchange: Exchange, event: Token | Done, options: Json) -> AsyncIterator[Json]:
        include_usage = options.get("include_usage")
        written = [0] * len(self._request.choices)

        def chunk(index: int, delta: Json, logprobs: Json | None = None, reason: str | None = None) -> Json:
            choice = {"index": index, "delta": delta, "logprobs": logprobs, "finish_reason": reason}
            envelope = self._envelope("chat.completion.chunk", [choice])
            if include_usage:
                is_continuous = options.get("continuous_usage_stats")
                envelope["usage"] = self._usage(sum(written)) if is_continuous else None
            return envelope

        # The role
        for index in range(len(self._request.choices)):
            yield chunk(index, {"role": "assistant", "content": ""})

        # The text, of all choices as it comes
        while isinstance(event, Token):
            written[event.choice] = event.written
            yield chunk(
                event.choice,
                {self._field(event.choice): event.text},
                self._logprobs(event.choice, event.text),
            )
            event = await exchange.next_event()

        # The ending. Tool calls come here, since none leaves until the request has passed every stage.
        try:
            for index, reason in enumerate(self.finish_reasons()):
                written[index] = self._request.choices[index].output.usage.completion_tokens
                for number, call in enumerate(self._request.choices[index].tool_calls):
                    numbered = {"index": number} | call.to_dict()
                    yield chunk(index, {"tool_calls": [numbered]} | reasoning_of(call))
                yield chunk(index, {}, reason=reason) | {"workbench": extras(self._request)}
        except ApiError as error:
            yield error.body
        else:
            if include_usage:
                yield self._envelope("chat.completion.chunk", []) | {"usage": self._usage()}

    def finish_reasons(self) -> list[str]:
        request = self._request
        return [finish_reason(choice) for choice in request.choices]

    def _field(self, index: int) -> str:
        return "refusal" if self._request.choices[index].output.refused else "content"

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

    def _usage(self, written_so_far: int | None = None) -> Json:
        request = self._request
        if written_so_far is None or request.outcome in CACHE_HITS:
            usage = counted_usage(request)
        else:
            usage = Usage(
                len(request.context.tokens) or estimate_tokens(request.context.messages), written_so_far
            )
        return {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "total_tokens": usage.total_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        }

    def _logprobs(self, index: int, text: str) -> Json | None:
        """Only for tokens that spell what was released. Others would leak redacted text, or a stop string."""
        top = self._request.options.top_logprobs
        if top is None:
            return None
        logprobs = self._request.choices[index].output.logprobs
        released = self._released[index]
        entries = []
        released += text.encode()
        for token in logprobs[self._reported[index] :]:
            # Some tokenizers drop the space before an answer's first word.
            opening = not (self._reported[index] or released.startswith(token.spelling))
            spelling = token.spelling.lstrip() if opening else token.spelling
            if not released.startswith(spelling):
                break
            del released[: len(spelling)]
            self._reported[index] += 1
            entries.append(_entry(token) | {"top_logprobs": [_entry(other) for other in token.top[:top]]})
        return {"content": entries, "refusal": None}


def finish_reason(choice: Request) -> str:
    """Raises the API's error if there is nothing that can pass for an answer."""
    if _was_filtered(choice):
        return "content_filter"
    if choice.outcome == "cancelled" and choice.lifecycle.timed_out and choice.output.usage.completion_tokens:
        return "length"
    if choice.ended:
        raise failure(choice)
    return "length" if choice.finish_reason in ("length", "timeout") else choice.finish_reason or "stop"


def reasoning_of(call: ToolCall) -> Json:
    """For the client to send back with the call, as the server that thought it insists."""
    return {} if call.reasoning is None else {"reasoning_content": call.reasoning}


def counted_usage(request: Request) -> Usage:
    """A cache hit is free, but a client still needs to know how long the prompt and answer are."""
    if request.outcome not in CACHE_HITS:
        return request.settlement.usage
    saved = request.cached.saved
    return replace(saved, cached_tokens=saved.prompt_tokens)


def extras(request: Request) -> Json:
    version = request.trace.facts("version").prompt_version
    about_prompt = {} if version is None else {"prompt_version": version}
    ignored = {"ignored_knobs": dict(request.options.ignored)} if request.options.ignored else {}
    return {
        **about_prompt,
        **ignored,
        "outcome": request.outcome,
        "reason": request.status.reason,
        "note": request.grounding.note,
        "wording": request.grounding.wording,
        "flags": request.flags,
        "cost": f"{request.settlement.cost:f}",
        "citations": [asdict(passage) for passage in request.passages],
        "support": [asdict(claim) for claim in request.grounding.support],
    }


def _was_filtered(choice: Request) -> bool:
    """An answer that was cut off, or a supportive reply. A prompt that was simply refused is an error."""
    ends = (
        event
        for event in choice.lifecycle.events
        if isinstance(event, StageEnded) and event.decision.outcome == "blocked"
    )
    first = next(ends, None)
    return bool(first and not choice.error and (first.stage in _ANSWERS_STAGES or first.decision.answer))


def _entry(logprobs: TokenLogprob) -> Json:
    text = logprobs.spelling.decode(errors="backslashreplace")
    return {"token": text, "logprob": max(logprobs.logprob, -9999.0), "bytes": list(logprobs.spelling)}

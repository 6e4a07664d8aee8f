"""The Responses API: a chat completion whose conversation the gateway can keep."""

import functools
import itertools
import time
from asyncio import to_thread
from collections.abc import AsyncIterator

from starlette.responses import JSONResponse, Response

from workbench.api import response_shapes as shapes
from workbench.api.chat import finish_reason
from workbench.api.errors import ApiError, translated
from workbench.api.exchange import Exchange, event_stream
from workbench.api.paging import page_of
from workbench.api.parameters import operators_knobs, unsupported
from workbench.api.plan import Json, Plan
from workbench.api.response_request import ResponseRequest
from workbench.conversation import MAX_MESSAGES
from workbench.errors import NotFound, WorkbenchError
from workbench.parts import Parts
from workbench.safety.pii import redact
from workbench.stage import Request
from workbench.trace import Done, Token


def plan_response(body: Json, parts: Parts, tenant: str) -> Plan:
    """Instructions hold for one call alone: an earlier response's are not carried over."""
    asked = ResponseRequest.read(body)
    instructions = [{"role": "system", "content": asked.instructions}] if asked.instructions else []
    messages = [*instructions, *_history(parts, tenant, asked.previous_response_id), *asked.messages()]
    knobs = asked.resolve_knobs(operators_knobs(parts.settings))
    return Plan(messages, knobs, {}, functools.partial(_conclude, asked, parts))


async def create_response(exchange: Exchange) -> Response:
    plan = await to_thread(plan_response, body := await exchange.body(), exchange.parts, exchange.tenant)
    request = exchange.start(plan.prompt, plan.knobs)
    if not body.get("stream"):
        return JSONResponse(await to_thread(plan.shape, request, await exchange.finish()))
    if isinstance(first := await exchange.next_event(), Done):
        finish_reason(request, request.outlived)  # so that a refusal is still a proper error
    return event_stream(_events(exchange, ResponseRequest.read(body), plan, request, first), named=True)


def get_response(exchange: Exchange) -> Response:
    if exchange.http.query_params.get("stream") == "true":
        raise unsupported("stream", "Streaming a stored response")
    return JSONResponse(exchange.parts.recorder.responses.get(exchange.tenant, exchange.named)["response"])


def input_items(exchange: Exchange) -> Response:
    inputs = exchange.parts.recorder.responses.get(exchange.tenant, exchange.named)["input"]
    items = [
        shapes.message(f"msg_{n}_{exchange.named}", m["role"], m["content"]) for n, m in enumerate(inputs)
    ]
    return page_of(exchange, items[::-1])


def delete_response(exchange: Exchange) -> Response:
    exchange.parts.recorder.responses.delete(exchange.tenant, exchange.named)
    return JSONResponse({"id": exchange.named, "object": "response", "deleted": True})


def _history(parts: Parts, tenant: str, id: str | None) -> list[dict[str, str]]:
    """Each response holds only its own turn, so that deleting one really removes its text."""
    backwards: list[dict[str, str]] = []
    while id and len(backwards) <= MAX_MESSAGES:
        try:
            record = parts.recorder.responses.get(tenant, id)
        except NotFound as error:
            raise ApiError(400, str(error), "previous_response_not_found", "previous_response_id") from None
        answer = record["response"]["output"][0]["content"][0]["text"]
        backwards += [{"role": "assistant", "content": answer}, *record["input"][::-1]]
        id = record["response"]["previous_response_id"]
    return backwards[::-1]


def _conclude(asked: ResponseRequest, parts: Parts, request: Request, tokens: list[Token]) -> Json:
    response = shapes.finished(asked, request, text := "".join(token.text for token in tokens))
    if not response["store"]:
        return response
    own = request.messages[-len(asked.messages()) :]  # as they left the input screen
    inputs = [{"role": message.role, "content": redact(message.content).text} for message in own]
    kept = shapes.finished(asked, request, redact(text).text)
    kept["instructions"] = (
        None if request.knobs.redact_names else asked.instructions and redact(asked.instructions).text
    )
    expires_at = time.time() + 86_400 * parts.recorder.retention_days(request)
    stored = parts.recorder.responses.put(
        request.tenant, kept["id"], {"response": kept, "input": inputs}, expires_at
    )
    return response | {"store": stored}


async def _events(
    exchange: Exchange, asked: ResponseRequest, plan: Plan, request: Request, heard: Token | Done
) -> AsyncIterator[Json]:
    numbers, tokens, begun = itertools.count(), [], shapes.begun(asked, request)
    where = {"item_id": f"msg_{request.id}", "output_index": 0, "content_index": 0}

    def event(kind: str, **fields: object) -> Json:
        return {"type": f"response.{kind}", "sequence_number": next(numbers), **fields}

    yield event("created", response=begun)
    yield event("in_progress", response=begun)
    opening = shapes.message(f"msg_{request.id}", "assistant", None, "in_progress")
    yield event("output_item.added", output_index=0, item=opening)
    yield event("content_part.added", **where, part=shapes.part(""))
    while isinstance(heard, Token):
        tokens.append(heard)
        yield event("output_text.delta", **where, delta=heard.text, logprobs=[])
        heard = await exchange.next_event()
    try:
        response = await to_thread(plan.shape, request, tokens)
    except (ApiError, WorkbenchError) as error:
        problem = {"code": "server_error", "message": str(translated(error))}
        yield event("failed", response=begun | {"status": "failed", "error": problem})
        return
    (item,) = response["output"]
    yield event("output_text.done", **where, text=item["content"][0]["text"], logprobs=[])
    yield event("content_part.done", **where, part=item["content"][0])
    yield event("output_item.done", output_index=0, item=item)
    yield event(response["status"], response=response)

"""The Responses API: a chat completion whose conversation the gateway can keep."""

import functools
from asyncio import to_thread
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import JSONResponse, Response

from workbench.api import background
from workbench.api import response_shapes as shapes
from workbench.api.background_state import answered_record, backgrounds_of
from workbench.api.chat import finish_reason
from workbench.api.content import fetch_uploads, image_bytes_in, with_uploads
from workbench.api.errors import ApiError
from workbench.api.exchange import Call, Exchange, event_stream
from workbench.api.openapi import takes
from workbench.api.paging import Page
from workbench.api.parameters import operators_knobs, unsupported
from workbench.api.plan import Json, Plan
from workbench.api.response_events import ResponseEvents
from workbench.api.response_records import conclude, history_of
from workbench.api.response_request import ResponseRequest
from workbench.core.conversation import read_message
from workbench.core.trace import Done, Token
from workbench.pipeline.request import Options
from workbench.pipeline.services import Services
from workbench.safety.redaction import is_for_a_program

routes = APIRouter()


def plan_response(body: Json, services: Services, tenant: str) -> Plan:
    asked = ResponseRequest.read(body)
    if asked.background:
        raise unsupported("background", "background, in a batch,")
    plan = _plan(asked, services, tenant)
    return plan._replace(prompt=with_uploads(plan.prompt, services.files, tenant))


def _plan(asked: ResponseRequest, services: Services, tenant: str) -> Plan:
    """Instructions hold for one call alone: an earlier response's are not carried over."""
    instructions = [{"role": "system", "content": asked.instructions}] if asked.instructions else []
    knobs = asked.resolve_knobs(operators_knobs(services.settings), services.settings)
    history = history_of(
        services, tenant, asked.previous_response_id, is_for_a_program=is_for_a_program(knobs)
    )
    messages = [*instructions, *history.messages, *asked.messages()]
    is_strict = asked.text.format.model_dump().get("strict") is True
    options = Options(strict_schema=is_strict, stand_ins=history.stand_ins, placeholders=history.placeholders)
    return Plan(
        messages,
        knobs,
        options,
        functools.partial(conclude, asked, services),
    )


async def _plan_with_room(exchange: Exchange, asked: ResponseRequest) -> Plan:
    """The images of earlier turns take as much memory as those in the body, so they need room too."""
    plan = await to_thread(_plan, asked, exchange.services, exchange.tenant)
    needed = image_bytes_in(plan.prompt)
    if not asked.previous_response_id or needed <= exchange.share.size:
        return plan
    del plan  # or all who wait would hold their images meanwhile
    await exchange.share.grow_to(needed, exchange.tenant)
    return await to_thread(_plan, asked, exchange.services, exchange.tenant)


@routes.post("/responses", openapi_extra=takes(ResponseRequest))
async def create_response(exchange: Call) -> Response:
    asked = ResponseRequest.read(await exchange.body(with_images=True))
    plan = await _plan_with_room(exchange, asked)
    await fetch_uploads(exchange, plan.prompt)
    if asked.background:
        queued = await to_thread(background.BackgroundRun(exchange, asked, plan).start)
        if asked.stream:
            return await get_response(exchange, queued["id"], stream=True)
        return JSONResponse(queued)
    request = exchange.start(plan.prompt, plan.knobs, plan.options)
    if not asked.stream:
        return JSONResponse(await to_thread(plan.shape, request, await exchange.finish()))
    first = await exchange.next_event()
    if isinstance(first, Done):
        finish_reason(request)  # so that a refusal is still a proper error
    return event_stream(_live(exchange, ResponseEvents(asked, plan, request), first), named=True)


@routes.get("/responses/{id}")
async def get_response(
    exchange: Call, id: str, stream: bool = False, starting_after: Annotated[int, Query(ge=-1, le=2**31)] = -1
) -> Response:
    backgrounds = backgrounds_of(exchange)
    if stream:
        return event_stream(await backgrounds.stream(exchange, id, starting_after), named=True)
    return JSONResponse(await to_thread(backgrounds.state, exchange.tenant, id))


@routes.post("/responses/{id}/cancel")
async def cancel_response(exchange: Call, id: str) -> Response:
    """One that has already ended stays as it is."""
    response = await backgrounds_of(exchange).stop(exchange.tenant, id)
    if not response.get("background"):
        raise ApiError(400, "Only a background response can be cancelled. For another, close its connection.")
    return JSONResponse(response)


@routes.get("/responses/{id}/input_items")
def input_items(exchange: Call, id: str, page: Page) -> Response:
    inputs = answered_record(exchange.services, exchange.tenant, id)["input"]
    items = [item for n, m in enumerate(inputs) for item in shapes.items_of(f"{n}_{id}", read_message(m, n))]
    return page.of(items[::-1])


@routes.delete("/responses/{id}")
async def delete_response(exchange: Call, id: str) -> Response:
    await backgrounds_of(exchange).delete(exchange.tenant, id)
    return JSONResponse({"id": id, "object": "response", "deleted": True})


async def _live(exchange: Exchange, events: ResponseEvents, heard: Token | Done) -> AsyncIterator[Json]:
    for event in events.opening():
        yield event
    while isinstance(heard, Token):
        for event in events.written(heard):
            yield event
        heard = await exchange.next_event()
    for event in await to_thread(list[Json], events.closing()):
        yield event

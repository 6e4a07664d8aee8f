"""Embeddings, moderations and reports. The first two have one model each, which answers to any name."""

import base64
from asyncio import to_thread
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter
from starlette.responses import JSONResponse, Response

from workbench.api.content import content_of
from workbench.api.errors import ApiError, failure
from workbench.api.exchange import Call
from workbench.api.openapi import takes
from workbench.api.parameters import Parameters, callers_knobs, operators_knobs, text_of, unsupported
from workbench.api.plan import Json, Plan, answer_whole
from workbench.api.token_ids import decoded
from workbench.pipeline.request import Options, Request, Task
from workbench.pipeline.services import Services

routes = APIRouter()

_CATEGORIES = (
    *("harassment", "harassment/threatening", "hate", "hate/threatening", "illicit", "illicit/violent"),
    *("self-harm", "self-harm/instructions", "self-harm/intent", "sexual", "sexual/minors"),
    *("violence", "violence/graphic"),
)


class _TextRequest(Parameters):
    input: Any
    model: str = ""
    knobs: dict[str, Any] | None = None

    def texts(self, *, with_images: bool = False) -> list[Any]:
        items = self.input if isinstance(self.input, list) else [self.input]
        if all(isinstance(item, str) for item in items):
            return items
        if all(isinstance(item, int | list) for item in items):
            return decoded([items] if isinstance(items[0], int) else items)
        if isinstance(items[0], dict):
            content = (content_of if with_images else text_of)(items, "input")
            return [content if isinstance(content, str) else {"role": "user", "content": content}]
        raise ApiError(400, "input must be text, or a list of texts.", "invalid_type", "input")


class _EmbeddingRequest(_TextRequest):
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None


def plan_embeddings(body: Json, services: Services, tenant: str) -> Plan:
    asked = _EmbeddingRequest.read(body)
    embedder = services.models.embedder
    if asked.dimensions is not None and asked.dimensions != embedder.facts.dimensions:
        raise unsupported("dimensions", f"dimensions other than {embedder.facts.dimensions}")
    model = Path(embedder.source).name if Path(embedder.source).is_absolute() else embedder.source
    return _plan(asked, services, "embedding", lambda request: _embeddings(asked, request, model))


def plan_moderations(body: Json, services: Services, tenant: str) -> Plan:
    return _plan(_TextRequest.read(body), services, "moderation", _moderations)


@routes.post("/embeddings", openapi_extra=takes(_EmbeddingRequest))
async def embeddings(exchange: Call) -> Response:
    # On a thread, since checking `dimensions` or reading token ids may wait for a download.
    plan = await to_thread(plan_embeddings, await exchange.body(), exchange.services, exchange.tenant)
    return await answer_whole(exchange, plan)


@routes.post("/moderations", openapi_extra=takes(_TextRequest))
async def moderations(exchange: Call) -> Response:
    plan = await to_thread(
        plan_moderations, await exchange.body(with_images=True), exchange.services, exchange.tenant
    )
    return await answer_whole(exchange, plan)


class _Report(Parameters):
    request_id: str
    comment: str = ""
    about: str = "answer"


@routes.post("/reports", openapi_extra=takes(_Report))
async def report(exchange: Call) -> Response:
    asked = _Report.read(await exchange.body())
    request_id = asked.request_id.removeprefix("chatcmpl-").removeprefix("cmpl-").removeprefix("resp_")

    def send_to_review() -> None:
        records = exchange.bench.records
        with exchange.services.meter.report(exchange.caller):
            records.report(request_id, asked.comment, about=asked.about, tenant=exchange.tenant)

    await to_thread(send_to_review)
    return JSONResponse({"object": "report", "request_id": request_id})


def _embeddings(asked: _EmbeddingRequest, request: Request, model: str) -> Json:
    def encoded(vector: Any) -> Any:
        if asked.encoding_format == "float":
            return vector.tolist()
        return base64.b64encode(vector.astype("<f4").tobytes()).decode()

    data = [
        {"object": "embedding", "index": i, "embedding": encoded(v)}
        for i, v in enumerate(request.output.results)
    ]
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), request.settlement.usage.prompt_tokens)
    return {"object": "list", "model": model, "data": data, "usage": usage}


def _moderations(request: Request) -> Json:
    has_flagged_image = any(one.flagged for one in request.inspections)
    images = {"images": [one._asdict() for one in request.inspections]} if request.inspections else {}
    results = [
        {
            "flagged": verdict.harmful or verdict.injection or has_flagged_image,
            "categories": {name: name in verdict.categories for name in _CATEGORIES},
            "category_scores": {name: verdict.scores.get(name, 0.0) for name in _CATEGORIES},
            # An empty list says that the classifier has no score for that category.
            "category_applied_input_types": {
                name: ["text"] if name in verdict.scores else [] for name in _CATEGORIES
            },
            "workbench": {
                "harm": verdict.scores["harm"],
                "injection": verdict.scores["injection"],
                "personal_data": verdict.pii,
                **images,
            },
        }
        for verdict in request.output.results
    ]
    return {"id": f"modr-{request.id}", "model": "workbench-moderation", "results": results}


def _plan(asked: _TextRequest, services: Services, task: Task, shape: Callable[[Request], Json]) -> Plan:
    def shape_or_fail(request: Request, tokens: object) -> Json:
        if request.ended:
            raise failure(request)
        return shape(request)

    knobs = callers_knobs(operators_knobs(services.settings), asked.knobs or {})
    return Plan(asked.texts(with_images=task == "moderation"), knobs, Options(task), shape_or_fail)

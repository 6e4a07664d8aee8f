"""Embeddings and moderations. Each has one model, which answers to any name and replies with its own."""

import base64
from collections.abc import Callable
from typing import Any, Literal

from starlette.responses import Response

from workbench.api.errors import ApiError, failure
from workbench.api.exchange import Exchange
from workbench.api.parameters import Parameters, callers_knobs, operators_knobs, text_of, unsupported
from workbench.api.plan import Json, Plan, answer_whole
from workbench.parts import Parts
from workbench.stage import Request, Task
from workbench.workers.models import EMBEDDER, EMBEDDING_DIMENSIONS

_CATEGORIES = (
    *("harassment", "harassment/threatening", "hate", "hate/threatening", "illicit", "illicit/violent"),
    *("self-harm", "self-harm/instructions", "self-harm/intent", "sexual", "sexual/minors"),
    *("violence", "violence/graphic"),
)


class _TextRequest(Parameters):
    input: Any
    model: str = ""
    knobs: dict[str, Any] | None = None

    def texts(self) -> list[str]:
        items = self.input if isinstance(self.input, list) else [self.input]
        if all(isinstance(item, str) for item in items):
            return items
        if all(isinstance(item, int | list) for item in items):
            raise unsupported("input", "input as another tokenizer's ids, in place of text,")
        if isinstance(items[0], dict):
            return [text_of(items, "input")]
        raise ApiError(400, "input must be text, or a list of texts.", "invalid_type", "input")


class _EmbeddingRequest(_TextRequest):
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int = EMBEDDING_DIMENSIONS


def plan_embeddings(body: Json, parts: Parts, tenant: str) -> Plan:
    asked = _EmbeddingRequest.read(body)
    if asked.dimensions != EMBEDDING_DIMENSIONS:
        raise unsupported("dimensions", f"dimensions other than {EMBEDDING_DIMENSIONS}")
    return _plan(asked, parts, "embedding", lambda request: _embeddings(asked, request))


def plan_moderations(body: Json, parts: Parts, tenant: str) -> Plan:
    return _plan(_TextRequest.read(body), parts, "moderation", _moderations)


async def embeddings(exchange: Exchange) -> Response:
    return await answer_whole(
        exchange, plan_embeddings(await exchange.body(), exchange.parts, exchange.tenant)
    )


async def moderations(exchange: Exchange) -> Response:
    return await answer_whole(
        exchange, plan_moderations(await exchange.body(), exchange.parts, exchange.tenant)
    )


def _embeddings(asked: _EmbeddingRequest, request: Request) -> Json:
    def encoded(vector: Any) -> Any:
        if asked.encoding_format == "float":
            return vector.tolist()
        return base64.b64encode(vector.astype("<f4").tobytes()).decode()

    data = [
        {"object": "embedding", "index": i, "embedding": encoded(v)} for i, v in enumerate(request.results)
    ]
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), request.usage.prompt_tokens)
    return {"object": "list", "model": EMBEDDER, "data": data, "usage": usage}


def _moderations(request: Request) -> Json:
    results = [
        {
            "flagged": verdict.harmful or verdict.injection,
            "categories": {name: name in verdict.categories for name in _CATEGORIES},
            "category_scores": {name: verdict.scores.get(name, 0.0) for name in _CATEGORIES},
            # An empty list says that the classifier has no score for that category.
            "category_applied_input_types": {
                name: ["text"] * (name in verdict.scores) for name in _CATEGORIES
            },
            "workbench": {
                "harm": verdict.scores["harm"],
                "injection": verdict.scores["injection"],
                "personal_data": verdict.pii,
            },
        }
        for verdict in request.results
    ]
    return {"id": f"modr-{request.id}", "model": "workbench-moderation", "results": results}


def _plan(asked: _TextRequest, parts: Parts, task: Task, shape: Callable[[Request], Json]) -> Plan:
    def shape_or_fail(request: Request, tokens: object) -> Json:
        if request.ended:
            raise failure(request, request.outlived)
        return shape(request)

    knobs = callers_knobs(operators_knobs(parts.settings), asked.knobs or {})
    return Plan(asked.texts(), knobs, {"task": task}, shape_or_fail)

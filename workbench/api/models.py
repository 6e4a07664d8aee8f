"""The routes for models: the three that everyone has, and the tenant's tuned ones."""

from starlette.responses import JSONResponse, Response

from workbench.api.chat_request import MODELS
from workbench.api.errors import ApiError
from workbench.api.exchange import Exchange
from workbench.api.plan import Json


def list_models(exchange: Exchange) -> Response:
    tuned = exchange.parts.versions.newest_first(exchange.tenant)
    data = [*map(_model, MODELS), *(_model(one.id, one.at, exchange.tenant) for one in tuned)]
    return JSONResponse({"object": "list", "data": data})


def get_model(exchange: Exchange) -> Response:
    if exchange.named in MODELS:
        return JSONResponse(_model(exchange.named))
    tuned = exchange.parts.versions.get(exchange.tenant, exchange.named)
    return JSONResponse(_model(tuned.id, tuned.at, exchange.tenant))


def delete_model(exchange: Exchange) -> Response:
    if exchange.named in MODELS:
        raise ApiError(403, "Only a tuned model can be deleted.", kind="permission_error")
    exchange.bench.tuning(tenant=exchange.tenant).delete(exchange.named)
    return JSONResponse({"id": exchange.named, "object": "model", "deleted": True})


def _model(name: str, at: float = 0, owner: str = "workbench") -> Json:
    return {"id": name, "object": "model", "created": int(at), "owned_by": owner}

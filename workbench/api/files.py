"""The routes for files: what batches and fine-tuning jobs read, and what batches write."""

from asyncio import to_thread
from typing import Literal

from starlette.responses import JSONResponse, Response

from workbench.api.exchange import Exchange
from workbench.api.paging import page_of
from workbench.api.parameters import Parameters
from workbench.api.plan import Json
from workbench.errors import InvalidInput
from workbench.jobs.files import MAX_FILE_BYTES, File


class _Upload(Parameters):
    purpose: Literal["batch", "fine-tune", "user_data"]


async def upload(exchange: Exchange) -> Response:
    name, data, fields = await exchange.upload(MAX_FILE_BYTES)
    purpose = _Upload.read(fields).purpose
    return JSONResponse(
        _file(await to_thread(exchange.parts.files.add, exchange.tenant, name, purpose, data))
    )


def list_files(exchange: Exchange) -> Response:
    purpose, files = (
        exchange.http.query_params.get("purpose"),
        exchange.parts.files.newest_first(exchange.tenant),
    )
    return page_of(exchange, [_file(file) for file in files if purpose in (None, file.purpose)], 10_000)


def get_file(exchange: Exchange) -> Response:
    return JSONResponse(_file(exchange.parts.files.get(exchange.tenant, exchange.named)))


def content(exchange: Exchange) -> Response:
    data = exchange.parts.files.read(exchange.tenant, exchange.named)
    return Response(data, media_type="application/octet-stream")


def delete_file(exchange: Exchange) -> Response:
    if job := exchange.parts.jobs.needing(exchange.tenant, id := exchange.named):
        raise InvalidInput(f"The job {job} still needs this file. Cancel it, or let it finish.")
    exchange.parts.files.delete(exchange.tenant, id)
    return JSONResponse({"id": id, "object": "file", "deleted": True})


def _file(file: File) -> Json:
    return {
        "id": file.id,
        "object": "file",
        "bytes": file.size,
        "created_at": int(file.at),
        "filename": file.name,
        "purpose": file.purpose,
        "status": "processed",
    }

"""The routes for files: what batches and fine-tuning jobs read, and what batches write."""

import itertools
from asyncio import to_thread
from typing import Literal

from fastapi import APIRouter
from pydantic import Field
from starlette.responses import JSONResponse, Response, StreamingResponse

from workbench.api.exchange import Call
from workbench.api.openapi import takes
from workbench.api.paging import Page
from workbench.api.parameters import Parameters
from workbench.api.plan import Json
from workbench.core.errors import InvalidInput
from workbench.jobs.files import MAX_FILE_BYTES, File

routes = APIRouter()


class _Upload(Parameters):
    purpose: Literal["batch", "fine-tune", "user_data", "vision"]
    anchor: Literal["created_at"] = Field(default="created_at", alias="expires_after[anchor]")
    life_s: int | None = Field(
        default=None, alias="expires_after[seconds]", ge=3_600, le=2_592_000, strict=False
    )


@routes.post("/files", openapi_extra=takes(_Upload, with_file=True))
async def upload_file(exchange: Call) -> Response:
    name, data, fields = await exchange.upload(MAX_FILE_BYTES)
    asked = _Upload.read(fields)
    return JSONResponse(
        _file(
            await to_thread(
                exchange.services.files.add, exchange.tenant, name, asked.purpose, data, asked.life_s
            )
        )
    )


@routes.get("/files")
def list_files(exchange: Call, page: Page, purpose: str | None = None) -> Response:
    files = exchange.services.files.newest_first(exchange.tenant)
    return page.of([_file(file) for file in files if purpose in (None, file.purpose)], 10_000)


@routes.get("/files/{id}")
def get_file(exchange: Call, id: str) -> Response:
    return JSONResponse(_file(exchange.services.files.get(exchange.tenant, id)))


@routes.get("/files/{id}/content")
def file_content(exchange: Call, id: str) -> Response:
    size = exchange.services.files.get(exchange.tenant, id).size
    chunks = exchange.services.files.chunks(exchange.tenant, id)
    begun = itertools.chain(
        [next(chunks, b"")], chunks
    )  # so that a file which cannot be opened gets its status
    return StreamingResponse(
        begun, headers={"content-length": str(size)}, media_type="application/octet-stream"
    )


@routes.delete("/files/{id}")
def delete_file(exchange: Call, id: str) -> Response:
    if job := exchange.services.jobs.needing(exchange.tenant, id):
        raise InvalidInput(f"The job {job} still needs this file. Cancel it, or let it finish.")
    exchange.services.files.delete(exchange.tenant, id)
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
    } | ({"expires_at": int(file.expires_at)} if file.expires_at else {})

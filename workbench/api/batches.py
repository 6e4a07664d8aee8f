"""The routes for batches."""

import functools
from asyncio import to_thread
from typing import Literal

from fastapi import APIRouter
from pydantic import Field
from starlette.responses import JSONResponse, Response

from workbench.api.batch_lines import PLANNERS, read_lines
from workbench.api.batch_run import KIND, WINDOW_S, BatchRun
from workbench.api.errors import ApiError
from workbench.api.exchange import Call, Exchange
from workbench.api.openapi import takes
from workbench.api.paging import Page
from workbench.api.parameters import Metadata, Parameters
from workbench.api.plan import Json
from workbench.api.response_shapes import usage_of
from workbench.core.errors import InvalidInput
from workbench.core.trace import Usage
from workbench.jobs.queue import ACTIVE, Job, ending

routes = APIRouter()

_STATUS = {"queued": "validating", "running": "in_progress", "succeeded": "completed"}


class _Expiry(Parameters):
    anchor: Literal["created_at"]
    seconds: int = Field(ge=3_600, le=2_592_000)


class _NewBatch(Parameters):
    input_file_id: str
    endpoint: str
    completion_window: Literal["24h"]
    output_expires_after: _Expiry | None = None
    metadata: Metadata = Field(default_factory=dict)


@routes.post("/batches", openapi_extra=takes(_NewBatch))
async def create_batch(exchange: Call) -> Response:
    asked = _NewBatch.read(await exchange.body())
    if asked.endpoint not in PLANNERS:
        raise ApiError(400, f"endpoint must be one of {', '.join(PLANNERS)}.", "invalid_value", "endpoint")
    return JSONResponse(_batch(await to_thread(_queue, exchange, asked)))


@routes.get("/batches")
def list_batches(exchange: Call, page: Page) -> Response:
    return page.of([_batch(job) for job in exchange.services.jobs.newest_first(exchange.tenant, KIND)])


@routes.get("/batches/{id}")
def get_batch(exchange: Call, id: str) -> Response:
    return JSONResponse(_batch(exchange.services.jobs.get(exchange.tenant, KIND, id)))


@routes.post("/batches/{id}/cancel")
def cancel_batch(exchange: Call, id: str) -> Response:
    job = exchange.services.jobs.get(exchange.tenant, KIND, id)
    job = exchange.services.jobs.change(job, "cancelled", ACTIVE, status="cancelling")
    # Nobody is running it, so it need not wait its turn.
    if lease := exchange.services.jobs.claim(KIND, job.id):
        BatchRun(exchange.bench.internals, lease).work()
    return JSONResponse(_batch(job))


def _queue(exchange: Exchange, asked: _NewBatch) -> Job:
    """As with OpenAI, a bad file makes a failed batch, which names the line."""
    files = exchange.services.files
    jobs = exchange.services.jobs
    source = functools.partial(
        files.open, exchange.tenant, files.get(exchange.tenant, asked.input_file_id).id
    )
    try:
        total = sum(1 for _ in read_lines(source, asked.endpoint))
    except InvalidInput as error:
        progress = {"bad_line": getattr(error, "line", None)}
        return jobs.add(
            exchange.tenant,
            KIND,
            asked.model_dump(exclude_none=True),
            **ending("failed"),
            error=str(error),
            progress=progress,
        )
    return jobs.add(exchange.tenant, KIND, asked.model_dump(exclude_none=True), progress={"total": total})


def _batch(job: Job) -> Json:
    progress = job.progress
    status = "expired" if progress.get("expired") else _STATUS.get(job.status, job.status)
    problem = {"code": "invalid_request", "message": job.error, "line": progress.get("bad_line")}
    ended_at = {f"{status}_at": int(job.finished_at)} if job.finished_at else {}
    return {
        "id": job.id,
        "object": "batch",
        **job.asked,
        "status": status,
        "errors": {"object": "list", "data": [problem]} if job.error else None,
        "output_file_id": progress.get("output_file_id"),
        "error_file_id": progress.get("error_file_id"),
        "created_at": int(job.created_at),
        "in_progress_at": progress.get("began_at"),
        "expires_at": int(job.created_at + WINDOW_S),
        **ended_at,
        "request_counts": {name: progress.get(name, 0) for name in ("total", "completed", "failed")},
        "usage": usage_of(Usage(**{name: progress.get(name, 0) for name in vars(Usage())})),
    }

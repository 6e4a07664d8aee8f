"""The routes for batches."""

from asyncio import to_thread
from typing import Literal

from pydantic import Field
from starlette.responses import JSONResponse, Response

from workbench.api.batch_lines import PLANNERS, read_lines
from workbench.api.batch_run import KIND, WINDOW_S, BatchRun
from workbench.api.errors import ApiError
from workbench.api.exchange import Exchange
from workbench.api.paging import page_of
from workbench.api.parameters import Metadata, Parameters
from workbench.api.plan import Json
from workbench.api.response_shapes import usage_of
from workbench.errors import InvalidInput
from workbench.jobs.queue import ACTIVE, Job, ending
from workbench.trace import Usage

_STATUS = {"queued": "validating", "running": "in_progress", "succeeded": "completed"}


class _NewBatch(Parameters):
    input_file_id: str
    endpoint: str
    completion_window: Literal["24h"]
    metadata: Metadata = Field(default_factory=dict)


async def create_batch(exchange: Exchange) -> Response:
    if (asked := _NewBatch.read(await exchange.body())).endpoint not in PLANNERS:
        raise ApiError(400, f"endpoint must be one of {', '.join(PLANNERS)}.", "invalid_value", "endpoint")
    return JSONResponse(_batch(await to_thread(_queue, exchange, asked)))


def list_batches(exchange: Exchange) -> Response:
    return page_of(exchange, [_batch(job) for job in exchange.parts.jobs.newest_first(exchange.tenant, KIND)])


def get_batch(exchange: Exchange) -> Response:
    return JSONResponse(_batch(exchange.parts.jobs.get(exchange.tenant, KIND, exchange.named)))


def cancel_batch(exchange: Exchange) -> Response:
    job = exchange.parts.jobs.get(exchange.tenant, KIND, exchange.named)
    job = exchange.parts.jobs.change(job, "cancelled", ACTIVE, status="cancelling")
    if lease := exchange.parts.jobs.claim(KIND, job.id):  # nobody is running it, so it need not wait its turn
        BatchRun(exchange.bench.internals, lease).work()
    return JSONResponse(_batch(job))


def _queue(exchange: Exchange, asked: _NewBatch) -> Job:
    """As with OpenAI, a bad file makes a failed batch, which names the line."""
    data, jobs = exchange.parts.files.read(exchange.tenant, asked.input_file_id), exchange.parts.jobs
    try:
        total = len(read_lines(data, asked.endpoint))
    except InvalidInput as error:
        progress = {"bad_line": getattr(error, "line", None)}
        return jobs.add(
            exchange.tenant, KIND, dict(asked), **ending("failed"), error=str(error), progress=progress
        )
    return jobs.add(exchange.tenant, KIND, dict(asked), progress={"total": total})


def _batch(job: Job) -> Json:
    progress = job.progress
    status = "expired" if progress.get("expired") else _STATUS.get(job.status, job.status)
    problem = {"code": "invalid_request", "message": job.error, "line": progress.get("bad_line")}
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
        **({f"{status}_at": int(job.finished_at)} if job.finished_at else {}),
        "request_counts": {name: progress.get(name, 0) for name in ("total", "completed", "failed")},
        "usage": usage_of(Usage(**{name: progress.get(name, 0) for name in vars(Usage())})),
    }

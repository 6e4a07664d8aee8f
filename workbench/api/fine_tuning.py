"""The routes for fine-tuning jobs."""

from asyncio import to_thread
from typing import Annotated, ClassVar, Literal

from fastapi import APIRouter
from pydantic import Field
from starlette.responses import JSONResponse, Response

from workbench.api.errors import ApiError
from workbench.api.exchange import Call, Exchange
from workbench.api.openapi import takes
from workbench.api.paging import Page
from workbench.api.parameters import Metadata, Parameters
from workbench.api.plan import Json
from workbench.core.formatting import counted
from workbench.jobs.queue import ENDED, Job
from workbench.training.knobs import TuningKnobs
from workbench.tuning.service import FineTuning
from workbench.tuning.trainer import KIND

routes = APIRouter()

_KNOB_OF = {"n_epochs": "epochs", "batch_size": "batch_size", "learning_rate_multiplier": "rate_multiplier"}


class _Hyperparameters(Parameters):
    n_epochs: int | Literal["auto"] | None = None
    batch_size: int | Literal["auto"] | None = None
    learning_rate_multiplier: float | Literal["auto"] | None = None


class _Supervised(Parameters):
    hyperparameters: _Hyperparameters | None = None


class _Method(Parameters):
    type: Literal["supervised"]
    supervised: _Supervised = _Supervised()


class _NewJob(Parameters):
    unsupported: ClassVar = {"integrations": ([],)}

    model: str
    training_file: str
    validation_file: str | None = None
    hyperparameters: _Hyperparameters = _Hyperparameters()
    method: _Method = _Method(type="supervised")
    suffix: str = ""
    seed: int | None = None
    metadata: Metadata = Field(default_factory=dict)
    knobs: Annotated[Json, Field(default_factory=dict)]

    def tuning_knobs(self) -> TuningKnobs:
        given = self.method.supervised.hyperparameters or self.hyperparameters
        named = {_KNOB_OF[name]: value for name, value in given} | {"seed": self.seed}
        chosen: Json = {name: value for name, value in named.items() if value not in (None, "auto")}
        return TuningKnobs(**self.knobs | chosen)


@routes.post("/fine_tuning/jobs", openapi_extra=takes(_NewJob))
async def create_job(exchange: Call) -> Response:
    asked = _NewJob.read(await exchange.body())
    if asked.model != "small":
        raise ApiError(400, "Only the model 'small' can be fine-tuned.", "model_not_available", "model")
    files = {"training": asked.training_file}
    if asked.validation_file:
        files["validation"] = asked.validation_file
    start = _tuning(exchange)._start_from_files
    job = await to_thread(start, files, asked.tuning_knobs(), asked.suffix, asked.metadata)
    return JSONResponse(_job(job))


@routes.get("/fine_tuning/jobs")
def list_jobs(exchange: Call, page: Page) -> Response:
    query = exchange.http.query_params
    wanted = {name[9:-1]: value for name, value in query.items() if name.startswith("metadata[")}
    jobs = map(_job, exchange.services.jobs.newest_first(exchange.tenant, KIND))
    return page.of([job for job in jobs if wanted.items() <= job["metadata"].items()])


@routes.get("/fine_tuning/jobs/{id}")
def get_job(exchange: Call, id: str) -> Response:
    return JSONResponse(_job(exchange.services.jobs.get(exchange.tenant, KIND, id)))


@routes.post("/fine_tuning/jobs/{id}/cancel")
def cancel_job(exchange: Call, id: str) -> Response:
    _tuning(exchange).cancel(id)
    return get_job(exchange, id)


@routes.post("/fine_tuning/jobs/{id}/pause")
def pause_job(exchange: Call, id: str) -> Response:
    _tuning(exchange).pause(id)
    return get_job(exchange, id)


@routes.post("/fine_tuning/jobs/{id}/resume")
def resume_job(exchange: Call, id: str) -> Response:
    _tuning(exchange).resume(id)
    return get_job(exchange, id)


@routes.get("/fine_tuning/jobs/{id}/events")
def list_events(exchange: Call, id: str, page: Page) -> Response:
    job = _tuning(exchange).get(id)

    def event(key: object, at: float, message: str, **more: object) -> Json:
        known = {"id": f"ftevent-{key}", "object": "fine_tuning.job.event", "created_at": int(at)}
        return known | {"level": "info", "type": "message", "message": message} | more

    events = [event("created", job.created_at, "The files were checked, and the job was queued.")]
    if job.redacted:
        message = (
            f"The examples held {counted(job.redacted, 'value')} of personal data, which placeholders such "
            "as [EMAIL] replaced. The knob redact_examples switches that off."
        )
        events.append(event("redacted", job.created_at, message, level="warn"))
    for step in job.steps:
        data = {"step": step.number, "total_steps": job.total_steps, "train_loss": step.loss}
        if step.valid_loss is not None:
            data["valid_loss"] = step.valid_loss
        message = f"Step {step.number}/{job.total_steps}: training loss={step.loss:.2f}"
        if step.saved:
            message += ", saved"
        events.append(event(step.number, step.at, message, type="metrics", data=data))
    if job.status in (*ENDED, "paused"):
        message = f"The job's status is {job.status}. {job.error or job.model or ''}".strip()
        level = "error" if job.error else "info"
        events.append(event(job.status, job.finished_at or events[-1]["created_at"], message, level=level))
    return page.of(events[::-1])


@routes.get("/fine_tuning/jobs/{id}/checkpoints")
def list_checkpoints(exchange: Call, id: str, page: Page) -> Response:
    """OpenAI lists those that can be served. Here that is the last alone: the others are for resuming."""
    job = _tuning(exchange).get(id)
    checkpoints = [
        {
            "id": f"ftckpt-{job.id}",
            "object": "fine_tuning.job.checkpoint",
            "created_at": int(step.at),
            "fine_tuning_job_id": job.id,
            "fine_tuned_model_checkpoint": job.model,
            "step_number": step.number,
            "metrics": {"step": step.number, "train_loss": step.loss},
        }
        for step in job.steps[-1:]
        if job.model
    ]
    return page.of(checkpoints)


def _tuning(exchange: Exchange) -> FineTuning:
    return exchange.bench.tuning(tenant=exchange.tenant)


def _job(job: Job) -> Json:
    knobs = job.asked["knobs"]
    hyperparameters = {name: knobs[knob] for name, knob in _KNOB_OF.items()}
    return {
        "id": job.id,
        "object": "fine_tuning.job",
        "model": "small",
        "created_at": int(job.created_at),
        "finished_at": job.finished_at and int(job.finished_at),
        "status": "queued" if job.status == "paused" else job.status,  # the specification has no "paused"
        "error": {"code": "training_failed", "message": job.error, "param": None} if job.error else None,
        "fine_tuned_model": job.progress.get("model"),
        "organization_id": job.tenant,
        "training_file": job.asked["training_file"],
        "validation_file": job.asked["validation_file"],
        "result_files": [],
        "trained_tokens": job.progress.get("tokens") if job.status == "succeeded" else None,
        "seed": knobs["seed"],
        "hyperparameters": hyperparameters,
        "method": {"type": "supervised", "supervised": {"hyperparameters": hyperparameters}},
        "metadata": job.asked.get("metadata", {}),
        "workbench": {"status": job.status, "step": job.progress.get("step", 0), "knobs": knobs},
    }

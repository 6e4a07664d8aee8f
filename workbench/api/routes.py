"""The API under /v1, as a FastAPI app. Each module of routes has its own router."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from workbench.api import (
    audio,
    batch_run,
    batches,
    chat,
    completions,
    files,
    fine_tuning,
    images,
    models,
    responses,
    texts,
)
from workbench.api.auth import AuthMiddleware
from workbench.api.background_state import Backgrounds
from workbench.api.errors import ApiError, ErrorBody
from workbench.api.openapi import completed
from workbench.api.parameters import first_problem
from workbench.api.realtime import call
from workbench.bench import Workbench


class Api(FastAPI):
    def __init__(self, bench: Workbench) -> None:
        """Whoever serves the API also carries out its jobs, including those that a restart left undone."""
        super().__init__(
            title="LLM serving workbench",
            summary="OpenAI's protocol, through the workbench's pipeline. Responses have OpenAI's shapes.",
            version=version("llm-serving-workbench"),
            docs_url=None,  # these two pages load their scripts from other sites
            redoc_url=None,
            redirect_slashes=False,
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
            responses={status: {"model": ErrorBody} for status in ("4XX", "5XX")},
            exception_handlers={HTTPException: _no_route, RequestValidationError: _bad_query},
            generate_unique_id_function=lambda route: route.name,
        )
        self.state.bench = bench
        runner = bench.internals
        self.add_middleware(AuthMiddleware, bench)
        for module in (
            chat,
            completions,
            texts,
            responses,
            images,
            audio,
            files,
            batches,
            fine_tuning,
            models,
            call,
        ):
            self.include_router(module.routes)
        runner.services.job_worker.take_on(batch_run.KIND, lambda job: batch_run.BatchRun(runner, job).work())
        self.state.backgrounds = Backgrounds(runner.services)
        runner.services.upkeep.lanes["job leases"].insert(0, self.state.backgrounds.tick)
        bench.tuning()

    def openapi(self) -> dict[str, Any]:
        return self.openapi_schema or completed(super().openapi())


async def _no_route(request: Request, error: HTTPException) -> Response:
    if error.status_code == 405:
        return ApiError(405, f"This route does not take {request.method}.", "method_not_allowed").response()
    return ApiError(404, f"There is no route {request.url.path[:100]}.", "unknown_url").response()


async def _bad_query(request: Request, error: RequestValidationError) -> Response:
    problem = error.errors()[0]
    return first_problem(problem | {"loc": problem["loc"][1:]}).response()

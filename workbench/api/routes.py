"""The routes under /v1, and what all of them share: a key, a request id, and OpenAI's errors."""

import asyncio
import functools
import inspect
import logging
from collections.abc import Awaitable, Callable

from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router, WebSocketRoute
from starlette.types import Receive, Scope, Send

from workbench.api import audio, batch_run, batches, files, fine_tuning, models, responses
from workbench.api.chat import chat_completions
from workbench.api.errors import ApiError, translated
from workbench.api.exchange import Exchange
from workbench.api.parameters import Parameters
from workbench.api.realtime.call import realtime
from workbench.api.texts import embeddings, moderations
from workbench.bench import Workbench
from workbench.errors import WorkbenchError
from workbench.tuning.service import FineTuning

Handler = Callable[[Exchange], Awaitable[Response] | Response]  # one that is not async runs on a thread


def router(bench: Workbench) -> Router:
    """Whoever serves the API also carries out its jobs, including those that a restart left unfinished."""
    runner = bench.internals
    runner.parts.foreman.take_on(batch_run.KIND, lambda lease: batch_run.BatchRun(runner, lease).work())
    bench.tuning()
    table: dict[str, dict[str, Handler]] = {
        "/chat/completions": {"POST": chat_completions},
        "/embeddings": {"POST": embeddings},
        "/moderations": {"POST": moderations},
        "/responses": {"POST": responses.create_response},
        "/responses/{id}": {"GET": responses.get_response, "DELETE": responses.delete_response},
        "/responses/{id}/input_items": {"GET": responses.input_items},
        "/audio/transcriptions": {"POST": audio.transcriptions},
        "/audio/speech": {"POST": audio.speech},
        "/files": {"POST": files.upload, "GET": files.list_files},
        "/files/{id}": {"GET": files.get_file, "DELETE": files.delete_file},
        "/files/{id}/content": {"GET": files.content},
        "/batches": {"POST": batches.create_batch, "GET": batches.list_batches},
        "/batches/{id}": {"GET": batches.get_batch},
        "/batches/{id}/cancel": {"POST": batches.cancel_batch},
        "/fine_tuning/jobs": {"POST": fine_tuning.create_job, "GET": fine_tuning.list_jobs},
        "/fine_tuning/jobs/{id}": {"GET": fine_tuning.get_job},
        "/fine_tuning/jobs/{id}/events": {"GET": fine_tuning.list_events},
        "/fine_tuning/jobs/{id}/checkpoints": {"GET": fine_tuning.list_checkpoints},
        "/fine_tuning/jobs/{id}/cancel": {"POST": fine_tuning.steering(FineTuning.cancel)},
        "/fine_tuning/jobs/{id}/pause": {"POST": fine_tuning.steering(FineTuning.pause)},
        "/fine_tuning/jobs/{id}/resume": {"POST": fine_tuning.steering(FineTuning.resume)},
        "/models": {"GET": models.list_models},
        "/models/{id:path}": {"GET": models.get_model, "DELETE": models.delete_model},
        "/reports": {"POST": _report},
        "/{unknown:path}": {},
    }
    socket = WebSocketRoute("/realtime", functools.partial(realtime, bench))
    return Router([socket, *(Route(path, _Endpoint(handlers, bench)) for path, handlers in table.items())])


class _Endpoint:
    def __init__(self, handlers: dict[str, Handler], bench: Workbench) -> None:
        self._handlers, self._bench = handlers, bench

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(self._bench, scope, receive, send)
        try:
            await exchange.respond(await self._answer(exchange))
        finally:
            await exchange.close()

    async def _answer(self, exchange: Exchange) -> Response:
        try:
            await exchange.authenticate()
            if not self._handlers:
                raise ApiError(404, f"There is no route {exchange.http.url.path[:100]}.", "unknown_url")
            if (handler := self._handlers.get(exchange.http.method)) is None:
                raise ApiError(405, f"This route takes {' or '.join(self._handlers)}.", "method_not_allowed")
            is_async = inspect.iscoroutinefunction(handler)
            response = handler(exchange) if is_async else await asyncio.to_thread(handler, exchange)
            return response if isinstance(response, Response) else await response
        except Exception as error:
            if not isinstance(error, ApiError | WorkbenchError):
                logging.getLogger("workbench").exception("A call to the API failed")
            return translated(error).response()


class _Report(Parameters):
    request_id: str
    comment: str = ""
    about: str = "answer"


async def _report(exchange: Exchange) -> Response:
    asked, records = _Report.read(await exchange.body()), exchange.bench.records
    request_id = asked.request_id.removeprefix("chatcmpl-").removeprefix("resp_")
    await asyncio.to_thread(
        records.report, request_id, asked.comment, about=asked.about, tenant=exchange.tenant
    )
    return JSONResponse({"object": "report", "request_id": request_id})

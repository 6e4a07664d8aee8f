"""The API alone, without the pages."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from workbench.api.operations import operations
from workbench.api.routes import router
from workbench.bench import Workbench


def serve(bench: Workbench, host: str, port: int) -> None:
    @contextlib.asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(bench.close)  # after a signal, uvicorn ends the process without unwinding

    app = Starlette(routes=[Mount("/v1", router(bench)), *operations(lambda: bench)], lifespan=lifespan)
    uvicorn.run(app, host=host, port=port, access_log=False, timeout_graceful_shutdown=5)

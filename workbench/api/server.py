"""The API alone, without the pages."""

import asyncio
import contextlib
import gc
import sys
from collections.abc import AsyncIterator

import uvicorn
from starlette.routing import Mount, Router

from workbench.api.hosts import HostCheck, Hosts
from workbench.api.operations import operations
from workbench.api.routes import Api
from workbench.bench import Workbench


def serve(bench: Workbench, host: str, port: int) -> None:
    @contextlib.asynccontextmanager
    async def lifespan(app: object) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(bench.close)  # after a signal, uvicorn ends the process without unwinding

    router = Router([Mount("/v1", Api(bench)), *operations(lambda: bench)], lifespan=lifespan)
    app = HostCheck(router, Hosts(host, bench.settings))
    # Two pauses make the slowest calls: the collector's walk over every imported module, and upkeep's
    # turns at the interpreter lock, which a call must win back after each of its many waits.
    gc.freeze()
    sys.setswitchinterval(0.0005)
    uvicorn.run(app, host=host, port=port, access_log=False, timeout_graceful_shutdown=5)

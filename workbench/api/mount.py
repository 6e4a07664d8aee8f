"""The API inside the app. It is imported and built late, so that the first page does not wait for it."""

import asyncio
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from starlette.types import ASGIApp, Receive, Scope, Send

from workbench.api.errors import translated
from workbench.core.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.bench import Workbench


class LateApi:
    def __init__(self, get_bench: "Callable[[], Workbench]") -> None:
        self._get_bench = get_bench
        self._lock = threading.Lock()
        self._api: ASGIApp | None = None

    def open(self) -> ASGIApp:
        bench = self._get_bench()
        from workbench.api.routes import Api

        with self._lock:
            self._api = self._api or Api(bench)
            return self._api

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            app = self._api or await asyncio.to_thread(self.open)
        except WorkbenchError as error:
            return await translated(error).response()(scope, receive, send)
        return await app(scope, receive, send)

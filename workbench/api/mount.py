"""The API inside the app. It is imported and built late, so that the first page does not wait for it."""

import asyncio
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from workbench.api.errors import translated
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.bench import Workbench


class LateApi:
    def __init__(self, get_bench: "Callable[[], Workbench]") -> None:
        self._get_bench, self._lock = get_bench, threading.Lock()
        self._router: Router | None = None

    def open(self) -> Router:
        from workbench.api.routes import router

        with self._lock:
            self._router = self._router or router(self._get_bench())
            return self._router

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            app = self._router or await asyncio.to_thread(self.open)
        except WorkbenchError as error:
            return await translated(error).response()(scope, receive, send)
        return await app(scope, receive, send)

"""One socket's two ends: events out to the client, and turns into the pipeline under the client's key."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.websockets import WebSocket, WebSocketDisconnect

from workbench.api.auth import identify
from workbench.api.errors import ApiError, failure, translated
from workbench.api.parameters import noting_ignored, operators_knobs
from workbench.api.realtime.items import new_id
from workbench.api.realtime.session import Session
from workbench.bench import Workbench
from workbench.core.knobs import Knobs
from workbench.pipeline.request import Options
from workbench.voice.cascade import Ended, Turn

T = TypeVar("T")


class Connection:
    def __init__(self, socket: WebSocket, bench: Workbench) -> None:
        self.socket = socket
        self._bench = bench
        self._threads = ThreadPoolExecutor(3)  # the loop's own are few, and every HTTP call needs one

    async def send(self, kind: str, **fields: object) -> None:
        # It has left, and turns must still settle.
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):
            await self.socket.send_json({"type": kind, "event_id": new_id("event"), **fields})

    def knobs_of(self, session: Session) -> Knobs:
        return session.resolve_knobs(operators_knobs(self._bench.settings), self._bench.settings)

    def ignored_knobs(self, session: Session) -> dict[str, str]:
        return dict(noting_ignored(Options(), None, self.knobs_of(session), self._bench.settings).ignored)

    async def new_turn(self, session: Session) -> Turn:
        """The key is looked up each time, so that revoking it also stops an open socket."""
        caller = await identify(self.socket, self._bench)
        return Turn(self._bench.internals.start, self.knobs_of(session), caller)

    async def aside(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    def log(self, turn: Turn) -> None:
        for request in turn.requests:
            if request.reply:
                status = failure(request).status if request.ended else 200
                self._bench.internals.services.calls.add(
                    request.tenant, self.socket.url.path, status, request.reply
                )

    def close(self) -> None:
        self._threads.shutdown(wait=False)


def problem(error: Exception) -> ApiError:
    return failure(error.request) if isinstance(error, Ended) else translated(error)

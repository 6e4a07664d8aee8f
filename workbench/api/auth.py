"""The auth middleware: every call needs a key, gets a request id, and fails with OpenAI's error body."""

import asyncio
import logging

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from workbench.api.body_room import Rooms
from workbench.api.errors import ApiError, translated
from workbench.api.exchange import Exchange
from workbench.bench import Workbench
from workbench.core.errors import WorkbenchError
from workbench.core.trace_context import HEADERS
from workbench.pipeline.request import Caller


class AuthMiddleware:
    def __init__(self, app: ASGIApp, bench: Workbench) -> None:
        self._app = app
        self._bench = bench
        self._rooms = Rooms.of(bench.internals.services)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A socket checks its own key at each turn. The description of the API needs none."""
        if scope["type"] != "http" or scope["path"] == f"{scope.get('root_path', '')}/openapi.json":
            return await self._app(scope, receive, send)
        exchange = Exchange(self._bench, self._rooms, scope, receive, send)
        scope["exchange"] = exchange
        try:
            exchange.caller = await identify(exchange.http, self._bench)
            await self._app(scope, receive, exchange.send)
        except Exception as error:
            if not isinstance(error, ApiError | WorkbenchError):
                logging.getLogger("workbench").exception("A call to the API failed")
            if exchange.status is not None:
                raise
            await translated(error).response()(scope, receive, exchange.send)
        finally:
            await exchange.close()


async def identify(http: HTTPConnection, bench: Workbench) -> Caller:
    scheme, _, key = http.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not key.strip():
        message = "Send a key as 'Authorization: Bearer KEY'. `workbench keys create` makes one."
        raise ApiError(401, message, "invalid_api_key")

    look_up = bench.internals.services.keys.caller
    caller = await asyncio.to_thread(look_up, key.strip())
    if caller is None:
        raise ApiError(401, "The key is unknown, or has been revoked.", "invalid_api_key")
    tracing = tuple((name, http.headers[name]) for name in HEADERS if name in http.headers)
    return caller._replace(address=http.client.host if http.client else "", trace_headers=tracing)

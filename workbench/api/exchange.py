"""One HTTP call: its key, its body, its request in the pipeline, and its response."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import pydantic_core
import starlette.requests
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.responses import Response, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from workbench.api.errors import ApiError
from workbench.bench import Workbench
from workbench.errors import StoreUnavailable
from workbench.gateway.keys import Caller
from workbench.knobs import Knobs
from workbench.stage import Request
from workbench.trace import Done, Event, Loading, Token

_DATABASE_PATIENCE_S = 5
_FORM_BYTES = 8_192  # room for what a form has besides its file
_CLIENT_PATIENCE_S = 30  # to send its body, or to take what it is sent


class Exchange:
    def __init__(self, bench: Workbench, scope: Scope, receive: Receive, send: Send) -> None:
        self.bench, self.parts, self.settings = bench, bench.internals.parts, bench.settings
        self.http, self._send = starlette.requests.Request(scope, receive), send
        self.id = f"req_{uuid.uuid4().hex}"
        self._request: Request | None = None
        self._events: asyncio.Queue[Event] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self._status = 499  # what nginx logs when the client leaves before an answer

    async def authenticate(self) -> None:
        self._caller = await identify(self.http.headers, self.bench)
        self.tenant = self._caller.tenant

    @property
    def named(self) -> str:
        """The id in the route's path."""
        return str(self.http.path_params["id"])

    async def body(self) -> dict[str, Any]:
        data = b"".join([block async for block in self._blocks(self.settings.max_body_bytes)])
        try:
            body = pydantic_core.from_json(data, allow_inf_nan=False)
        except ValueError as error:
            raise ApiError(400, f"The body is not valid JSON: {error}.") from None
        if not isinstance(body, dict):
            raise ApiError(400, "The body must be a JSON object.")
        return body

    async def upload(self, most_bytes: int) -> tuple[str, bytes, dict[str, Any]]:
        """A form's file, as its name and contents, and the form's other fields."""
        parser = MultiPartParser(
            self.http.headers, self._blocks(most_bytes + _FORM_BYTES), max_files=1, max_fields=50
        )
        try:
            fields = dict(await parser.parse())
        except (MultiPartException, KeyError, ValueError):
            fields = {}
        if not isinstance(file := fields.pop("file", None), UploadFile):
            message = "Send one file, in the field 'file' of a multipart form."
            raise ApiError(400, message, "missing_required_parameter", "file")
        with file.file:
            return file.filename or "upload", await file.read(), fields

    def start(self, prompt: Any, knobs: Knobs, extra_lifetime_s: float = 0, **options: Any) -> Request:
        """From here on, the request stops if the client leaves or its lifetime runs out."""
        request = Request(prompt, knobs, self.tenant, "", self._hear, id=self.id, **options)
        request.account, request.key_id = self._caller.account, self._caller.key_id
        request.address = self.http.client.host if self.http.client else ""
        self.bench.internals.start(request)
        self._request = request
        self._lifetime = self._loop.call_later(
            self.settings.stream_lifetime_s + extra_lifetime_s, self._expire, request
        )
        self._time_left_s: float | None = None  # set while a model loads, which does not count
        self._watcher = asyncio.create_task(self._cancel_on_disconnect(request))
        return request

    async def next_event(self) -> Token | Done:
        while isinstance(event := await self._events.get(), Loading):
            self._pause_lifetime(bool(event.message))
        assert isinstance(event, Token | Done)
        return event

    async def finish(self) -> list[Token]:
        tokens = []
        while isinstance(event := await self.next_event(), Token):
            tokens.append(event)
        return tokens

    async def respond(self, response: Response) -> None:
        response.headers.update({"x-request-id": self.id, **self._limit_headers()})
        self._status = self._status if self._request and self._watcher.done() else response.status_code
        with contextlib.suppress(TimeoutError, OSError):
            if isinstance(response, StreamingResponse):
                await response.stream_response(self._send_patiently)
            else:
                await response(self.http.scope, self.http.receive, self._send)

    async def close(self) -> None:
        if request := self._request:
            self._lifetime.cancel()
            self._watcher.cancel()
            request.cancel()
            while request.reply is None:
                await self.next_event()
            self.parts.calls.add(request.tenant, self.http.url.path, self._status, request.reply)

    async def _blocks(self, most_bytes: int) -> AsyncGenerator[bytes, None]:
        """The client gets longer for each megabyte that it has sent."""
        size, began, blocks = 0, self._loop.time(), self.http.stream()
        while max(size, int(self.http.headers.get("content-length", 0))) <= most_bytes:
            try:
                async with asyncio.timeout_at(began + _CLIENT_PATIENCE_S + 5 * size / 2**20):
                    block = await anext(blocks, None)
            except (TimeoutError, starlette.requests.ClientDisconnect):
                raise ApiError(408, "The body did not arrive in time.") from None
            if block is None:
                return
            size += len(block)
            yield block
        raise ApiError(413, f"The body is over the limit of {most_bytes:,} bytes.", "request_too_large")

    def _hear(self, event: Event) -> None:
        """Called on the request's thread."""
        if isinstance(event, Token | Loading | Done):
            with contextlib.suppress(
                RuntimeError
            ):  # the server has shut down, and the request must still settle
                self._loop.call_soon_threadsafe(self._events.put_nowait, event)

    def _pause_lifetime(self, loading: bool) -> None:
        if loading and self._time_left_s is None:
            self._time_left_s = self._lifetime.when() - self._loop.time()
            self._lifetime.cancel()
        elif not loading and self._time_left_s is not None and self._request:
            self._lifetime = self._loop.call_later(self._time_left_s, self._expire, self._request)
            self._time_left_s = None

    def _expire(self, request: Request) -> None:
        request.outlived = True
        request.cancel(f"The call reached its lifetime of {self.settings.stream_lifetime_s:g} s.")

    async def _cancel_on_disconnect(self, request: Request) -> None:
        while (await self.http.receive())["type"] != "http.disconnect":
            pass
        request.cancel("The client disconnected.")

    async def _send_patiently(self, message: Message) -> None:
        async with asyncio.timeout(_CLIENT_PATIENCE_S):
            await self._send(message)

    def _limit_headers(self) -> dict[str, str]:
        headers = {}
        for resource, (limit, remaining, reset_s) in (
            self._request.allowances.items() if self._request else ()
        ):
            headers[f"x-ratelimit-limit-{resource}"] = str(limit)
            headers[f"x-ratelimit-remaining-{resource}"] = str(remaining)
            headers[f"x-ratelimit-reset-{resource}"] = f"{reset_s:.3f}s"
        return headers


async def identify(headers: Headers, bench: Workbench) -> Caller:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not key.strip():
        message = "Send a key as 'Authorization: Bearer KEY'. `workbench keys create` makes one."
        raise ApiError(401, message, "invalid_api_key")

    look_up = bench.internals.parts.keys.caller
    try:
        # A frozen database answers nothing, not even with an error, and its driver waits for ever.
        caller = await asyncio.wait_for(asyncio.to_thread(look_up, key.strip()), _DATABASE_PATIENCE_S)
    except TimeoutError as error:
        raise StoreUnavailable("The database", error) from None
    if caller is None:
        raise ApiError(401, "The key is unknown, or has been revoked.", "invalid_api_key")
    return caller


def event_stream(events: AsyncIterator[Any], *, named: bool = False) -> StreamingResponse:
    """The Responses API names each event, where chat completions mark their end."""

    async def lines() -> AsyncIterator[bytes]:
        async for event in events:
            name = f"event: {event['type']}\n".encode() if named else b""
            # ASCII, as some clients split lines at U+2028 too.
            yield b"%sdata: %s\n\n" % (name, pydantic_core.to_json(event, ensure_ascii=True))
        if not named:
            yield b"data: [DONE]\n\n"

    headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
    return StreamingResponse(lines(), headers=headers, media_type="text/event-stream")

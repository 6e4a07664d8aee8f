"""One HTTP call: its caller, its body, its request in the pipeline, and its response."""

import asyncio
import contextlib
import math
from collections.abc import AsyncGenerator, AsyncIterator
from typing import IO, Annotated, Any

import pydantic_core
import starlette.requests
from fastapi import Depends
from starlette.datastructures import MutableHeaders, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from workbench.api.body_room import LEAST_SHARE_BYTES, SMALL_BYTES, Rooms, Share
from workbench.api.errors import ApiError
from workbench.api.parameters import noting_ignored
from workbench.bench import Workbench
from workbench.core.knobs import Knobs
from workbench.core.trace import Done, Event, Loading, Token
from workbench.pipeline.request import Caller, Options, Request, new_request_id

_CLIENT_LEFT = 499  # what nginx logs when the client leaves before an answer
_BODY_WITH_IMAGES = 50 * 2**20
_IMAGE_MARK = b"data:image"
_FORM_BYTES = 8_192  # room for what a form has besides its file
_CLIENT_TIMEOUT_S = 30  # to send its body, or to take what it is sent
_PACE_BYTES_PER_S = 2**20  # asked of a client that holds room which others are waiting for
_MOST_BEHIND_S = 10  # how far it may fall behind that pace


class Exchange:
    caller: Caller

    def __init__(self, bench: Workbench, rooms: Rooms, scope: Scope, receive: Receive, send: Send) -> None:
        self.bench = bench
        self.services = bench.internals.services
        self.settings = bench.settings
        self.http = starlette.requests.Request(scope, receive)
        self._send = send
        self.id = new_request_id()
        self._request: Request | None = None
        self._uploads = contextlib.ExitStack()
        self.share = Share(rooms)
        self._events: asyncio.Queue[Event] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self.status: int | None = None  # until the response begins

    @property
    def tenant(self) -> str:
        return self.caller.tenant

    async def body(self, *, with_images: bool = False) -> dict[str, Any]:
        """A body that holds images may be larger, unless the operator has chosen the limit."""
        usual = self.settings.max_body_bytes
        is_widened = with_images and "max_body_bytes" not in self.settings.model_fields_set
        data = await self._read_whole(_BODY_WITH_IMAGES if is_widened else usual)
        if len(data) > usual and _IMAGE_MARK not in data:
            raise ApiError(413, f"The body is over the limit of {usual:,} bytes.", "request_too_large")
        try:
            body = pydantic_core.from_json(data, allow_inf_nan=False)
        except ValueError as error:
            raise ApiError(400, f"The body is not valid JSON: {error}.") from None
        if not isinstance(body, dict):
            raise ApiError(400, "The body must be a JSON object.")
        return body

    async def upload(self, most_bytes: int) -> tuple[str, IO[bytes], dict[str, Any]]:
        """A form's file, as its name and contents, and the other fields. A large one waits on disk."""
        parser = MultiPartParser(
            self.http.headers, self._blocks(most_bytes + _FORM_BYTES), max_files=1, max_fields=50
        )
        try:
            form = await parser.parse()
            fields: dict[str, Any] = {
                name: form.getlist(name) if name.endswith("[]") else form[name] for name in form
            }
        except (MultiPartException, KeyError, ValueError):
            fields = {}
        file = fields.pop("file", None)
        if not isinstance(file, UploadFile):
            message = "Send one file, in the field 'file' of a multipart form."
            raise ApiError(400, message, "missing_required_parameter", "file")
        self._uploads.enter_context(file.file)
        if (file.size or 0) > most_bytes:
            raise ApiError(413, f"The file is over the limit of {most_bytes:,} bytes.", "request_too_large")
        return file.filename or "upload", file.file, fields

    def start(self, prompt: Any, knobs: Knobs, options: Options, extra_lifetime_s: float = 0) -> Request:
        """From here on, the request stops if the client leaves or its lifetime runs out."""
        options = noting_ignored(options, prompt, knobs, self.settings)
        request = Request(prompt, knobs, self.caller, self._hear, options, id=self.id)
        self.bench.internals.start(request)
        self._request = request
        self._lifetime = self._loop.call_later(
            self.settings.stream_lifetime_s + extra_lifetime_s, self._expire, request
        )
        self._time_left_s: float | None = None  # set while a model loads, which does not count
        self._watcher = asyncio.create_task(self._cancel_on_disconnect(request))
        return request

    async def next_event(self) -> Token | Done:
        event = await self._events.get()
        while isinstance(event, Loading):
            self._pause_lifetime(bool(event.message))
            event = await self._events.get()
        assert isinstance(event, Token | Done)
        return event

    async def finish(self) -> list[Token]:
        tokens = []
        event = await self.next_event()
        while isinstance(event, Token):
            tokens.append(event)
            event = await self.next_event()
        return tokens

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update({"x-request-id": self.id, **self._limit_headers()})
            if self._request and (ignored := dict(self._request.options.ignored)):
                MutableHeaders(scope=message)["x-ignored-knobs"] = ", ".join(ignored)
            self.status = _CLIENT_LEFT if self._request and self._watcher.done() else message["status"]
        await self._send(message)

    async def close(self) -> None:
        try:
            await self._end_call()
        finally:
            # A connection that is kept alive holds its last scope, and through it would hold the prompt.
            del self.http.scope["exchange"]
            self.share.release()

    async def _end_call(self) -> None:
        self._uploads.close()
        if request := self._request:
            self._lifetime.cancel()
            self._watcher.cancel()
            request.cancel()
            while request.reply is None:
                await self.next_event()
            self.services.calls.add(
                request.tenant, self.http.url.path, self.status or _CLIENT_LEFT, request.reply
            )
        elif self.status and self.status >= 400:
            tenant = self.tenant if hasattr(self, "caller") else ""
            self.services.calls.add_refusal(self.id, tenant, self.http.scope["path"], self.status)

    async def _read_whole(self, most_bytes: int) -> bytearray:
        """A large body waits for room first. Any other waits once it proves large, or to hold an image."""
        if SMALL_BYTES < self._declared_bytes <= most_bytes:  # past that it is refused, with no wait
            await self.share.grow_to(self._declared_bytes, self.tenant)
        data = bytearray()
        async for block in self._blocks(most_bytes):
            data += block
            if len(data) > max(SMALL_BYTES, self.share.size):
                # All at once, since bodies that each held a part could wait for one another for ever.
                await self.share.grow_to(most_bytes, self.tenant)
            elif not self.share.size and _IMAGE_MARK in data[-len(block) - len(_IMAGE_MARK) :]:
                await self.share.grow_to(self._declared_bytes or SMALL_BYTES, self.tenant)
        self.share.shrink_to(max(len(data), LEAST_SHARE_BYTES))
        return data

    @property
    def _declared_bytes(self) -> int:
        return int(self.http.headers.get("content-length", 0))

    async def _blocks(self, most_bytes: int) -> AsyncGenerator[bytes, None]:
        """The client gets longer for each megabyte that it has sent."""
        size = 0
        deadline = self._loop.time() + _CLIENT_TIMEOUT_S
        paced_deadline = math.inf
        has_more = True
        while max(size, self._declared_bytes) <= most_bytes:
            if not has_more:
                return
            if self.share.size:  # so that a fast start cannot pay for a long stall
                paced_deadline = min(paced_deadline, self._loop.time() + _MOST_BEHIND_S)
            message = await self._receive_by(deadline, paced_deadline)
            block = message.get("body", b"")
            has_more = message.get("more_body", False)
            size += len(block)
            paused_at = self._loop.time()
            if size <= most_bytes:
                yield block
            deadline += self._loop.time() - paused_at  # a wait for room is not the client's doing
            deadline += 5 * len(block) / 2**20
            paced_deadline += len(block) / _PACE_BYTES_PER_S
        raise ApiError(413, f"The body is over the limit of {most_bytes:,} bytes.", "request_too_large")

    async def _receive_by(self, deadline: float, paced_deadline: float) -> Message:
        """The second deadline holds only while others wait for room, so a slow link is otherwise served."""
        while (now := self._loop.time()) < deadline:
            if now > paced_deadline and self.share.is_wanted:
                raise ApiError(408, "The body arrived too slowly, while others were waiting for its room.")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):  # and then look again
                    message = await self.http.receive()
                if message["type"] == "http.disconnect":
                    break
                return message
        raise ApiError(408, "The body did not arrive in time.")

    def _hear(self, event: Event) -> None:
        """Called on the request's thread."""
        if isinstance(event, Token | Loading | Done):
            with contextlib.suppress(RuntimeError):  # the server has shut down, and this must still settle
                self._loop.call_soon_threadsafe(self._events.put_nowait, event)

    def _pause_lifetime(self, loading: bool) -> None:
        if loading and self._time_left_s is None:
            self._time_left_s = self._lifetime.when() - self._loop.time()
            self._lifetime.cancel()
        elif not loading and self._time_left_s is not None and self._request:
            self._lifetime = self._loop.call_later(self._time_left_s, self._expire, self._request)
            self._time_left_s = None

    def _expire(self, request: Request) -> None:
        request.cancel(
            f"The call reached its lifetime of {self.settings.stream_lifetime_s:g} s.", timed_out=True
        )

    async def _cancel_on_disconnect(self, request: Request) -> None:
        while (await self.http.receive())["type"] != "http.disconnect":
            pass
        request.cancel("The client disconnected.")

    def _limit_headers(self) -> dict[str, str]:
        headers = {}
        tightest = self._request.admission.tightest if self._request else {}
        for resource, (limit, remaining, reset_s) in tightest.items():
            headers[f"x-ratelimit-limit-{resource}"] = str(limit)
            headers[f"x-ratelimit-remaining-{resource}"] = str(remaining)
            headers[f"x-ratelimit-reset-{resource}"] = f"{reset_s:.3f}s"
        return headers


async def _current(http: starlette.requests.Request) -> Exchange:
    exchange: Exchange = http.scope["exchange"]
    return exchange


Call = Annotated[Exchange, Depends(_current)]


class _EventStream(StreamingResponse):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The exchange is already listening for a disconnection. A client that stops reading is dropped."""

        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(_CLIENT_TIMEOUT_S):
                await send(message)

        with contextlib.suppress(TimeoutError, OSError):
            await self.stream_response(send_in_time)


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
    return _EventStream(lines(), headers=headers, media_type="text/event-stream")

"""A Realtime call: what each of the client's events does."""

import asyncio
import contextlib
from typing import Any

import numpy as np
import pydantic_core
from fastapi import APIRouter
from starlette.websockets import WebSocket

from workbench.api.auth import identify
from workbench.api.errors import ApiError, translated
from workbench.api.realtime.answer import Answer
from workbench.api.realtime.connection import Connection, problem
from workbench.api.realtime.items import Conversation, Item, new_id
from workbench.api.realtime.microphone import Microphone
from workbench.api.realtime.session import Session
from workbench.bench import Workbench
from workbench.core.conversation import Sound
from workbench.core.errors import WorkbenchError
from workbench.voice.audio import require_voice
from workbench.voice.cascade import Ended, Turn

_LONGEST_CALL_S = 3_600
_MOST_UNHEARD = 8


routes = APIRouter()


@routes.websocket("/realtime")
async def realtime(socket: WebSocket) -> None:
    bench: Workbench = socket.app.state.bench
    try:
        await identify(socket, bench)
        connection = Connection(socket, bench)
        session = Session(model=socket.query_params.get("model", "auto"))
        if socket.query_params.get("intent") == "transcription":
            session = session.changed({"type": "transcription"})
        connection.knobs_of(session)
    except (ApiError, WorkbenchError) as error:
        return await socket.send_denial_response(translated(error).response())
    await socket.accept()
    with contextlib.closing(connection):
        return await _Call(connection, session).run()


class _Call:
    def __init__(self, connection: Connection, session: Session) -> None:
        self._connection = connection
        self._send = connection.send
        self._session = session
        self._id = new_id("sess")
        self._conversation = Conversation()
        self._microphone = Microphone()
        self._next_spoken = Item("user", aloud=True)
        self._answering: tuple[Answer, asyncio.Task[None]] | None = None
        self._transcribing: dict[asyncio.Task[None], Turn] = {}

    async def run(self) -> None:
        await self._show_session("session.created")
        try:
            async with asyncio.timeout(_LONGEST_CALL_S):
                while (message := await self._connection.socket.receive())["type"] != "websocket.disconnect":
                    await self._receive(message.get("text") or message.get("bytes") or "")
        except TimeoutError:
            await self._connection.socket.close(reason="A session lasts an hour at most.")
        finally:
            for turn in self._transcribing.values():
                turn.interrupt()
            await self._interrupt("client_cancelled")
            await asyncio.gather(*self._transcribing)

    async def _receive(self, text: str | bytes) -> None:
        event: Any = None
        with contextlib.suppress(ValueError):
            event = pydantic_core.from_json(text, allow_inf_nan=False)
        try:
            await self._handle(event)
        except (ApiError, WorkbenchError) as error:
            about = str(event["event_id"])[:512] if isinstance(event, dict) and "event_id" in event else None
            await self._send("error", error=translated(error).body["error"] | {"event_id": about})

    async def _handle(self, event: Any) -> None:
        match event:
            case {"type": "session.update", "session": dict(changes)}:
                session = self._session.changed(changes)
                self._connection.knobs_of(session)  # which refuses a bad change before it is kept
                self._session = session
                await self._show_session("session.updated")
            case {"type": "conversation.item.create", "item": given}:
                item = Item.read(given)
                await self._show_item(item, self._conversation.add(item, event.get("previous_item_id")))
            case {"type": "conversation.item.retrieve", "item_id": id}:
                await self._send("conversation.item.retrieved", item=self._conversation.find(id).shown())
            case {"type": "conversation.item.delete", "item_id": id}:
                await self._settled(id)
                self._conversation.remove(id)
                await self._send("conversation.item.deleted", item_id=id)
            case {"type": "conversation.item.truncate", "item_id": id, "audio_end_ms": heard_ms}:
                item = await self._settled(id)
                item.truncate(heard_ms)
                await self._send(
                    "conversation.item.truncated", item_id=id, content_index=0, audio_end_ms=heard_ms
                )
            case {"type": "input_audio_buffer.append", "audio": encoded}:
                await self._listen(encoded)
            case {"type": "input_audio_buffer.commit"}:
                await self._commit(self._microphone.take())
            case {"type": "input_audio_buffer.clear"}:
                self._microphone.clear()
                await self._send("input_audio_buffer.cleared")
            case {"type": "response.create"} if isinstance(event.get("response") or {}, dict):
                changes = event.get("response") or {}
                own = changes.pop("input", None)
                await self._respond(
                    self._session.changed(changes), None if own is None else Conversation.of(own)
                )
            case {"type": "response.cancel"}:
                if not await self._interrupt("client_cancelled"):
                    raise ApiError(400, "No response is in progress.", "response_cancel_not_active")
            case _:
                kind = (
                    str(event.get("type"))[:100]
                    if isinstance(event, dict)
                    else "text that is not a JSON object"
                )
                raise ApiError(400, f"This event is unknown, or lacks a field: {kind}.", "invalid_event")

    async def _listen(self, encoded: Any) -> None:
        require_voice()
        detection = self._session.audio.input.turn_detection
        for edge in self._microphone.append(encoded, detection):
            assert detection is not None
            id = self._next_spoken.id
            if edge.talking:
                await self._send("input_audio_buffer.speech_started", item_id=id, audio_start_ms=edge.at_ms)
                if detection.interrupt_response:
                    await self._interrupt("turn_detected")
            else:
                await self._send("input_audio_buffer.speech_stopped", item_id=id, audio_end_ms=edge.at_ms)
                await self._commit(self._microphone.take(edge.at_ms))
                if detection.create_response and self._session.type == "realtime" and not self._busy():
                    await self._respond(self._session)

    async def _commit(self, samples: np.ndarray) -> None:
        if len(self._transcribing) >= _MOST_UNHEARD:
            await asyncio.wait(self._transcribing, return_when=asyncio.FIRST_COMPLETED)
        turn = await self._connection.new_turn(self._session)
        item = self._next_spoken
        previous = self._conversation.add(item)
        self._next_spoken = Item("user", aloud=True)
        await self._send("input_audio_buffer.committed", item_id=item.id, previous_item_id=previous)
        await self._show_item(item, previous)
        wanted = self._session.audio.input.transcription
        named = wanted and (wanted.language or (len(wanted.languages) == 1 and wanted.languages[0]))
        task = asyncio.create_task(self._transcribe(turn, item, Sound(samples, named or "")))
        self._transcribing[task] = turn
        task.add_done_callback(self._transcribing.pop)

    async def _transcribe(self, turn: Turn, item: Item, sound: Sound) -> None:
        kind = "conversation.item.input_audio_transcription"
        where = {"item_id": item.id, "content_index": 0}
        try:
            item.text = (await self._connection.aside(lambda: turn.hear(sound))).question
            usage = {"type": "duration", "seconds": sound.seconds}
            await self._send(f"{kind}.completed", **where, transcript=item.text, usage=usage)
        except (WorkbenchError, Ended) as error:
            await self._send(f"{kind}.failed", **where, error=problem(error).body["error"])
        self._connection.log(turn)

    async def _respond(self, session: Session, own: Conversation | None = None) -> None:
        if self._busy():
            raise ApiError(400, "A response is in progress.", "conversation_already_has_active_response")
        answer = Answer(
            self._connection, await self._connection.new_turn(session), session, own or self._conversation
        )
        self._answering = answer, asyncio.create_task(answer.run(list(self._transcribing)))

    def _busy(self) -> bool:
        return bool(self._answering and not self._answering[1].done())

    async def _interrupt(self, why: str) -> bool:
        if busy := self._busy():
            assert self._answering is not None
            self._answering[0].interrupt(why)
            await self._answering[1]
        return busy

    async def _settled(self, id: Any) -> Item:
        """An item that is still being written is interrupted before it is changed."""
        item = self._conversation.find(id)
        if item.status == "in_progress":
            await self._interrupt("client_cancelled")
        return item

    async def _show_item(self, item: Item, previous: str | None) -> None:
        for kind in ("added", "done"):
            await self._send(f"conversation.item.{kind}", previous_item_id=previous, item=item.shown())

    async def _show_session(self, kind: str) -> None:
        session = self._session.model_dump() | {"id": self._id, "object": "realtime.session"}
        ignored = self._connection.ignored_knobs(self._session)
        extras = {"workbench": {"ignored_knobs": ignored}} if ignored else {}
        await self._send(kind, session=session, **extras)

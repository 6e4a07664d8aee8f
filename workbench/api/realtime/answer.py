"""One response: the events that carry it out, and its interruption."""

import asyncio
import base64
import re
from collections.abc import Collection

from workbench.api.chat import counted_usage, finish_reason
from workbench.api.errors import ApiError
from workbench.api.plan import Json
from workbench.api.realtime.connection import Connection, problem
from workbench.api.realtime.items import Conversation, Item
from workbench.api.realtime.session import Session
from workbench.api.response_shapes import WHY_INCOMPLETE
from workbench.core.conversation import SAMPLE_RATE
from workbench.core.errors import WorkbenchError
from workbench.core.trace import Usage
from workbench.voice.audio import require_voice
from workbench.voice.cascade import Ended, Spoken, Turn

_CHUNK = SAMPLE_RATE // 2
# The Agents SDK uses a Realtime model as its voice in this way. Our chat models could not be trusted to obey.
_RECITE = re.compile(r"(?i)\s*read\b[^.]{0,60}\bverbatim")


class Answer:
    def __init__(
        self, connection: Connection, turn: Turn, session: Session, conversation: Conversation
    ) -> None:
        self._connection = connection
        self._turn = turn
        self._session = session
        self._conversation = conversation
        self.id = f"resp_{turn.answer_id}"
        self._why_cancelled = ""
        self.item = Item("assistant", aloud="audio" in session.output_modalities, status="in_progress")
        self._of_item = {"response_id": self.id, "output_index": 0}
        self._of_part = self._of_item | {"item_id": self.item.id, "content_index": 0}
        if self.item.aloud:
            require_voice()
        self._previous = conversation.add(self.item)

    def interrupt(self, why: str) -> None:
        self._why_cancelled = self._why_cancelled or why
        self._turn.interrupt()

    async def run(self, transcribing: Collection[asyncio.Task[None]]) -> None:
        send = self._connection.send
        item = self.item
        response = {
            "id": self.id,
            "object": "realtime.response",
            "output_modalities": self._session.output_modalities,
        }
        await send("response.created", response=response | {"status": "in_progress", "output": []})
        await send("response.output_item.added", **self._of_item, item=item.shown() | {"content": []})
        await send(
            "conversation.item.added", previous_item_id=self._previous, item=item.shown() | {"content": []}
        )
        await send("response.content_part.added", **self._of_part, part=self._part())
        try:
            await asyncio.gather(*transcribing)
            await self._stream()
            why = WHY_INCOMPLETE.get(finish_reason(self._turn.chat))
            details: Json = {"type": "incomplete", "reason": why} if why else {"type": "completed"}
        except (ApiError, WorkbenchError, Ended) as error:
            details = {"type": "failed", "error": problem(error).body["error"]}
        if self._why_cancelled:
            details = {"type": "cancelled", "reason": self._why_cancelled}
        self._connection.log(self._turn)

        item.status = "completed" if details["type"] == "completed" else "incomplete"
        if item.aloud:
            await send("response.output_audio.done", **self._of_part)
            await send("response.output_audio_transcript.done", **self._of_part, transcript=item.text)
        else:
            await send("response.output_text.done", **self._of_part, text=item.text)
        await send("response.content_part.done", **self._of_part, part=self._part())
        await send("response.output_item.done", **self._of_item, item=item.shown())
        await send("conversation.item.done", previous_item_id=self._previous, item=item.shown())
        outcome = {"status": details["type"], "status_details": details, "output": [item.shown()]}
        await send("response.done", response=response | outcome | {"usage": self._usage()})

    async def _stream(self) -> None:
        send = self._connection.send
        item = self.item
        messages = self._conversation.messages(before=self.item)
        speed = self._session.audio.output.speed
        if item.aloud and _RECITE.match(self._session.instructions):
            pieces = self._turn.recite(messages[-1]["content"], speed)
        else:
            pieces = self._turn.answer(messages, aloud=item.aloud, speed=speed)
        while (piece := await self._connection.aside(lambda: next(pieces, None))) is not None:
            if self._why_cancelled or isinstance(piece, Spoken) != item.aloud:
                continue
            item.text += piece.text
            if not isinstance(piece, Spoken):
                await send("response.output_text.delta", **self._of_part, delta=piece.text)
                continue
            item.sentences.append((piece.text, 1000 * len(piece.samples) / SAMPLE_RATE))
            await send("response.output_audio_transcript.delta", **self._of_part, delta=piece.text)
            for start in range(0, len(piece.samples), _CHUNK):
                sound = base64.b64encode(piece.samples[start : start + _CHUNK].tobytes()).decode()
                await send("response.output_audio.delta", **self._of_part, delta=sound)

    def _part(self) -> Json:
        text = self.item.text
        return {"type": "audio", "transcript": text} if self.item.aloud else {"type": "text", "text": text}

    def _usage(self) -> Json:
        """The chat model's tokens. Hearing and speaking are billed as requests of their own."""
        usage = sum((counted_usage(r) for r in self._turn.requests if r.options.task == "chat"), Usage())
        tokens = {"input_tokens": usage.prompt_tokens, "output_tokens": usage.completion_tokens}
        return tokens | {"total_tokens": usage.total_tokens}

"""Transcriptions and speech. Each has one model, which answers to any name."""

from asyncio import Semaphore, to_thread
from typing import Any, ClassVar, Literal

import numpy as np
from fastapi import APIRouter
from pydantic import Field
from starlette.responses import JSONResponse, PlainTextResponse, Response

from workbench.api.errors import ApiError, failure
from workbench.api.exchange import Call
from workbench.api.openapi import takes
from workbench.api.parameters import Parameters, callers_knobs, operators_knobs
from workbench.core.conversation import Sound, Word
from workbench.pipeline.request import Options
from workbench.voice import audio
from workbench.voice.timestamps import as_released, in_sentences

routes = APIRouter()

# An hour of sound may be a tiny file, and is 173 MB once decoded. So long recordings take turns.
_LONG_RECORDING_S = 300
_long_recordings = Semaphore(2)


class _Transcription(Parameters):
    """A form's values are all text."""

    unsupported: ClassVar = {"temperature": ("0", "0.0"), "stream": ("false",), "prompt": ("",)}

    model: str = ""
    language: str = ""
    languages: list[str] = Field(default_factory=list, alias="languages[]")
    granularities: list[Literal["word", "segment"]] = Field(
        default_factory=list, alias="timestamp_granularities[]"
    )
    response_format: Literal["json", "text", "verbose_json"] = "json"


class _Speech(Parameters):
    harmless: ClassVar = frozenset({"user", "instructions"})  # the voice has one manner
    unsupported: ClassVar = {"stream_format": ("audio",)}

    model: str = ""
    voice: Any = ""
    input: str = Field(max_length=4_096)
    response_format: audio.Format = "mp3"
    speed: float = Field(default=1.0, ge=0.25, le=4)
    knobs: dict[str, Any] = Field(default_factory=dict)


@routes.post("/audio/transcriptions", openapi_extra=takes(_Transcription, with_file=True))
async def transcriptions(exchange: Call) -> Response:
    _, file, fields = await exchange.upload(audio.MAX_AUDIO_BYTES)
    asked = _Transcription.read(fields)
    if asked.granularities and asked.response_format != "verbose_json":
        message = "timestamp_granularities needs the response_format verbose_json."
        raise ApiError(400, message, "invalid_value", "timestamp_granularities")
    data = file.read()
    if not await to_thread(audio.lasts_longer_than, data, _LONG_RECORDING_S):
        return await _transcribe(exchange, asked, data)
    async with _long_recordings:
        return await _transcribe(exchange, asked, data)


async def _transcribe(exchange: Call, asked: _Transcription, data: bytes) -> Response:
    samples = await to_thread(audio.decode, data)
    sound = Sound(samples, asked.language or (asked.languages[0] if len(asked.languages) == 1 else ""))
    knobs = operators_knobs(exchange.settings)
    request = exchange.start(
        [],
        knobs,
        Options("transcription", sound=sound, timestamps=bool(asked.granularities)),
        extra_lifetime_s=sound.seconds,
    )
    await exchange.finish()
    if request.ended:
        raise failure(request)
    if asked.response_format == "text":
        return PlainTextResponse(request.question + "\n")
    body = {"text": request.question, "usage": {"type": "duration", "seconds": sound.seconds}}
    language, *heard = request.output.results
    words = as_released(heard, request.question)
    more = {"language": language, "duration": sound.seconds}
    if "word" in asked.granularities:
        more["words"] = [word._asdict() for word in words]
    if "segment" in asked.granularities:
        more["segments"] = [_segment(number, one) for number, one in enumerate(in_sentences(words))]
    return JSONResponse(body | (more if asked.response_format == "verbose_json" else {}))


@routes.post("/audio/speech", openapi_extra=takes(_Speech))
async def speech(exchange: Call) -> Response:
    audio.require_voice()
    asked = _Speech.read(await exchange.body())
    knobs = callers_knobs(operators_knobs(exchange.settings), asked.knobs)
    about_s = len(asked.input) / 15 / asked.speed  # of speech
    request = exchange.start(
        [asked.input], knobs, Options("speech", speed=asked.speed), extra_lifetime_s=about_s
    )
    await exchange.finish()
    if request.ended:
        raise failure(request)
    data = await to_thread(audio.encode, np.concatenate(request.output.results), asked.response_format)
    return Response(data, media_type=audio.FORMATS[asked.response_format].media_type)


def _segment(number: int, sentence: Word) -> dict[str, Any]:
    """The protocol requires Whisper's own statistics, which are not gathered here, and so are zero."""
    unknown = dict.fromkeys(("seek", "temperature", "avg_logprob", "compression_ratio", "no_speech_prob"), 0)
    return {
        "id": number,
        "text": sentence.word,
        "start": sentence.start,
        "end": sentence.end,
        "tokens": [],
        **unknown,
    }

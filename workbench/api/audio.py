"""Transcriptions and speech. Each has one model, which answers to any name."""

from asyncio import to_thread
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from starlette.responses import JSONResponse, PlainTextResponse, Response

from workbench.api.errors import failure
from workbench.api.exchange import Exchange
from workbench.api.parameters import Parameters, callers_knobs, operators_knobs
from workbench.conversation import Sound
from workbench.voice import audio


class _Transcription(Parameters):
    """A form's values are all text."""

    unsupported: ClassVar = {"temperature": ("0", "0.0"), "stream": ("false",), "prompt": ("",)}

    model: str = ""
    language: str = ""
    response_format: Literal["json", "text", "verbose_json"] = "json"


class _Speech(Parameters):
    unsupported: ClassVar = {"instructions": ("",), "stream_format": ("audio",)}

    model: str = ""
    voice: Any = ""
    input: str = Field(max_length=4_096)
    response_format: audio.Format = "mp3"
    speed: float = Field(default=1.0, ge=0.25, le=4)
    knobs: dict[str, Any] = Field(default_factory=dict)


async def transcriptions(exchange: Exchange) -> Response:
    _, data, fields = await exchange.upload(audio.MAX_AUDIO_BYTES)
    asked, samples = _Transcription.read(fields), await to_thread(audio.decode, data)
    sound = Sound(samples, asked.language)
    knobs = operators_knobs(exchange.settings)
    request = exchange.start([], knobs, task="transcription", sound=sound, extra_lifetime_s=sound.seconds)
    await exchange.finish()
    if request.ended:
        raise failure(request, request.outlived)
    if asked.response_format == "text":
        return PlainTextResponse(request.question + "\n")
    body = {"text": request.question, "usage": {"type": "duration", "seconds": sound.seconds}}
    more = {"language": request.results[0], "duration": sound.seconds}
    return JSONResponse(body | (more if asked.response_format == "verbose_json" else {}))


async def speech(exchange: Exchange) -> Response:
    audio.require_voice()
    asked = _Speech.read(await exchange.body())
    knobs = callers_knobs(operators_knobs(exchange.settings), asked.knobs)
    about_s = len(asked.input) / 15 / asked.speed  # of speech
    request = exchange.start([asked.input], knobs, task="speech", speed=asked.speed, extra_lifetime_s=about_s)
    await exchange.finish()
    if request.ended:
        raise failure(request, request.outlived)
    data = await to_thread(audio.encode, np.concatenate(request.results), asked.response_format)
    return Response(data, media_type=audio.FORMATS[asked.response_format].media_type)

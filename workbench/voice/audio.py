"""Sound in and out of files. Inside the workbench it is always 16-bit mono at 24 kHz, as in OpenAI's API."""

import contextlib
import importlib.util
import io
import itertools
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench.core.conversation import SAMPLE_RATE
from workbench.core.errors import InvalidInput, NotInstalled

MAX_AUDIO_BYTES = 25 * 2**20
LONGEST_S = 3_600
Format = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]
# FFmpeg also reads playlists, through which an upload could have it open other files and addresses.
_ONLY_PLAIN_AUDIO = {
    "format_whitelist": "wav,mp3,flac,ogg,aac,mov,matroska,mpeg,aiff",
    "protocol_whitelist": "none",
}


class _Damaged(Exception):
    """The file is not sound, or breaks off."""


class _Encoding(NamedTuple):
    container: str
    codec: str
    media_type: str


FORMATS: dict[Format, _Encoding] = {
    "mp3": _Encoding("mp3", "mp3", "audio/mpeg"),
    "opus": _Encoding("ogg", "libopus", "audio/ogg"),
    "aac": _Encoding("adts", "aac", "audio/aac"),
    "flac": _Encoding("flac", "flac", "audio/flac"),
    "wav": _Encoding("wav", "pcm_s16le", "audio/wav"),
    "pcm": _Encoding("s16le", "pcm_s16le", "audio/pcm"),
}


def has_voice() -> bool:
    return all(map(importlib.util.find_spec, ("av", "piper")))


def require_voice() -> None:
    if not has_voice():
        raise NotInstalled(
            "Voice is an optional extra. Start with `python run.py --voice`, or run "
            "`pip install 'llm-serving-workbench[voice]'` where the workbench is installed, and restart it."
        )


def decode(data: bytes, longest_s: int = LONGEST_S) -> np.ndarray:
    pcm = bytearray()
    try:
        for block in _blocks(data):
            pcm += block
            if len(pcm) > 2 * SAMPLE_RATE * longest_s:
                break
    except _Damaged:
        pcm.clear()
    if not 0 < len(pcm) <= 2 * SAMPLE_RATE * longest_s:
        kinds = "wav, mp3, m4a, flac, ogg or webm"
        raise InvalidInput(f"The file must hold up to {longest_s // 60} minutes of sound, as {kinds}.")
    return np.frombuffer(pcm, np.int16)


def lasts_longer_than(data: bytes, seconds: int) -> bool:
    """By decoding it and keeping nothing, since the length in a file's header may be missing or wrong."""
    with contextlib.suppress(_Damaged):
        sizes = itertools.accumulate(len(block) for block in _blocks(data))
        return any(size > 2 * SAMPLE_RATE * seconds for size in sizes)
    return False


def _blocks(data: bytes) -> Iterator[bytes]:
    require_voice()
    import av

    if len(data) > MAX_AUDIO_BYTES:
        raise InvalidInput(f"The audio is over the limit of {MAX_AUDIO_BYTES // 2**20} MB.")
    resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE)
    try:
        with av.open(io.BytesIO(data), "r", options=_ONLY_PLAIN_AUDIO) as container:
            for frame in itertools.chain(container.decode(audio=0), [None]):  # None empties the resampler
                yield b"".join(part.to_ndarray().tobytes() for part in resampler.resample(frame))
    except (av.FFmpegError, IndexError, ValueError, OSError):
        raise _Damaged from None


def encode(samples: np.ndarray, kind: Format = "wav") -> bytes:
    import av

    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], "s16", "mono")
    frame.sample_rate = SAMPLE_RATE
    file = io.BytesIO()
    with av.open(file, "w", FORMATS[kind].container) as container:
        stream: Any = container.add_stream(FORMATS[kind].codec, SAMPLE_RATE, layout="mono")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()

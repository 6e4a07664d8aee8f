"""The input audio buffer: what the client has sent and nobody has yet taken as a turn."""

import base64
from collections.abc import Iterator
from typing import Any

import numpy as np

from workbench.api.errors import ApiError
from workbench.api.realtime.session import Detection
from workbench.core.conversation import SAMPLE_RATE
from workbench.core.errors import InvalidInput
from workbench.voice.turn_taking import Edge, TurnTaking

_BYTES_A_MS = 2 * SAMPLE_RATE // 1000
_LONGEST_MS = 600_000
_SHORTEST_MS = 100


class Microphone:
    def __init__(self) -> None:
        self._pcm = bytearray()
        self._dropped = 0
        self._ear: TurnTaking | None = None

    def append(self, encoded: Any, detection: Detection | None) -> Iterator[Edge]:
        """Yields each start and end of speech. At an end, the caller may `take` the turn."""
        try:
            data = base64.b64decode(encoded, validate=True)
        except (ValueError, TypeError):
            raise InvalidInput("audio must be base64, of 16-bit mono samples at 24 kHz.") from None
        if len(self._pcm) + len(data) > _LONGEST_MS * _BYTES_A_MS:
            raise InvalidInput(
                f"The buffer holds {_LONGEST_MS // 60_000} minutes at most. Commit or clear it."
            )
        whole = len(self._pcm) // 2  # a chunk may end in the middle of a sample
        self._ear = (self._ear or TurnTaking(self._end_ms())) if detection else None
        self._pcm += data
        if not (detection and self._ear):
            return
        fresh = np.frombuffer(self._pcm[2 * whole : len(self._pcm) // 2 * 2], np.int16)
        for edge in self._ear.hear(fresh, detection.threshold, detection.ending_silence_ms):
            if edge.talking:
                self._drop_until(edge.at_ms - detection.prefix_padding_ms)
            yield edge
        if not self._ear.talking:  # an open microphone must not fill the buffer with silence
            self._drop_until(self._end_ms() - detection.prefix_padding_ms - 1_000)

    def take(self, until_ms: int | None = None) -> np.ndarray:
        if until_ms is None and len(self._pcm) < _SHORTEST_MS * _BYTES_A_MS:
            message = f"The buffer has less than {_SHORTEST_MS} ms of audio."
            raise ApiError(400, message, "input_audio_buffer_commit_empty")
        self._ear = None if until_ms is None else self._ear
        return np.frombuffer(self._drop_until(self._end_ms() if until_ms is None else until_ms), np.int16)

    def clear(self) -> None:
        self._dropped = self._end_ms() * _BYTES_A_MS
        self._pcm = bytearray()
        self._ear = None

    def _end_ms(self) -> int:
        return (self._dropped + len(self._pcm)) // _BYTES_A_MS

    def _drop_until(self, at_ms: int) -> bytes:
        gone = bytes(self._pcm[: max(0, at_ms * _BYTES_A_MS - self._dropped)])
        del self._pcm[: len(gone)]
        self._dropped += len(gone)
        return gone

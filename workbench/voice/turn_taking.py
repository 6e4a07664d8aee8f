"""Decide when someone starts and stops talking, by loudness alone. A noisy room will fool it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.core.conversation import SAMPLE_RATE

# a click is not a word
_FRAME_MS = 20
_LEAST_SPEECH_MS = 80
_FRAME = SAMPLE_RATE * _FRAME_MS // 1000
_LOUDEST_THRESHOLD = 1_000  # of 32,767, as the root of the mean square


class Edge(NamedTuple):
    talking: bool
    at_ms: int  # since the first sound that was heard


class TurnTaking:
    def __init__(self, heard_ms: int = 0) -> None:
        self.talking = False
        self._at_ms = heard_ms
        self._contrary_ms = 0
        self._rest = np.zeros(0, np.int16)

    def hear(self, samples: np.ndarray, threshold: float, silence_ms: int) -> Iterator[Edge]:
        """A longer silence cuts fewer people off in mid-thought, and adds itself to every wait."""
        sound = np.concatenate([self._rest, samples])
        whole = len(sound) // _FRAME * _FRAME
        self._rest = sound[whole:]
        for loudness in sound[:whole].reshape(-1, _FRAME).std(axis=1):
            self._at_ms += _FRAME_MS
            loud = loudness > threshold * _LOUDEST_THRESHOLD
            self._contrary_ms = 0 if loud == self.talking else self._contrary_ms + _FRAME_MS
            if self._contrary_ms >= (max(silence_ms, _FRAME_MS) if self.talking else _LEAST_SPEECH_MS):
                self.talking = not self.talking
                yield Edge(self.talking, self._at_ms - self._contrary_ms * self.talking)
                self._contrary_ms = 0

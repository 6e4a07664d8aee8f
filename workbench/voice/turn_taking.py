"""Decide when someone starts and stops talking, which is called voice activity detection.

The sound is cut into frames of 20 ms, and each is loud or quiet. The state flips only after enough frames in
a row disagree with it: a little speech to start a turn, and a longer silence to end one. That silence is
added to every wait for an answer, so it trades speed against cutting people off.

We go by loudness alone, so a noisy room will fool it. Production systems use a small trained model.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.core.conversation import SAMPLE_RATE

_FRAME_MS = 20
_LEAST_SPEECH_MS = 80  # a click is not a word
_FRAME = SAMPLE_RATE * _FRAME_MS // 1000
_LOUDEST_THRESHOLD = 1_000  # of 32,767, as the root of the mean square


class Edge(NamedTuple):
    talking: bool
    at_ms: int  # since the first sound that was heard


class TurnTaking:
    def __init__(self, heard_ms: int = 0) -> None:
        self.talking = False
        self._at_ms = heard_ms
        self._contrary_ms = 0  # for how long the sound has disagreed with `talking`
        self._rest = np.zeros(0, np.int16)  # samples that do not yet fill a frame

    def hear(self, samples: np.ndarray, threshold: float, silence_ms: int) -> Iterator[Edge]:
        """A longer silence cuts fewer people off in mid-thought, and adds itself to every wait."""
        sound = np.concatenate([self._rest, samples])
        whole = len(sound) // _FRAME * _FRAME
        self._rest = sound[whole:]
        frames = sound[:whole].reshape(-1, _FRAME)  # [frames, samples in a frame]
        for loudness in frames.std(axis=1):
            self._at_ms += _FRAME_MS
            loud = loudness > threshold * _LOUDEST_THRESHOLD
            if loud == self.talking:
                self._contrary_ms = 0
                continue
            self._contrary_ms += _FRAME_MS
            needed_ms = silence_ms if self.talking else _LEAST_SPEECH_MS
            if self._contrary_ms < needed_ms:
                continue

            # Speech is dated from its first loud frame, and its end from when the silence was long enough.
            self.talking = not self.talking
            at_ms = self._at_ms - self._contrary_ms if self.talking else self._at_ms
            yield Edge(self.talking, at_ms)
            self._contrary_ms = 0

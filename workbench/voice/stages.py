"""The transcribe and speak stages. Each works a piece at a time, so that it can be stopped."""

import math
import textwrap
from collections.abc import Iterator

import numpy as np

from workbench.conversation import SAMPLE_RATE, Message, Sound
from workbench.stage import Cancelled, Request, Stage
from workbench.trace import Decision, Usage
from workbench.words import sentences
from workbench.workers.models import Listener, Speaker

_WINDOW, _TENTH = 30 * SAMPLE_RATE, SAMPLE_RATE // 10  # Whisper hears 30 s at a time
_SILENT = 100  # of 32,767. Given silence, Whisper makes words up.
_LONGEST_SPOKEN = 400  # characters at once


class Transcribe(Stage):
    name = "transcribe"

    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def run(self, request: Request) -> Decision:
        assert request.sound is not None
        self.wait_for(self._listener, request)
        texts, language = [], request.sound.language
        for window in _windows(request.sound.samples):
            if request.stop.is_set():
                raise Cancelled
            if window.max() > _SILENT:
                text, language = self._listener.transcribe(window, language)
                texts.append(text)
            request.usage += Usage(Sound(window).tokens)
        request.messages, request.results = [Message("user", " ".join(texts))], [language]
        return Decision(f"{request.sound.seconds:.1f} s heard", "Whisper wrote down what it heard.")


class Speak(Stage):
    name = "speak"

    def __init__(self, speaker: Speaker) -> None:
        self._speaker = speaker

    def run(self, request: Request) -> Decision:
        self.wait_for(self._speaker, request)
        text = request.question
        for start, end in sentences(text) or [(0, len(text))]:
            for piece in textwrap.wrap(text[start:end], _LONGEST_SPOKEN):
                if request.stop.is_set():
                    raise Cancelled
                request.results.append(self._speaker.say(piece, request.speed))
                request.usage += Usage(math.ceil(len(piece) / 4))
        seconds = sum(map(len, request.results)) / SAMPLE_RATE
        return Decision(f"{seconds:.1f} s spoken", "Piper read the text aloud, a sentence at a time.")


def _windows(samples: np.ndarray) -> Iterator[np.ndarray]:
    """Each ends at the quietest moment of its last five seconds, so as not to cut a word."""
    while len(samples) > _WINDOW:
        loudness = samples[_WINDOW - 50 * _TENTH : _WINDOW].reshape(50, _TENTH).std(axis=1)
        cut = _WINDOW - (50 - int(loudness.argmin())) * _TENTH + _TENTH // 2
        yield samples[:cut]
        samples = samples[cut:]
    yield samples

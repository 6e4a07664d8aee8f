"""The transcribe and speak stages. Each works a piece at a time, so that it can be stopped.

Whisper's encoder takes exactly 30 seconds of sound, padded if need be, and its decoder then writes the words
a token at a time. So a longer recording is cut into windows, and a short one still costs a whole encoder
pass. Piper makes all of a sentence's sound in one pass, so a sentence is the unit of speaking.
"""

import math
import textwrap
from collections.abc import Iterator

import numpy as np

from workbench.core.conversation import SAMPLE_RATE, Message, Sound, Word
from workbench.core.trace import Decision
from workbench.core.words import sentences
from workbench.pipeline.request import Request
from workbench.pipeline.stage import Cancelled, Stage
from workbench.workers.models import Synthesiser, Transcriber

_WINDOW = 30 * SAMPLE_RATE
_TENTH = SAMPLE_RATE // 10  # of a second
_SEARCHED_TENTHS = 50
_SILENT = 100  # of 32,767. Given silence, Whisper makes words up.
_LONGEST_SPOKEN = 400  # characters at once


class Transcribe(Stage):
    name = "transcribe"
    writes = ("messages", "output")

    def __init__(self, listener: Transcriber) -> None:
        self._listener = listener

    def run(self, request: Request) -> Decision:
        assert request.options.sound is not None
        self.wait_for(self._listener, request)
        texts = []
        words: list[Word] = []
        language = request.options.sound.language
        at_s = 0.0
        for window in _windows(request.options.sound.samples):
            if request.stop.is_set():
                raise Cancelled
            if window.max() > _SILENT:
                text, language, timed = self._listener.transcribe(
                    window, language, request.options.timestamps
                )
                texts.append(text)
                words += [
                    Word(word, round(at_s + start, 2), round(at_s + end, 2)) for word, start, end in timed
                ]
            at_s += Sound(window).seconds
            request.output = request.output.plus([], Sound(window).tokens)
        request.messages = [Message("user", " ".join(texts))]
        request.output = request.output.plus([language, *words], 0)
        return Decision(f"{request.options.sound.seconds:.1f} s heard", "Whisper wrote down what it heard.")


class Speak(Stage):
    name = "speak"
    writes = ("output",)

    def __init__(self, speaker: Synthesiser) -> None:
        self._speaker = speaker

    def run(self, request: Request) -> Decision:
        self.wait_for(self._speaker, request)
        text = request.question
        for start, end in sentences(text) or [(0, len(text))]:
            for piece in textwrap.wrap(text[start:end], _LONGEST_SPOKEN):
                if request.stop.is_set():
                    raise Cancelled
                samples = self._speaker.say(piece, request.options.speed)
                request.output = request.output.plus([samples], math.ceil(len(piece) / 4))
        seconds = sum(map(len, request.output.results)) / SAMPLE_RATE
        return Decision(f"{seconds:.1f} s spoken", "Piper read the text aloud, a sentence at a time.")


def _windows(samples: np.ndarray) -> Iterator[np.ndarray]:
    """Each ends at the quietest moment of its last five seconds, so as not to cut a word."""
    while len(samples) > _WINDOW:
        start = _WINDOW - _SEARCHED_TENTHS * _TENTH
        tenths = samples[start:_WINDOW].reshape(_SEARCHED_TENTHS, _TENTH)
        quietest = int(tenths.std(axis=1).argmin())
        cut = start + quietest * _TENTH + _TENTH // 2
        yield samples[:cut]
        samples = samples[cut:]
    yield samples

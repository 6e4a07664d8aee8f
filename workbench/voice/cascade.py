"""One spoken turn, as three kinds of request: speech to text, text to text, and text to speech.

The model reads only text, so tone and hesitation are lost, but every guard and limit of the usual pipeline
applies. What a listener notices is the silence before the first sound:

    one after another   hear | write 1, 2, 3 | speak 1, 2, 3 | play
    overlapped          hear | write 1 | speak 1 | play, while 2 and 3 are written and spoken

Waiting for the whole answer puts its full length into that silence. Overlapped, only the first sentence
counts. There are no gaps later so long as each sentence is made in less time than the last takes to play.
"""

import re
import threading
from collections.abc import Callable, Generator, Iterator
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from workbench.core.conversation import Prompt, Sound
from workbench.core.knobs import Knobs
from workbench.core.trace import Done, Event, Token
from workbench.pipeline.request import Caller, Options, Request, new_request_id
from workbench.voice.audio import require_voice

_FINISHED = re.compile(r"\s*\S.*?(?:[^\W\d]{3}\.|[!?:]|\n)\s", re.DOTALL)  # not at "Dr. " or "1. "
_FIRST_CLAUSE = re.compile(r".{25,}?[,;]\s", re.DOTALL)  # a worse cut, but the user is waiting in silence


class Spoken(NamedTuple):
    text: str
    samples: np.ndarray


class Ended(Exception):
    """A request of the turn was refused, failed or was interrupted."""

    def __init__(self, request: Request) -> None:
        super().__init__(request.status.reason)
        self.request = request


class Turn:
    """`start` hands a request to the pipeline."""

    def __init__(self, start: Callable[[Request], object], knobs: Knobs, caller: Caller) -> None:
        self._start = start
        self._knobs = knobs
        self._caller = caller
        self.requests: list[Request] = []
        self.answer_id = new_request_id()  # a turn has one answer, whose id the caller is told first
        self.interrupted = threading.Event()

    def interrupt(self) -> None:
        self.interrupted.set()
        for request in self.requests:
            request.cancel("The user interrupted.")

    def hear(self, sound: Sound) -> Request:
        """Its `question` is the transcript."""
        require_voice()
        return self._run([], self._knobs, task="transcription", sound=sound)

    def say(self, text: str, speed: float = 1.0) -> Spoken:
        """For text that has been screened already."""
        require_voice()
        request = self._run([text], self._knobs.replace(screen_input=False), task="speech", speed=speed)
        return Spoken(text, np.concatenate(request.output.results))

    def recite(self, text: str, speed: float) -> Generator[Token | Spoken, None, None]:
        """The caller's own text, which is screened as any to be spoken is."""
        self.chat = self._run([text], self._knobs, self.answer_id, task="speech", speed=speed)
        yield Spoken(self.chat.question, np.concatenate(self.chat.output.results))

    def answer(
        self, prompt: Prompt, *, aloud: bool = True, overlap: bool = True, speed: float = 1.0
    ) -> Generator[Token | Spoken, None, None]:
        """The model writes on its own thread, so it goes on while a sentence is being made into sound."""
        self.chat, events = self._begin(prompt, self._knobs, self.answer_id)
        unspoken = ""
        has_spoken = False
        try:
            for token in _tokens_until_done(events):
                yield token
                unspoken += token.text
                ready = _ready_to_speak(unspoken, has_spoken) if aloud and overlap else ""
                if ready:
                    unspoken = unspoken.removeprefix(ready)
                    has_spoken = True
                    yield self.say(ready, speed)
            if aloud and unspoken.strip():
                yield self.say(unspoken, speed)
        finally:
            # The listener may have interrupted. Stop the model, and wait until its request is settled.
            self.chat.cancel()
            while self.chat.reply is None:
                events.get()

    def _begin(
        self, prompt: Any, knobs: Knobs, id: str, **options: Any
    ) -> tuple[Request, SimpleQueue[Event]]:
        events: SimpleQueue[Event] = SimpleQueue()
        request = Request(prompt, knobs, self._caller, events.put, Options(**options), id=id)
        self.requests.append(request)
        if self.interrupted.is_set():
            self.interrupt()
        self._start(request)
        return request, events

    def _run(self, prompt: Any, knobs: Knobs, id: str = "", **options: Any) -> Request:
        request, events = self._begin(prompt, knobs, id or new_request_id(), **options)
        while not isinstance(events.get(), Done):
            pass
        if request.ended:
            raise Ended(request)
        return request


def _tokens_until_done(events: SimpleQueue[Event]) -> Iterator[Token]:
    while True:
        event = events.get()
        if isinstance(event, Done):
            return
        if isinstance(event, Token):
            yield event


def _ready_to_speak(text: str, has_spoken: bool) -> str:
    """The start of the text, if it can be spoken already. A whole sentence gets the right intonation."""
    found = _FINISHED.match(text)
    if not found and not has_spoken:
        found = _FIRST_CLAUSE.match(text)
    return found[0] if found else ""

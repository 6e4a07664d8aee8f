"""Answer one spoken question twice: waiting for each stage, and overlapping them."""

import base64
import contextlib
import time
import uuid
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from workbench.core.conversation import SAMPLE_RATE, Sound
from workbench.core.errors import InvalidInput, WorkbenchError
from workbench.core.formatting import duration
from workbench.core.knobs import Knobs
from workbench.core.knobset import KnobSet, knob
from workbench.core.takeaway import Takeaway
from workbench.experiments.warm_up import GUARDS, not_loaded
from workbench.labs.background import Experiment
from workbench.pipeline.request import Caller, Request
from workbench.voice import audio
from workbench.voice.audio import require_voice
from workbench.voice.cascade import Ended, Spoken, Turn

if TYPE_CHECKING:
    from workbench.bench import Workbench

SAMPLE = "Why is exercise good for me?"
LONGEST_QUESTION_S = 120
_SYSTEM = "You are a helpful assistant."


class VoiceKnobs(KnobSet):
    # fmt: off
    max_tokens: int = knob(
        80, "answer", "Max output tokens",
        "The longer the answer, the more overlapping saves.", "tokens", 8, ge=16, le=256)
    speed: float = knob(
        1.0, "answer", "Speaking speed",
        "Faster speech is quicker to make, but runs out sooner.", "times", 0.1, ge=0.5, le=2)
    screens: bool = knob(
        True, "answer", "Guards",
        "Screen the question and the answer. Speech cannot be taken back, so this comes before it.")
    # fmt: on


class Span(NamedTuple):
    stage: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Timing:
    name: str
    spans: tuple[Span, ...]
    first_sound_s: float
    silence_s: float  # after the first sound, while the next sentence was not ready
    dollars: float


@dataclass(frozen=True)
class Conversed:
    heard: str
    answer: str
    mp3: str  # in base64
    timings: tuple[Timing, ...]


class Conversing(Experiment[Conversed]):
    """With no recording, Piper speaks a sample question."""

    def __init__(
        self,
        bench: "Workbench",
        knobs: VoiceKnobs | None = None,
        recording: bytes = b"",
        tenant: str = "demo",
    ) -> None:
        self._bench = bench
        self._recording = recording
        self._tenant = tenant
        self.knobs = self._knobs = knobs or VoiceKnobs()
        super().__init__()

    def _work(self) -> None:
        audio.require_voice()
        samples = audio.decode(self._recording, LONGEST_QUESTION_S) if self._recording else None
        for model in not_loaded(self._bench, ("speaker", "listener", "small", *GUARDS * self._knobs.screens)):
            model.ready(lambda progress: self.report(progress.message))
        try:
            question = Sound(self._turn().say(SAMPLE).samples if samples is None else samples)
            runs = [self._converse(question, overlap) for overlap in (False, True)]
        except Ended as ended:
            raise WorkbenchError(str(ended)) from None
        self.latest = replace(runs[1], timings=runs[0].timings + runs[1].timings)

    def _turn(self) -> Turn:
        screens = dict.fromkeys(("screen_input", "screen_output"), self._knobs.screens)
        knobs = Knobs(
            model="small", rag=False, cache=False, system_prompt=_SYSTEM, max_tokens=self._knobs.max_tokens
        )
        scope = f"voice/{uuid.uuid4().hex}"
        return Turn(self._bench.instruments.submit, knobs.replace(**screens), Caller(self._tenant, scope))

    def _converse(self, question: Sound, overlap: bool) -> Conversed:
        name = "overlapped" if overlap else "one after another"
        services = self._bench.internals.services
        self.report(f"Answering, with the stages {name}")
        services.forget_scores()  # or the guards would remember the first run's scores in the second
        turn = self._turn()
        began = time.perf_counter()
        spoken: list[Spoken] = []
        if not (heard := turn.hear(question).question):
            raise InvalidInput("No speech was heard in that recording.")
        playing: list[Span] = []
        until = 0.0
        with contextlib.closing(turn.answer(heard, overlap=overlap, speed=self._knobs.speed)) as pieces:
            for piece in pieces:
                self._end_if_unwanted()
                if isinstance(piece, Spoken):
                    start = max(until, time.perf_counter() - began)
                    playing.append(Span("play", start, until := start + len(piece.samples) / SAMPLE_RATE))
                    spoken.append(piece)
        if not spoken:
            raise WorkbenchError(f"It heard {heard!r}. {turn.chat.status.reason}")
        silence_s = sum(later.start_s - span.end_s for span, later in pairwise(playing))
        spans = (*(span for request in turn.requests for span in _spans(request, began)), *playing)
        timing = Timing(
            name, spans, playing[0].start_s, silence_s, float(sum(r.settlement.cost for r in turn.requests))
        )
        mp3 = audio.encode(np.concatenate([piece.samples for piece in spoken]), "mp3")
        return Conversed(
            heard, "".join(piece.text for piece in spoken), base64.b64encode(mp3).decode(), (timing,)
        )


def about_turns(result: Conversed) -> Takeaway:
    waiting, overlapped = result.timings
    gaps = f", at the price of {duration(overlapped.silence_s)} of gaps" if overlapped.silence_s > 0.2 else ""
    return Takeaway(
        f"Waiting for each stage, the first sound took {duration(waiting.first_sound_s)}. Speaking each "
        f"sentence while the next is written, it took {duration(overlapped.first_sound_s)}{gaps}.",
        "A listener waits for the first sound, not the last. Stream every stage, and speak sentence by "
        "sentence.",
        waiting.first_sound_s / overlapped.first_sound_s,
    )


def _spans(request: Request, origin: float) -> list[Span]:
    trace = request.trace
    start = time.perf_counter() - request.elapsed() - origin
    if request.options.task != "chat":
        return [
            Span("hear" if request.options.task == "transcription" else "speak", start, start + trace.total_s)
        ]
    first = start + (trace.ttft_s or trace.total_s)
    return [Span("screen and read", start, first), Span("write", first, start + trace.total_s)]


def record(bench: "Workbench") -> Conversing:
    require_voice()
    return Conversing(bench)

"""What a worker process and its parent say to each other, over a private pair of pipes.

Every frame is `(model name, call id, message)`. A frame with no call id is about the model itself:
the parent asks to load it, and the worker reports progress, readiness or failure.
"""

import pickle
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any, Protocol

import cloudpickle

from workbench.core.errors import ModelUnavailable, WorkbenchError
from workbench.settings import Settings

Frame = tuple[str, int | None, Any]
Inbox = SimpleQueue[tuple[int, Any]]
Send = Callable[[int, Any], None]

NOBODY = -1  # no call has this id, so a frame sent to it only shows that the worker is at work, and how


@dataclass(frozen=True)
class Load:
    """Start `service`, written "module:Class" so that the parent never imports torch."""

    service: str
    source: str | None  # the model to fetch first
    settings: Settings
    options: dict[str, Any]
    expected_bytes: int  # that it adds to its worker. This is assumed, and the pool measures the truth.


@dataclass(frozen=True)
class Progress:
    message: str
    fraction: float | None = None


Watch = Callable[[Progress], None]  # it may raise, to stop waiting


@dataclass(frozen=True)
class Ready:
    folder: Path
    facts: Any
    why_not_gpu: str = ""  # if there is one, and the model runs on the CPU all the same


@dataclass(frozen=True)
class EmbedderFacts:
    dimensions: int
    max_tokens: int  # that it reads of a text, its two markers included
    prompts: dict[str, str]  # what it was trained to find before a "query" and a "document"

    @property
    def max_text_tokens(self) -> int:
        return self.max_tokens - 2  # less the two that mark a text's ends

    def __str__(self) -> str:
        return f"{self.dimensions} dimensions, reads {self.max_tokens} tokens"


@dataclass(frozen=True)
class Reading:
    """What the marker's model made of a passage beside a statement. Both are NumPy arrays."""

    state: Any
    attention: Any  # that the statement paid to each of the passage's sentences


@dataclass(frozen=True)
class Drawing:
    prompt: str
    seeds: list[int]  # one for each image
    steps: int
    guidance: float | None  # None leaves it to the pipeline
    size: tuple[int, int] | None


@dataclass(frozen=True)
class Drawn:
    images: list[Any]  # Pillow's
    unsafe: bool  # says the pipeline's own checker, if it has one
    guidance: float | None  # that was used, if the pipeline has any
    warning: str  # that the prompt was cut


@dataclass(frozen=True)
class Failure:
    message: str
    kind: type[WorkbenchError] = ModelUnavailable


class Service(Protocol):
    """A loaded model. It is built as `Service(folder, settings, **options)` and gets its own thread.

    One with a source also has `check(folder)`, which refuses a model that it cannot run from its config.json.
    """

    @property
    def facts(self) -> Any: ...

    def serve(self, inbox: Inbox, send: Send) -> None: ...


class Channel:
    """Pickle is safe here: both ends are our own processes, and nothing is stored."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader = reader
        self._writer = writer
        self._writing = threading.Lock()

    def send(self, frame: Frame) -> None:
        # cloudpickle sends a class by value, so a policy written in a notebook cell arrives whole.
        data = cloudpickle.dumps(frame)
        with self._writing:
            self._writer.write(data)
            self._writer.flush()

    def __iter__(self) -> Iterator[Frame]:
        """Frames until the other end is gone, even if it died half-way through one."""
        while True:
            try:
                yield pickle.load(self._reader)
            except (EOFError, pickle.UnpicklingError):
                return

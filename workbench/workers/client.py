"""The parent's side of a worker: start it on first need, route its replies, replace it when it dies."""

import contextlib
import itertools
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

import psutil

from workbench.core.cancellation import check_wanted
from workbench.core.errors import ModelUnavailable, WorkerDied
from workbench.core.formatting import duration
from workbench.workers.pool import WarmPool
from workbench.workers.protocol import NOBODY, Channel, Failure, Frame, Load, Progress, Ready, Watch

POLL_S = 0.05
_LOOK_UP_S = 0.2
_CALLS_AT_ONCE = 2  # one that is running, and the next
_EMPTY_WORKER_BYTES = 300_000_000  # Python, torch and LLVM


@dataclass(frozen=True)
class Call:
    """One conversation with a hosted model."""

    send: Callable[[Any], None]
    replies: SimpleQueue[Any]

    def receive(self, timeout: float | None = None) -> Any:
        """The next reply, or None if the time runs out first."""
        try:
            reply = self.replies.get(timeout=timeout)
        except Empty:
            return None
        if isinstance(reply, Failure):
            raise reply.kind(reply.message)
        return reply


class _Process:
    """One life of a worker. Everything that dies with the process is kept here."""

    def __init__(self) -> None:
        # Not multiprocessing: that would re-run a script that has no `__main__` guard.
        self.popen = subprocess.Popen(
            [sys.executable, "-P", "-m", "workbench.workers.host"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Linux then gives it a CPU share of its own, however busy the pages are
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "HF_HUB_DISABLE_TELEMETRY": "1"},
        )
        assert self.popen.stdin and self.popen.stdout
        self.channel = Channel(self.popen.stdout, self.popen.stdin)
        self.statuses: dict[str, Progress | Ready | Failure] = {}
        self.calls: dict[int, SimpleQueue[Any]] = {}
        self.death: Failure | None = None
        self.heartbeat: Any = None
        self.promised_bytes = _EMPTY_WORKER_BYTES  # its size once the loads that are under way have ended

    @property
    def is_loading(self) -> bool:
        return any(isinstance(status, Progress) for status in list(self.statuses.values()))

    def resident_bytes(self, *, with_children: bool) -> int:
        try:
            own = psutil.Process(self.popen.pid)
            children = own.children(recursive=True) if with_children else []
            return sum(process.memory_info().rss for process in (own, *children))
        except psutil.Error:  # it has just ended
            return 0

    def has_loaded(self, name: str) -> bool:
        return isinstance(self.statuses.get(name), Ready)

    def send(self, frame: Frame) -> None:
        # A broken pipe means a dead worker, and the listener tells every caller about that.
        with contextlib.suppress(OSError, ValueError):
            self.channel.send(frame)

    def end(self) -> None:
        self.popen.kill()  # a worker stores nothing, so there is nothing to wind down
        self.popen.wait()


class Worker:
    """A process that hosts the named models, each loaded when it is first needed."""

    def __init__(
        self,
        title: str,
        loads: dict[str, Load],
        pool: WarmPool,
        keep_alive_s: float,
        *,
        starts_processes: bool = False,
    ) -> None:
        self.title = title
        self._loads = loads

        # Its place in the warm pool.
        self._pool = pool
        self.keep_alive_s = keep_alive_s
        self._starts_processes = starts_processes  # to find those is slow, so they are not always looked for
        self._expected_bytes = {name: load.expected_bytes for name, load in loads.items()}
        self.load_count = 0
        self.eviction_count = 0

        # The process, and the calls to it.
        self._process: _Process | None = None
        self._closed = False
        self._changed = threading.Condition()
        self._call_ids = itertools.count()
        self.frames_heard = 0

        # Loading, and loading again after a death.
        self.load_s: dict[str, float] = {}  # how long each model last took, from being wanted to being ready
        self._wanted_at: dict[str, float] = {}
        self.why_not_gpu = ""  # if its latest load passed one over
        self.died_at = 0.0  # Unix time
        self._reloading: set[str] = set()

        # Short calls that are waiting their turn.
        self._turns: deque[threading.Event] = deque()
        self._turns_lock = threading.Lock()

    @property
    def recovering(self) -> bool:
        """It died, and is loading its models again."""
        return bool(self._reloading)

    @property
    def pid(self) -> int | None:
        return self._process.popen.pid if self._process else None

    @property
    def heartbeat(self) -> Any:
        """The last thing that the living worker said of itself."""
        process = self._process  # read once, since the listener may replace it
        return process.heartbeat if process else None

    def has_loaded(self, name: str) -> bool:
        process = self._process
        return process is not None and process.has_loaded(name)

    # What the warm pool asks of it

    @property
    def is_running(self) -> bool:
        return self._process is not None

    @property
    def is_loading(self) -> bool:
        process = self._process
        return process is not None and process.is_loading

    @property
    def models(self) -> tuple[str, ...]:
        """Those that are loaded."""
        return tuple(name for name in self._loads if self.has_loaded(name))

    def resident_bytes(self) -> int:
        process = self._process
        return process.resident_bytes(with_children=self._starts_processes) if process else 0

    def size_bytes(self) -> int:
        """While it loads, what it is expected to take: two loads must not both count on the same room."""
        process = self._process
        promised_bytes = process.promised_bytes if process and process.is_loading else 0
        return max(self.resident_bytes(), promised_bytes)

    def bytes_to_load(self, name: str) -> int:
        """Nothing, if the model is loaded or on its way."""
        process = self._process
        if process is None:
            return _EMPTY_WORKER_BYTES + self._expected_bytes[name]
        if isinstance(process.statuses.get(name), Progress | Ready):
            return 0
        return self._expected_bytes[name]

    def start(self, name: str) -> _Process:
        """Begin loading a model, unless it is loaded or on its way. A failed load is tried again."""
        with self._changed:
            if self._closed:
                raise ModelUnavailable("This workbench is closed. Make a new one.")
            if self._process is None:
                self._process = _Process()
                threading.Thread(target=self._listen, args=(self._process,), daemon=True).start()
            process = self._process
            if not isinstance(process.statuses.get(name), Progress | Ready):
                size_bytes = max(self.size_bytes(), _EMPTY_WORKER_BYTES)
                process.promised_bytes = size_bytes + self._expected_bytes[name]
                process.send((name, None, self._loads[name]))
                self._wanted_at[name] = time.monotonic()
                process.statuses[name] = Progress(f"Starting the {self.title} worker")
            return process

    def evict(self) -> None:
        """End the process. Unlike a death, this is no fault, and nothing is loaded again unasked."""
        with self._changed:
            if len(self.models) == 1:  # so the next load need not go by an assumed size
                self._expected_bytes[self.models[0]] = max(1, self.resident_bytes() - _EMPTY_WORKER_BYTES)
            process = self._process
            self._process = None
            self.eviction_count += 1
        if process:
            process.end()

    # Using its models

    def ready(self, name: str, watch: Watch | None = None) -> Ready:
        """Wait for a model. `watch` hears of its progress meanwhile, and may raise to stop waiting."""
        with self._pool.using(self, name, watch):
            return self._wait(self.start(name), name, watch)

    @contextlib.contextmanager
    def call(self, name: str, watch: Watch | None = None) -> Iterator[Call]:
        with self._pool.using(self, name, watch):
            process = self.start(name)
            call_id = next(self._call_ids)
            self._wait(process, name, watch)
            replies: SimpleQueue[Any] = SimpleQueue()
            with self._changed:
                process.calls[call_id] = replies
                if process.death:
                    replies.put(process.death)
            try:
                yield Call(lambda message: process.send((name, call_id, message)), replies)
            finally:
                with self._changed:
                    del process.calls[call_id]

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Short calls queue here and not in the worker, where one whose caller left would still run."""
        mine = threading.Event()
        with self._turns_lock:
            self._turns.append(mine)
            self._call_the_next()
        try:
            while not mine.wait(_LOOK_UP_S):
                check_wanted()
            check_wanted()
            yield
        finally:
            with self._turns_lock:
                self._turns.remove(mine)
                self._call_the_next()

    def tell(self, name: str, message: Any) -> None:
        """For a message with no reply. A model that is not loaded misses it."""
        process = self._process
        if process and process.has_loaded(name):
            process.send((name, NOBODY, message))

    def close(self) -> None:
        with self._changed:
            self._closed = True
            process = self._process
        if process:
            process.end()

    def _call_the_next(self) -> None:
        for turn in itertools.islice(self._turns, _CALLS_AT_ONCE):
            turn.set()

    def _wait(self, process: _Process, name: str, watch: Watch | None) -> Ready:
        while True:
            status = process.death or process.statuses[name]
            if not isinstance(status, Progress):
                break
            check_wanted()
            if watch:
                watch(status)
            with self._changed:
                self._changed.wait(POLL_S)
        if isinstance(status, Failure):
            raise status.kind(status.message)
        return status

    def _listen(self, process: _Process) -> None:
        with contextlib.suppress(BrokenPipeError), process.popen:  # closes the pipes and reaps the process
            for name, call_id, message in process.channel:
                with self._changed:
                    self.frames_heard += 1
                    if call_id is None:
                        if not isinstance(message, Progress):
                            self._reloading.discard(name)
                        process.statuses[name] = message
                        if isinstance(message, Ready):
                            self._note_load(name, message)
                        self._changed.notify_all()
                    elif call_id == NOBODY:
                        process.heartbeat = message
                    elif call_id in process.calls:
                        process.calls[call_id].put(message)
        self._replace(process)

    def _note_load(self, name: str, ready: Ready) -> None:
        self.load_s[name] = time.monotonic() - self._wanted_at[name]
        self.load_count += 1
        what = "It" if len(self._loads) == 1 else f"The {name}"
        self.why_not_gpu = ready.why_not_gpu
        detail = f"{what} took {duration(self.load_s[name])}. {ready.why_not_gpu}"
        self._pool.note("load", self.title, detail.strip())

    def _replace(self, process: _Process) -> None:
        with self._changed:
            if process is not self._process:  # it was evicted
                return
            process.death = Failure(
                f"The {self.title} worker stopped (exit status {process.popen.wait()}). "
                "It restarts by itself: ask again.",
                WorkerDied,
            )
            for replies in process.calls.values():
                replies.put(process.death)
            self._process = None
            self.died_at = time.time()
            self._changed.notify_all()
            # Only models that had loaded come back unasked, so a crash during loading cannot loop.
            loaded = {name for name, status in process.statuses.items() if isinstance(status, Ready)}
            self._reloading = set() if self._closed else loaded
            for name in sorted(self._reloading):
                self.start(name)

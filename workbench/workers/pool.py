"""The warm pool: which models stay in memory, when there is not room for them all.

A loaded model answers at once, and one that must be loaded first makes its request wait through a cold
start. So models are kept warm for as long as a memory budget allows, as a server of many models keeps them
on its GPUs:

    a model is wanted, and fits       load it
    it does not fit                   evict idle workers, least recently used first, until it does
    the idle ones are not enough      drain a busy one: it takes no new requests, and is evicted once idle
    nobody has used a worker lately   evict it, so that the machine has its memory back

A whole worker is evicted, and not a model within it, because only a process that ends is sure to give its
memory back. A worker that has a request is never evicted.

The budget yields in two cases, rather than leave a request unanswered: when the models of the requests that
are waiting do not fit in it even by themselves, and when a drain takes too long.
"""

import contextlib
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from workbench.core.cancellation import check_wanted
from workbench.workers.protocol import Progress, Watch

EventKind = Literal["load", "eviction", "over budget"]

_POLL_S = 0.05
_SWEEP_EVERY_S = 0.25  # a load takes a few hundred megabytes a second
_LONGEST_DRAIN_S = 60
_MOST_EVENTS = 200


class Member(Protocol):
    """What the pool needs of a worker."""

    title: str
    keep_alive_s: float

    @property
    def models(self) -> tuple[str, ...]: ...

    @property
    def is_running(self) -> bool: ...

    @property
    def is_loading(self) -> bool: ...

    def size_bytes(self) -> int: ...

    def bytes_to_load(self, name: str) -> int: ...

    def start(self, name: str) -> object: ...

    def evict(self) -> None: ...


class Resident(NamedTuple):
    """A running worker at one moment."""

    title: str
    models: tuple[str, ...]
    size_bytes: int
    is_busy: bool
    idle_s: float  # since a request last took it up or let it go


class PoolEvent(NamedTuple):
    at: float  # Unix time
    kind: EventKind
    title: str
    detail: str


def in_eviction_order(residents: Iterable[Resident]) -> list[Resident]:
    """The idle before the busy, and the least recently used first."""
    return sorted(residents, key=lambda one: (one.is_busy, -one.idle_s))


def choose_victims(candidates: Sequence[Resident], excess_bytes: int) -> list[Resident]:
    """Enough to free the excess, if that can be done."""
    victims = []
    for resident in in_eviction_order(candidates):
        if excess_bytes <= 0:
            break
        victims.append(resident)
        excess_bytes -= resident.size_bytes
    return victims


@dataclass(eq=False)
class _Lease:
    """The workers that one request has used. It will need most of them again before it ends."""

    held: dict[Member, "WarmPool"] = field(default_factory=dict)
    is_open: bool = True
    lock: threading.Lock = field(default_factory=threading.Lock)


_current_lease: ContextVar[_Lease | None] = ContextVar("lease", default=None)


@contextlib.contextmanager
def keeping_models() -> Iterator[None]:
    """No worker that is used within this is evicted before its end."""
    lease = _Lease()
    token = _current_lease.set(lease)
    try:
        yield
    finally:
        _current_lease.reset(token)
        with lease.lock:
            lease.is_open = False
        for worker, pool in lease.held.items():
            pool.release(worker, working_set=set(lease.held))


@dataclass(eq=False)
class _Waiter:
    worker: Member
    name: str
    held: set[Member]  # by its request already
    first_since: float | None = None  # when it came to the front of the queue


class WarmPool:
    def __init__(self, budget_bytes: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.budget_bytes = budget_bytes
        self.events: deque[PoolEvent] = deque(maxlen=_MOST_EVENTS)
        self._clock = clock
        self._changed = threading.Condition()
        self._used_at: dict[Member, float] = {}
        self._holds: Counter[Member] = Counter()
        self._latest: set[Member] = set()  # what the last request to end had used
        self._queue: deque[_Waiter] = deque()
        self._draining: set[Member] = set()  # for the first in the queue
        self._sweeper: threading.Thread | None = None

    def residents(self) -> list[Resident]:
        with self._changed:
            return in_eviction_order(self._residents().values())

    def note(self, kind: EventKind, title: str, detail: str) -> None:
        self.events.append(PoolEvent(time.time(), kind, title, detail))

    @contextlib.contextmanager
    def using(self, worker: Member, name: str, watch: Watch | None = None) -> Iterator[None]:
        """Wait for room, begin loading the model if need be, and keep its worker from eviction meanwhile."""
        lease = _current_lease.get()
        held = set(lease.held) if lease else set()
        self._wait_for_room(_Waiter(worker, name, held), watch)
        try:
            if lease:
                self._add_to(lease, worker)
            yield
        finally:
            self.release(worker, working_set=None if lease else {worker})

    def release(self, worker: Member, working_set: set[Member] | None) -> None:
        """`working_set` is all that a request has used, if it has now ended."""
        with self._changed:
            self._holds[worker] -= 1
            self._used_at[worker] = self._clock()
            if working_set and not working_set <= self._latest:
                self._latest = working_set
            self._changed.notify_all()

    def let_go(self, worker: Member, why: str) -> None:
        """Evict a worker that will not be wanted soon, unless it is in use."""
        with self._changed:
            resident = self._residents().get(worker)
            if resident and not resident.is_busy:
                self._evict(worker, why)

    def sweep(self) -> None:
        """Evict what has been idle too long, and what no longer fits: workers grow as KV caches fill."""
        with self._changed:
            residents = self._residents()
            for worker, resident in list(residents.items()):
                if not resident.is_busy and resident.idle_s >= worker.keep_alive_s:
                    self._evict(worker, f"Nobody had used it for {worker.keep_alive_s:,g} s.")
                    del residents[worker]

            # If one request's models exceed the budget, the next request would only load them again.
            busy = {worker for worker, resident in residents.items() if resident.is_busy}
            is_other_work = any(worker.is_loading or worker not in self._latest for worker in busy)
            spared = set() if is_other_work else self._latest
            for worker in self._victims(residents, 0, spared):
                if worker not in busy:
                    self._evict(worker, "The workers had grown past the budget.")

    # Making room

    def _wait_for_room(self, waiter: _Waiter, watch: Watch | None) -> None:
        with self._changed:
            if self._admit(waiter):
                return
            self._queue.append(waiter)
        try:
            while True:
                with self._changed:
                    self._changed.wait(_POLL_S)
                    if self._admit(waiter):
                        return
                    busy = " and the ".join(sorted(worker.title for worker in self._draining))
                check_wanted()
                if watch and busy:
                    watch(Progress(f"Waiting for memory, which is in use by the {busy}"))
        finally:
            with self._changed:
                if self._queue[0] is waiter:
                    self._draining = set()
                self._queue.remove(waiter)
                self._changed.notify_all()

    def _admit(self, waiter: _Waiter) -> bool:
        """Give it a hold on its worker, unless it must wait."""
        worker = waiter.worker
        is_first = not self._queue or self._queue[0] is waiter
        if worker in self._draining and worker not in waiter.held and not is_first:
            return False

        if needed_bytes := worker.bytes_to_load(waiter.name):
            # Loads keep to the queue's order, but a drain cannot end before the requests that it waits for.
            if not (is_first or waiter.held & self._draining):
                return False
            if not self._make_room(waiter, needed_bytes, is_first=is_first):
                return False
            worker.start(waiter.name)

        self._holds[worker] += 1
        self._used_at[worker] = self._clock()
        if self._sweeper is None:
            self._sweeper = threading.Thread(target=self._keep_sweeping, name="warm pool", daemon=True)
            self._sweeper.start()
        return True

    def _make_room(self, waiter: _Waiter, needed_bytes: int, *, is_first: bool) -> bool:
        # A request that is waiting here lets go of nothing, so to drain its workers would be a deadlock.
        pinned = {waiter.worker}.union(waiter.held, *(other.held for other in self._queue))
        residents = self._residents()
        victims = self._victims(residents, needed_bytes, pinned)

        if busy := {worker for worker in victims if residents[worker].is_busy}:
            if not is_first:
                return False
            if waiter.first_since is None:
                waiter.first_since = self._clock()
            if self._clock() - waiter.first_since < _LONGEST_DRAIN_S:
                self._draining = busy
                return False

        for worker in victims:
            if worker not in busy:
                self._evict(worker, f"It made room for the {waiter.worker.title}.")
        kept_bytes = sum(one.size_bytes for worker, one in residents.items() if worker.is_running)
        if kept_bytes + needed_bytes > self.budget_bytes:
            self.note("over budget", waiter.worker.title, "All that was loaded was in use.")
        return True

    def _victims(
        self, residents: dict[Member, Resident], more_bytes: int, spared: set[Member]
    ) -> list[Member]:
        excess_bytes = sum(one.size_bytes for one in residents.values()) + more_bytes - self.budget_bytes
        candidates = {one: worker for worker, one in residents.items() if worker not in spared}
        return [candidates[victim] for victim in choose_victims(list(candidates), excess_bytes)]

    def _evict(self, worker: Member, why: str) -> None:
        worker.evict()
        self.note("eviction", worker.title, why)

    # Keeping track

    def _residents(self) -> dict[Member, Resident]:
        now = self._clock()
        return {
            worker: Resident(
                worker.title,
                worker.models,
                worker.size_bytes(),
                is_busy=self._holds[worker] > 0 or worker.is_loading,
                idle_s=now - used_at,
            )
            for worker, used_at in self._used_at.items()
            if worker.is_running
        }

    def _add_to(self, lease: _Lease, worker: Member) -> None:
        with lease.lock:  # a guard that runs alongside its request may outlive it
            if lease.is_open and worker not in lease.held:
                with self._changed:
                    self._holds[worker] += 1
                lease.held = lease.held | {worker: self}

    def _keep_sweeping(self) -> None:
        while True:
            time.sleep(_SWEEP_EVERY_S)
            with self._changed:
                self.sweep()
                if not any(worker.is_running for worker in self._used_at):
                    self._sweeper = None
                    return

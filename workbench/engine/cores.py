"""Use every core for heavy work, while nobody else wants one.

The threads of a step wait for each other, so one that loses its core stalls them all, and the step is then
several times slower than with a thread fewer. A worker therefore borrows the last core, and gives it back
as soon as its own CPU time shows that it is not getting it.
"""

import ctypes
import math
import os
import time
from collections.abc import Callable

import torch

from workbench.core.machine import usable_cores
from workbench.engine.kernels.native import torchs_openmp
from workbench.settings import Settings

_MOST_THREADS = 8  # more only wait for memory
_WINDOW_S = 0.05  # Windows counts CPU time in ticks of 16 ms
_REST_S = 0.3
_FIRST_LOOK_S = 0.004
_MOST_LOST = 0.35  # of a core


def limit_threads(settings: Settings) -> int:
    """Leave a core free."""
    threads = settings.threads or max(1, min(_MOST_THREADS, usable_cores() - 1))
    torch.set_num_threads(threads)
    return threads


class SpareCore:
    def __init__(
        self,
        settings: Settings,
        clock: Callable[[], float] = time.perf_counter,
        cpu_clock: Callable[[], float] = time.process_time,
    ) -> None:
        self._usual = limit_threads(settings)
        self._clock = clock
        self._cpu_clock = cpu_clock
        # Not torch's own call, which also starts a pool of threads that spin, and clears oneDNN's caches.
        self._set_threads = getattr(torchs_openmp(), "omp_set_num_threads", torch.set_num_threads)
        torch.get_num_threads()  # or torch would set a new thread's count over ours, on its first use
        self._most = settings.threads or min(_MOST_THREADS, usable_cores())
        self._since: tuple[float, float] | None = None  # both clocks, while the core is borrowed
        self._rest_until = -math.inf
        self._has_moved = True

    def check(self) -> None:
        """Call it often during work, from the thread that does the work."""
        now = self._clock()
        used = self._cpu_clock()
        if self._since is None:
            if now >= self._rest_until and self._most > self._usual:
                self._since = (now, used)
                self._has_moved = not hasattr(os, "sched_setaffinity")
                self._set_threads(self._most)
            return

        began, used_before = self._since
        elapsed = now - began
        is_losing_a_core = used - used_before < (self._most - _MOST_LOST) * elapsed
        if not self._has_moved and elapsed >= _FIRST_LOOK_S:
            if is_losing_a_core:
                _move_to_another_core()
            self._since = (self._clock(), self._cpu_clock())
            self._has_moved = True
        elif elapsed >= _WINDOW_S:
            if is_losing_a_core:
                self._rest_until = now + _REST_S
                self.give_back()
            else:
                self._since = (now, used)

    def give_back(self) -> None:
        """Also when the work is done, as a pause would look like a lost core."""
        if self._since:
            self._since = None
            self._set_threads(self._usual)


def _move_to_another_core() -> None:
    """In a virtual machine, Linux often wakes a thread on its waker's core, and is slow to part them."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, allowed - {ctypes.CDLL(None).sched_getcpu()} or allowed)
    os.sched_setaffinity(0, allowed)

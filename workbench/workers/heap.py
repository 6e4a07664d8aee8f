"""Give a process's freed memory back to the system.

Loading a model, or indexing a book, makes and frees many large tensors. glibc keeps their pages for later
use, so the process would stay as large as it ever was. Other systems' allocators return them unasked.
"""

import ctypes
import platform
import threading
import time

import psutil

_LOOK_EVERY_S = 1.0
_WORTH_TRIMMING_BYTES = 10_000_000  # pages that are given back must be fetched again by the next request
_IDLE_CPU_S = 0.02


def keep_trimmed() -> None:
    if platform.libc_ver()[0] == "glibc":
        threading.Thread(target=_trim_when_idle, daemon=True).start()


def _trim_when_idle() -> None:
    process = psutil.Process()
    trimmed_bytes = 0
    while True:
        cpu_s = time.process_time()
        time.sleep(_LOOK_EVERY_S)
        is_idle = time.process_time() - cpu_s < _IDLE_CPU_S
        if is_idle and process.memory_info().rss - trimmed_bytes > _WORTH_TRIMMING_BYTES:
            ctypes.CDLL(None).malloc_trim(0)
            trimmed_bytes = process.memory_info().rss

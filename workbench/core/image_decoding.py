"""Where images are decoded, so that any number of them at once take little more memory than one.

They take turns. That alone is not enough, since malloc keeps freed memory in a pool for each thread, and the
pools add up. So a large image is decoded in a process of its own, which gives everything back when it ends.
"""

import contextvars
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from workbench.core import image_files
from workbench.core.cancellation import check_wanted
from workbench.core.errors import WorkbenchError
from workbench.core.image_files import ImageFile, TooLarge, Unreadable

_SMALL_PIXELS = 1920 * 1080

# Quick work has a thread of its own, so that a small image never queues behind large ones.
_quick_thread = ThreadPoolExecutor(1, "small images")
_slow_thread = ThreadPoolExecutor(1, "large images")

Given = TypeVar("Given")
Result = TypeVar("Result")


def cleaned(data: bytes) -> ImageFile:
    if in_turn(image_files.pixels_in, data) <= _SMALL_PIXELS:
        return in_turn(image_files.clean, data)
    return in_turn(_clean_in_another_process, data, is_slow=True)


def in_turn(decode: Callable[[Given], Result], data: Given, *, is_slow: bool = False) -> Result:
    """Work that nobody wants by the time of its turn is skipped."""

    def decode_if_wanted() -> Result:
        check_wanted()
        return decode(data)

    thread = _slow_thread if is_slow else _quick_thread
    return thread.submit(contextvars.copy_context().run, decode_if_wanted).result()


def _clean_in_another_process(data: bytes) -> ImageFile:
    ended = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=data,
        capture_output=True,
        start_new_session=True,  # so that Ctrl-C reaches only the server, which lets its requests end
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        check=False,
    )
    if ended.returncode:
        last_words = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise WorkbenchError(
            f"The image decoder stopped with status {ended.returncode}. {last_words}".strip()
        )
    result: ImageFile | Exception = pickle.loads(ended.stdout)
    if isinstance(result, Exception):
        raise result
    return result


def _clean_standard_input() -> ImageFile | Exception:
    try:
        return image_files.clean(sys.stdin.buffer.read())
    except (TooLarge, Unreadable) as refusal:
        return refusal


if __name__ == "__main__":
    pickle.dump(_clean_standard_input(), sys.stdout.buffer)

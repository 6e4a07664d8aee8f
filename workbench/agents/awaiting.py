"""Get a function's real result, when calling it only returns the promise of one.

Calling an `async` function or a generator runs none of its body. Taking that return value for the result
would report work that was never done.
"""

import asyncio
import functools
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Iterator
from concurrent.futures import Future

from workbench.core.errors import WorkbenchError

_MOST_ITEMS = 100_000
_starting = threading.Lock()


def resolved(value: object) -> object:
    """Awaits what is awaitable, and runs a generator to its end. It blocks until then."""
    if inspect.isawaitable(value):
        return resolved(_wait_for(value))
    if isinstance(value, Future):
        return resolved(value.result())
    if isinstance(value, AsyncIterator):
        return _wait_for(_collect_async(value))
    if isinstance(value, Iterator):
        items: list[object] = []
        for item in value:
            _append(items, item)
        return items
    return value


async def _collect_async(generator: AsyncIterator[object]) -> list[object]:
    items: list[object] = []
    async for item in generator:
        _append(items, item)
    return items


def _append(items: list[object], item: object) -> None:
    if len(items) == _MOST_ITEMS:
        raise WorkbenchError(f"The tool yielded more than {_MOST_ITEMS:,} items, and was stopped there.")
    items.append(item)


def _wait_for(awaitable: Awaitable[object]) -> object:
    result: Future[object] = Future()

    async def work() -> None:
        try:
            result.set_result(await awaitable)
        except BaseException as error:  # even SystemExit, which would end the loop for every other tool
            result.set_exception(error)

    with _starting:
        loop = _event_loop()
    asyncio.run_coroutine_threadsafe(work(), loop)
    return result.result()


@functools.cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """A loop on a thread of its own, since in Jupyter the caller's is running, and is waiting for us.

    It lasts, because an async client keeps its connections on the loop that first used it.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="async tools", daemon=True).start()
    return loop

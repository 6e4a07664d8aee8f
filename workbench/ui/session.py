"""What a page needs to talk to the pipeline: the shared workbench, its visitor, and a way to watch."""

import asyncio
import contextlib
import functools
import threading
import uuid
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

import streamlit as st

from workbench.privacy.visitors import tenant_of
from workbench.ui import hooks, launching
from workbench.ui.visitor import visitors

if TYPE_CHECKING:
    from workbench.bench import Workbench
    from workbench.core.trace import Trace
    from workbench.pipeline.stream import Stream

T = TypeVar("T")

# for each request in flight, since all pages share one interpreter
_REDRAW_S = 0.05
_SLOWEST_REDRAW_S = 1.0
_GRACE_S = 30
_watchers: "weakref.WeakKeyDictionary[Stream, object]" = weakref.WeakKeyDictionary()  # the latest of each
_making_bench = threading.Lock()


def shared_bench() -> "Workbench":
    """The one workbench behind every page and the API."""
    launching.wait_for_imports()
    with _making_bench:
        return _bench()


@contextlib.asynccontextmanager
async def closing_bench(app: object) -> AsyncIterator[None]:
    """When the server stops, settle what is in flight and book what is waiting."""
    yield
    if _bench.cache_info().currsize:
        await asyncio.to_thread(_bench().close)


@functools.cache
def _bench() -> "Workbench":
    from workbench.bench import Workbench  # half a second of imports, so not before the page is drawn

    return Workbench()


def remembered(key: str, make: Callable[[], T]) -> T:
    """For this browser tab, until it is reloaded. What a reader would miss belongs in `memory`."""
    if key not in st.session_state:
        st.session_state[key] = make()
    value: T = st.session_state[key]
    return value


def visitor() -> str:
    """The scope of this browser's cache and rate limit. Without cookies, it lasts as long as the tab."""
    return remembered("visitor", _visitor_in_cookie)


def _visitor_in_cookie() -> str:
    known = visitors().known_to(st.context.cookies)
    return known[0] if known else uuid.uuid4().hex


def visitors_tenant() -> str:
    """The owner of this browser's uploads and progress."""
    return tenant_of(visitor())


def open_visitors_account() -> None:
    """Call it before storing anything of theirs, so that there is a tenant to delete."""
    shared_bench().instruments.caller(visitors_tenant())


def is_student() -> bool:
    classroom = hooks.classroom()
    return classroom is not None and classroom.is_student()


def tenant() -> str:
    """Who pays for this browser's requests, and whose limits they meet."""
    return visitors_tenant() if is_student() else "demo"


@contextlib.contextmanager
def outliving_the_page(stream: "Stream") -> Iterator[None]:
    """A request goes on through a reload or a rerun, and ends if nobody comes back to watch it."""
    watcher = object()
    _watchers[stream] = watcher

    def cancel_if_unwatched() -> None:
        if _watchers.get(stream) is watcher:
            stream.cancel()

    try:
        yield
    except BaseException:
        timer = threading.Timer(_GRACE_S, cancel_if_unwatched)
        timer.daemon = True
        timer.start()
        raise


def watch(stream: "Stream") -> "Iterator[Trace]":
    """The trace each time it grows. Call it inside `with stream:` or `outliving_the_page`."""
    drawn = -1
    while not stream.wait(0 if drawn < 0 else min(_SLOWEST_REDRAW_S, _REDRAW_S * max(1, in_flight()))):
        visitor()  # Streamlit notices a rerun or a closed tab only when the script touches its state
        trace = stream.trace
        if len(trace.events) != drawn:
            drawn = len(trace.events)
            yield trace


def in_flight() -> int:
    return shared_bench().instruments.gauges.in_flight

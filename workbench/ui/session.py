"""What a page needs to talk to the pipeline: the shared workbench, its visitor, and a way to watch."""

import asyncio
import contextlib
import functools
import threading
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

import streamlit as st

from workbench.stream import Stream
from workbench.study.classroom.room import Room
from workbench.trace import Trace
from workbench.ui.door import PASS_COOKIE, classroom_passes
from workbench.ui.visitor import COOKIE, visitor_in

if TYPE_CHECKING:
    from workbench.bench import Workbench

T = TypeVar("T")

_REDRAW_S, _SLOWEST_REDRAW_S = 0.05, 1.0  # for each request in flight, since all pages share one interpreter
_making_bench = threading.Lock()


def shared_bench() -> "Workbench":
    """The one workbench behind every page and the API."""
    with _making_bench:
        return _bench()


def shared_room() -> Room:
    bench = shared_bench()
    with _making_bench:
        return _room(bench)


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


@functools.cache
def _room(bench: "Workbench") -> Room:
    return Room(bench)


def remembered(key: str, make: Callable[[], T]) -> T:
    if key not in st.session_state:
        st.session_state[key] = make()
    value: T = st.session_state[key]
    return value


def visitor() -> str:
    """The scope of this browser's cache and rate limit. Without cookies, it lasts as long as the tab."""
    return remembered("visitor", lambda: visitor_in(st.context.cookies.get(COOKIE)) or uuid.uuid4().hex)


def visitors_tenant() -> str:
    """The owner of this browser's uploads and progress."""
    return f"visitor {visitor()}"


def is_student() -> bool:
    passes = classroom_passes()
    return passes is not None and passes.role_of_pass(st.context.cookies.get(PASS_COOKIE)) != "instructor"


def tenant() -> str:
    """Who pays for this browser's requests, and whose limits they meet."""
    return visitors_tenant() if is_student() else "demo"


def watch(stream: Stream) -> Iterator[Trace]:
    """The trace each time it grows. Call it inside `with stream:`, so that a rerun stops the request."""
    drawn = -1
    while not stream.wait(0 if drawn < 0 else min(_SLOWEST_REDRAW_S, _REDRAW_S * max(1, in_flight()))):
        visitor()  # Streamlit notices a rerun or a closed tab only when the script touches its state
        if len((trace := stream.trace).events) != drawn:
            drawn = len(trace.events)
            yield trace


def in_flight() -> int:
    return shared_bench().internals.in_flight


def reset() -> None:
    """Empty this visitor's cache and clear their pages. Refill their bucket, unless they are a student."""
    for _, burst in st.session_state.pop("bursts", ()):
        burst.stop()
    for key in ("comparison", "decisions"):
        st.session_state.pop(key, None)
    if chat := st.session_state.get("chat"):
        chat.clear()
    parts, own = shared_bench().internals.parts, visitors_tenant()
    if is_student():
        parts.recorder.flush()
        parts.forget_answers(lambda owner, scope: owner == own)
        st.toast("Cache emptied and conversation cleared. Your instructor refills the limits.")
    else:
        shared_bench().reset(scope=visitor())
        st.toast("Cache emptied, rate limit refilled and conversation cleared.")
    parts.recorder.reviews.withdraw(visitor())

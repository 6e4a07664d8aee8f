"""Back-pressure on large request bodies, so that any number of them at once take bounded memory.

A body is in memory several times over until its request ends: as parsed JSON, as the image's file, and as
what goes to the model. So a large body needs a share of a fixed room before it is read, and keeps that share
to the end. While it waits nothing reads its socket, and TCP makes the client pause.

Hundreds of small images add up too. They have a room of their own, so that they never wait for large ones.
"""

import asyncio
import contextlib
import ctypes
import gc
import sys
from typing import NamedTuple
from weakref import WeakValueDictionary

from workbench.api.errors import ApiError
from workbench.core.errors import StoreUnavailable
from workbench.pipeline.services import Services

SMALL_BYTES = 2**20  # a body up to this size needs room only if it holds an image
LEAST_SHARE_BYTES = 2**17  # since a tiny file can hold a large picture
_LONGEST_WAIT_S = 30
_RETRY_AFTER_S = 5


class BodyRoom:
    """It is used on the event loop's thread alone."""

    def __init__(self, services: Services, capacity: int) -> None:
        self._services = services
        self._capacity = capacity
        self._held = 0
        self._unswept = 0  # given back, but perhaps still in memory
        self._given_back = asyncio.Event()
        # Only the first in each tenant's line joins the shared one, so tenants take turns.
        self._tenant_lines: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._shared_line = asyncio.Lock()

    @property
    def is_wanted(self) -> bool:
        return self._shared_line.locked()

    async def take(self, size: int, tenant: str, already_held: int) -> None:
        tenant_line = self._tenant_lines.setdefault(tenant, asyncio.Lock())
        try:
            async with asyncio.timeout(_LONGEST_WAIT_S), tenant_line, self._shared_line:
                # What is larger than the whole room goes in alone.
                while self._held > already_held and self._held + size > self._capacity:
                    self._given_back.clear()
                    await self._given_back.wait()
                if self._unswept and self._held + self._unswept + size > self._capacity:
                    self._unswept = 0
                    await asyncio.to_thread(self._sweep)
                self._held += size
        except TimeoutError:
            message = (
                f"The gateway is busy with other images or large requests, and had no room for this one in "
                f"{_LONGEST_WAIT_S} s. Try again, or send smaller images."
            )
            raise ApiError(503, message, "overloaded", None, "server_error", _RETRY_AFTER_S) from None

    def give_back(self, size: int) -> None:
        self._held -= size
        self._unswept += size
        self._given_back.set()

    def _sweep(self) -> None:
        """Free what ended requests still hold. It pauses the process, so it waits until room is short."""
        # The log and the monitor each queue them for up to a second.
        with contextlib.suppress(StoreUnavailable):
            self._services.recorder.flush()
        self._services.monitor.requests()
        # A request is in reference cycles, and the collector is prompted by counts of objects, not by bytes.
        gc.collect()
        # glibc keeps freed memory in a pool for each thread, and the pools add up.
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)


class Rooms(NamedTuple):
    large: BodyRoom
    small: BodyRoom

    @classmethod
    def of(cls, services: Services) -> "Rooms":
        capacity = services.settings.body_room_bytes
        return cls(BodyRoom(services, capacity), BodyRoom(services, capacity // 2))


class Share:
    """The room that one request holds."""

    def __init__(self, rooms: Rooms) -> None:
        self._rooms = rooms
        self._room = rooms.small
        self._loop = asyncio.get_running_loop()
        self.size = 0

    @property
    def is_wanted(self) -> bool:
        return self._room.is_wanted

    async def grow_to(self, size: int, tenant: str) -> None:
        size = max(size, LEAST_SHARE_BYTES)
        if size > SMALL_BYTES and self._room is self._rooms.small:
            self.release()
            self._room = self._rooms.large
        if size > self.size:
            await self._room.take(size - self.size, tenant, already_held=self.size)
            self.size = size

    def shrink_to(self, size: int) -> None:
        if size < self.size:
            self._room.give_back(self.size - size)
            self.size = size

    def release(self) -> None:
        self.shrink_to(0)

    def hand_over(self) -> "Share":
        """For a request that outlives its call."""
        heir = Share(self._rooms)
        heir._room = self._room
        heir.size = self.size
        self.size = 0
        return heir

    def release_from_a_thread(self) -> None:
        with contextlib.suppress(RuntimeError):  # the server has shut down
            self._loop.call_soon_threadsafe(self.release)

"""The one room that every page of this app shares."""

import functools
import threading
from typing import TYPE_CHECKING

from workbench.course.classroom.room import Room
from workbench.ui.session import shared_bench

if TYPE_CHECKING:
    from workbench.bench import Workbench

_making_room = threading.Lock()


def shared_room() -> Room:
    bench = shared_bench()
    with _making_room:
        return _room(bench)


@functools.cache
def _room(bench: "Workbench") -> Room:
    return Room(bench)

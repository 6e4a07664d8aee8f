"""The order of work when the app starts, so that the first page can be used as soon as possible.

    server     imports little, and listens     imports the page     draws it           builds the workbench
    browser                                    loads Streamlit               paints

The browser needs the server for each of its scripts, and an import holds the interpreter lock. So the
workbench, which takes a second of imports and then starts its workers, waits until the page is painted.
"""

import contextlib
import gc
import importlib
import sys
import threading
from collections.abc import Iterator, Sequence

from starlette.requests import Request
from starlette.responses import Response
from streamlit.components.v2 import manifest_scanner

_LONGEST_PAINT_S = 2.0  # a tab that was open before a restart does not report again
_SWITCH_INTERVAL_S = 0.0005  # Python's is 5 ms, and sending one file takes several turns

_importing = threading.Lock()
_may_go_on = threading.Event()
_may_go_on.set()  # outside a server, there is no browser to wait for


def skip_component_scan() -> None:
    """Before it listens, Streamlit reads every installed package's metadata, to find packaged components.

    That takes a quarter of a second, and no option turns it off. Our own components are registered in code.
    """
    manifest_scanner.scan_component_manifests = lambda max_workers=None: []


def begin(modules: Sequence[str]) -> None:
    """Import the first page's modules while the browser loads."""

    def run() -> None:
        try:
            with _giving_way():
                for module in modules:
                    importlib.import_module(module)
        finally:
            gc.freeze()  # modules live for ever, so no collection need look at them again
            gc.enable()  # `workbench app` switched it off
            _importing.release()

    _may_go_on.clear()
    _importing.acquire()
    threading.Thread(target=run, name="first page's imports", daemon=True).start()


@contextlib.contextmanager
def _giving_way() -> Iterator[None]:
    usual_s = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        yield
    finally:
        sys.setswitchinterval(usual_s)


def wait_for_imports() -> None:
    """Two threads that import one package from different ends can each see it half made."""
    with _importing:
        pass


def wait_for_first_paint() -> None:
    """Only the first page of the app's life waits."""
    _may_go_on.wait(_LONGEST_PAINT_S)
    _may_go_on.set()


async def note_paint(request: Request) -> Response:
    """frame.js calls this once the message box is on the screen."""
    _may_go_on.set()
    return Response(status_code=204)

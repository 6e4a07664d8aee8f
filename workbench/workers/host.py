"""The main program of a worker process.

Models live apart from the web process because every small torch call waits for the interpreter
lock: one busy Python thread beside the model slows decoding a hundredfold.
"""

import contextlib
import gc
import os
import pkgutil
import signal
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue

from workbench.core.errors import NotDownloaded, WorkbenchError
from workbench.workers.heap import keep_trimmed
from workbench.workers.hub import fetch_model
from workbench.workers.protocol import Channel, Failure, Inbox, Load, Progress, Ready
from workbench.workers.starting import start_service

# transformers imports lazily and sets process-wide defaults while it builds a model.
_building = threading.Lock()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is meant for the parent, which may carry on
    channel = _take_over_standard_streams()
    keep_trimmed()
    inboxes: dict[str, Inbox] = {}
    try:
        for name, call_id, message in channel:
            if call_id is None:
                inboxes[name] = SimpleQueue()
                threading.Thread(target=_host, args=(channel, name, message, inboxes[name])).start()
            else:
                inboxes[name].put((call_id, message))
    except Exception:
        traceback.print_exc()
    # The pipe closes however the parent ends, so no worker outlives it.
    os._exit(0)


def _take_over_standard_streams() -> Channel:
    """Keep the pipes for frames alone: a library's stray print goes to stderr."""
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return channel


@contextlib.contextmanager
def _no_collections() -> Iterator[None]:
    """Importing torch and transformers makes a great many objects, which the collector would keep walking."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _host(channel: Channel, name: str, load: Load, inbox: Inbox) -> None:
    def report(status: Progress | Ready | Failure) -> None:
        channel.send((name, None, status))

    def check(folder: Path) -> None:
        with _building, _no_collections():
            pkgutil.resolve_name(load.service).check(folder)

    try:
        folder = fetch_model(load.source, report, check) if load.source else load.settings.home
        report(Progress(f"Loading {load.source or name}"))
        with _building, _no_collections():
            service, why_not_gpu = start_service(load, folder)
    except NotDownloaded as error:
        report(Failure(str(error), NotDownloaded))
        return
    except WorkbenchError as error:
        report(Failure(str(error)))
        return
    except Exception as error:
        report(Failure(f"Could not load {load.source or name}: {type(error).__name__}: {error}"))
        return

    try:
        report(Ready(folder, service.facts, why_not_gpu=why_not_gpu))
        service.serve(inbox, lambda call_id, message: channel.send((name, call_id, message)))
    except BrokenPipeError:
        pass  # the parent is gone
    except Exception:
        traceback.print_exc()
    # A service in an unknown state is worse than none: the parent fails its calls and starts afresh.
    os._exit(1)


if __name__ == "__main__":
    main()

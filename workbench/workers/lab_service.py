"""The lab, as a service inside its worker. A Cancel ends an experiment, whichever side sends it."""

import functools
import pkgutil
import traceback
from pathlib import Path

from workbench.core.errors import WorkbenchError
from workbench.engine.config import read_config
from workbench.engine.cores import limit_threads
from workbench.engine.harness import Harness
from workbench.engine.messages import Cancel
from workbench.settings import Settings
from workbench.workers.hub import fetch_model
from workbench.workers.protocol import Failure, Inbox, Progress, Send


class LabService:
    facts = None

    def __init__(self, _folder: Path, settings: Settings) -> None:
        limit_threads(settings)
        self._harness = Harness(settings)

    def serve(self, inbox: Inbox, send: Send) -> None:
        while True:
            call_id, message = inbox.get()
            if isinstance(message, Cancel):
                continue
            (experiment, arguments) = message
            reply = functools.partial(send, call_id)
            self._harness.fetch = functools.partial(fetch_model, report=reply, check=read_config)
            try:
                for update in pkgutil.resolve_name(experiment)(self._harness, *arguments):
                    reply(Progress(update) if isinstance(update, str) else update)
                    if not inbox.empty():  # only one call is open at a time, so this is its Cancel
                        break
                reply(Cancel())
            except WorkbenchError as error:
                reply(Failure(str(error), type(error)))
            except Exception as error:
                traceback.print_exc()
                reply(Failure(f"The experiment crashed: {type(error).__name__}: {error}", WorkbenchError))

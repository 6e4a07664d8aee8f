"""What every text encoder does as a service inside a worker."""

from collections.abc import Sequence
from typing import Any

from workbench.engine.cores import SpareCore
from workbench.engine.devices import choose_device
from workbench.settings import Settings
from workbench.workers.protocol import Failure, Inbox, Send


class Encoder:
    """Answers each call, a list of inputs, with one result per input."""

    facts: object = None
    trial_input: object = "A short trial."
    long_call_characters = 2_000  # a shorter call gains less from a second core than a decoding model loses

    def __init__(self, settings: Settings) -> None:
        self._spare_core = SpareCore(settings)
        self._device = choose_device(settings)

    def try_out(self) -> None:
        self._answer([self.trial_input])

    def serve(self, inbox: Inbox, send: Send) -> None:
        while True:
            call_id, inputs = inbox.get()
            is_long = sum(len(str(one)) for one in inputs) > self.long_call_characters
            if is_long:
                self._spare_core.check()
            try:
                reply: Any = self._answer(inputs)
            except Exception as error:
                reply = Failure(f"The encoder could not read its input: {error}")
            if is_long:
                self._spare_core.check()  # so that it rests, if it did not get the core
                self._spare_core.give_back()
            send(call_id, reply)

    def _answer(self, inputs: Sequence[Any]) -> Any:
        raise NotImplementedError

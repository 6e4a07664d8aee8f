"""One visitor's experiments. An experiment takes the whole machine, so only one of theirs runs at a time."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.core.knobset import KnobSet
from workbench.experiments.running import Experiment

UNWATCHED_S = 20.0  # a busy machine can keep a browser from redrawing for many seconds
ASKED_FOR_S = 900.0

Begin = Callable[[], Experiment[Any]]


class Inputs(NamedTuple):
    knobs: KnobSet
    given: Hashable = None  # what the reader brought, such as a file. None is the lab's own input.


class Run(NamedTuple):
    """An experiment with what made it, so that its result is never shown as that of other inputs."""

    work: Experiment[Any]
    inputs: Inputs


@dataclass
class Slot:
    """An experiment's latest run, and the last one that ended well."""

    attempt: Run | None = None
    asked_for: bool = False  # by the reader. Otherwise it began because its tab was opened.
    _good: Run | None = None

    @property
    def good(self) -> Run | None:
        if self.attempt and self.attempt.work.succeeded:
            self._good = self.attempt
        return self._good

    @property
    def busy(self) -> bool:
        return self.attempt is not None and not self.attempt.work.ended

    @property
    def given(self) -> Hashable:
        return self.attempt.inputs.given if self.attempt else None

    @property
    def keeps_a_part(self) -> bool:
        """Whether a stopped run's result so far is the best that there is for what the reader brought."""
        if self.attempt is None or not self.attempt.work.stopped_early or self.attempt.work.latest is None:
            return False
        return self.good is None or (self.given is not None and self.good.inputs.given != self.given)

    @property
    def gave_way(self) -> bool:
        """Whether something other than the reader stopped it, before there was any result."""
        if self.attempt is None or self.asked_for or self.good:
            return False
        return self.attempt.work.stopped_early

    def stop(self) -> None:
        """For the reader, so it does not begin again by itself."""
        self.asked_for = True
        if self.attempt:
            self.attempt.work.stop()


class Runs:
    def __init__(self) -> None:
        self._slots: dict[str, Slot] = {}

    def slot(self, name: str) -> Slot:
        return self._slots.setdefault(name, Slot())

    def open(self, name: str, begin: Begin, inputs: Inputs) -> None:
        """Its tab is open. Run it if it has no result, unless that would stop a run that was asked for."""
        slot = self.slot(name)
        if inputs.given != slot.given:
            self.start(name, begin, inputs, asked_for=inputs.given is not None)
            return
        needs_a_run = slot.attempt is None or slot.gave_way
        would_interrupt = any(other.busy and other.asked_for for other in self._slots.values())
        if needs_a_run and not would_interrupt:
            self.start(name, begin, inputs, asked_for=False)

    def start(self, name: str, begin: Begin, inputs: Inputs, asked_for: bool = True) -> None:
        """A run that was asked for goes on when the reader looks away. Any other soon stops."""
        slot = self.slot(name)
        # A second click finds the same run under way, and leaves it be.
        if not (slot.attempt and slot.busy and slot.attempt.inputs == inputs):
            self.stop_all()
            slot = Slot(Run(begin(), inputs), _good=slot.good)
            self._slots[name] = slot
        assert slot.attempt
        slot.asked_for = asked_for
        slot.attempt.work.unwatched_s = ASKED_FOR_S if asked_for else UNWATCHED_S

    def stop_all(self) -> None:
        for slot in list(self._slots.values()):
            if slot.attempt:
                slot.attempt.work.stop()

"""Readings of the running platform. None of them changes anything."""

from workbench.gateway.calls import Call
from workbench.gateway.prices import PriceBook
from workbench.ops.monitor import Monitor
from workbench.pipeline.runner import Runner


class Gauges:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._services = runner.services

    @property
    def in_flight(self) -> int:
        """The requests that have begun and are not yet settled."""
        return self._runner.in_flight

    @property
    def live(self) -> int:
        """Those of them that someone is waiting for, as against the lines of a batch."""
        return self._runner.live

    @property
    def admitted(self) -> int:
        """Those of them that are with a model."""
        return self._services.backends.admitted

    @property
    def monitor(self) -> Monitor:
        """Recent requests without their text, the signals made from them, and the alerts."""
        return self._services.monitor

    @property
    def key_problem(self) -> str | None:
        """Why sealed data cannot be opened with this home's key, if it cannot."""
        return self._services.key_problem

    def api_calls(self, count: int) -> list[Call]:
        """The latest calls to the HTTP API, newest first."""
        return self._services.calls.latest(count)

    def readiness(self) -> dict[str, bool]:
        """For each thing that a request needs, whether it can be reached."""
        return self._services.readiness()

    def prices(self) -> PriceBook:
        return self._services.accounts.price_book()

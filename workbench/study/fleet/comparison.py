"""Designs that meet the same traffic, simulated in the background."""

import threading
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from workbench.errors import InvalidInput
from workbench.sim.calibrated import Calibrated
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.results import Run
from workbench.sim.cluster.simulation import simulate
from workbench.sim.cluster.workloads import MAX_REQUESTS, Arrival, make_traffic
from workbench.sim.hardware import Hardware
from workbench.study.background import Experiment
from workbench.trace import CACHE_HITS

if TYPE_CHECKING:
    from workbench.ops.observation import Observation

_LIVE_STAGES = {"moderation": "screen_input", "cache": "cache", "retrieval": "retrieve"}
# A simulation holds the interpreter, so a roomful at once would starve the pages.
_SIMULATOR = threading.Lock()


class Simulations(Experiment[list[Run]]):
    def __init__(
        self,
        designs: Sequence[ClusterKnobs],
        hardware: Hardware,
        trace: Sequence[Arrival] | None = None,
        this_machine: Calibrated | None = None,
        most_requests: int = MAX_REQUESTS,
    ) -> None:
        self.designs, self._hardware, self._trace, self._here = designs, hardware, trace, this_machine
        self._most_requests, self._runs = most_requests, list[Run]()
        super().__init__()

    def _work(self) -> None:
        traffic = self._trace or make_traffic(self.designs[0], self._most_requests)
        if len(traffic) > self._most_requests:
            raise InvalidInput(
                f"That is {len(traffic):,} requests, and the limit is {self._most_requests:,}."
            )
        while not _SIMULATOR.acquire(timeout=0.1):
            self.doing = "Waiting for someone else's simulation"
            self._end_if_unwanted()
        try:
            for knobs in self.designs:
                machine = self._here if knobs.step_times == "this machine" else None
                self._runs.append(simulate(knobs, traffic, self._hardware, machine, self._report))
        finally:
            _SIMULATOR.release()
        self.latest = self._runs

    def _report(self, share: float) -> None:
        self.doing = f"{(len(self._runs) + share) / len(self.designs):.0%} simulated"
        self._end_if_unwanted()


def stages_as_measured(live: "Sequence[Observation]") -> dict[str, Any]:
    """Knobs for each stage that live requests have passed. Time spent loading models is left out."""
    knobs: dict[str, Any] = {}
    for name, live_name in _LIVE_STAGES.items():
        if passed := [one for one in live if live_name in one.stage_s]:
            knobs["stages"] = (*knobs.get("stages", ()), name)
            knobs[f"{name}_ms"] = round(
                min(60_000, 1000 * fmean(one.stage_s[live_name] for one in passed)), 1
            )
            if name == "moderation":
                knobs["block_rate"] = round(fmean(one.call.outcome == "blocked" for one in passed), 2)
            if name == "cache":
                knobs["hit_rate"] = round(fmean(one.call.outcome in CACHE_HITS for one in passed), 2)
    return knobs

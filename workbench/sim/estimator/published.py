"""The roofline beside throughput that others have measured."""

import csv
import functools
from dataclasses import dataclass, replace

from workbench.core.resources import DATA
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.hardware import Hardware
from workbench.sim.machine import batch_s
from workbench.sim.roofline import Losses

_DENSE = "published-throughput.csv"
_FRONTIER = "published-frontier-throughput.csv"


@dataclass(frozen=True)
class Published:
    source: str
    knobs: EstimatorKnobs
    measured: float
    estimated: float
    kind: str

    @property
    def error(self) -> float:
        return self.estimated / self.measured - 1

    @property
    def within_target(self) -> bool:
        return abs(self.error) <= (0.4 if self.kind == "several GPUs" else 0.25)


def beside_published(hardware: Hardware, losses: Losses | None = None) -> list[Published]:
    results = []
    for source, knobs, measured, kind in _rows():
        replica = replace(knobs.deployment(hardware), losses=losses or Losses())
        batch = knobs.batch or replica.largest_batch(knobs.input + knobs.output)
        estimated = batch * knobs.output / batch_s(replica, batch, knobs.input, knobs.output)
        results.append(Published(source, knobs, measured, estimated, kind))
    return results


@functools.cache
def _rows() -> list[tuple[str, EstimatorKnobs, float, str]]:
    rows = []
    for name in (_DENSE, _FRONTIER):
        for row in csv.DictReader((DATA / name).read_text("utf-8").splitlines()):
            source = row.pop("source")
            measured = float(row.pop("output_tokens_per_s"))
            knobs = EstimatorKnobs().replace(**row)
            if name == _FRONTIER:
                kind = "experts or fp4"
            elif knobs.gpus > 1:
                kind = "several GPUs"
            else:
                kind = "one GPU"
            rows.append((source, knobs, measured, kind))
    return rows

"""Start one of the Decoding lab's experiments. Call `.result()` on it to wait for the end."""

from typing import TYPE_CHECKING

from workbench.experiments.in_worker import in_lab_worker
from workbench.labs.background import Experiment, for_tab
from workbench.labs.decoding.knobs import DecodingKnobs, ThroughputKnobs
from workbench.labs.decoding.results import (
    CacheRun,
    Phases,
    PrecisionRun,
    PrefixRun,
    Roofline,
    SamplingRun,
    SpeculationRun,
    Throughput,
)

if TYPE_CHECKING:
    from workbench.bench import Workbench


@for_tab("Sampling")
def sampling(bench: "Workbench", knobs: DecodingKnobs | None = None) -> Experiment[SamplingRun]:
    return in_lab_worker(bench, "labs.decoding.basics:sampling", knobs or DecodingKnobs())


@for_tab("Prefill and decode")
def phases(bench: "Workbench", knobs: DecodingKnobs | None = None) -> Experiment[Phases]:
    return in_lab_worker(bench, "labs.decoding.basics:phases", knobs or DecodingKnobs())


@for_tab("KV cache")
def kv_cache(bench: "Workbench", knobs: DecodingKnobs | None = None) -> Experiment[CacheRun]:
    return in_lab_worker(bench, "labs.decoding.basics:kv_cache", knobs or DecodingKnobs())


@for_tab("Roofline")
def roofline(bench: "Workbench", knobs: DecodingKnobs | None = None) -> Experiment[Roofline]:
    return in_lab_worker(bench, "labs.decoding.speed:roofline", knobs or DecodingKnobs())


@for_tab("Prefix reuse")
def prefix_reuse(bench: "Workbench", knobs: DecodingKnobs | None = None) -> Experiment[list[PrefixRun]]:
    return in_lab_worker(bench, "labs.decoding.shortcuts:prefix_reuse", knobs or DecodingKnobs())


@for_tab("Speculation")
def speculation(bench: "Workbench", knobs: DecodingKnobs | None = None) -> Experiment[list[SpeculationRun]]:
    return in_lab_worker(bench, "labs.decoding.shortcuts:speculation", knobs or DecodingKnobs())


@for_tab("Precision")
def precision(bench: "Workbench", knobs: DecodingKnobs | None = None) -> Experiment[list[PrecisionRun]]:
    return in_lab_worker(bench, "labs.decoding.shortcuts:precision", knobs or DecodingKnobs())


def throughput(bench: "Workbench", knobs: ThroughputKnobs | None = None) -> Experiment[Throughput]:
    return in_lab_worker(bench, "labs.decoding.speed:throughput", knobs or ThroughputKnobs())

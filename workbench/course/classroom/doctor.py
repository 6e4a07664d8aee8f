"""Check a machine ahead of class, and leave it able to run without a network."""

import functools
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from workbench.bench import Workbench
from workbench.core.errors import WorkbenchError
from workbench.core.formatting import duration, quantity
from workbench.core.knobs import Knobs
from workbench.core.machine import usable_cores
from workbench.course.classroom.gpu import examine_gpu
from workbench.course.interview.catalogue import read_catalogue
from workbench.course.learn.catalogue import read_course
from workbench.experiments.links import check_manifest
from workbench.experiments.manifest import manifests
from workbench.experiments.recordings import read_recording, recordings
from workbench.experiments.warm_up import models_by_name
from workbench.gateway.prices import api_price, current_price_book
from workbench.gateway.tiers import current_tiers
from workbench.images.screening import image_policy
from workbench.labs.playground.examples import OPENING_QUESTION
from workbench.ops.rules import current_rules
from workbench.sim.cluster.scenarios import current_scenarios
from workbench.sim.hardware import current_hardware
from workbench.workers.models import HostedModel

_MEMORY_BYTES = 4e9
_DISK_BYTES = 5e9
_CLASS_SIZE = 30


class Finding(NamedTuple):
    state: Literal["ok", "warning", "failed"]
    subject: str
    detail: str


def examine(bench: Workbench, *, names: bool = False) -> Iterator[Finding]:
    """`names` also fetches the named-entity model, which only one knob needs."""
    home = bench.settings.home
    memory = psutil.virtual_memory().available
    disk = shutil.disk_usage(home).free
    cores = usable_cores()
    yield Finding("ok" if cores > 1 else "warning", "Cores", f"{cores}; two or more are needed for a class")
    for subject, free, wanted in (("Memory", memory, _MEMORY_BYTES), ("Disk", disk, _DISK_BYTES)):
        detail = f"{quantity(free, 'B')} free; {quantity(wanted, 'B')} is wanted"
        yield Finding("ok" if free >= wanted else "warning", subject, detail)
    for subject, reached in bench.instruments.gauges.readiness().items():
        if not reached:
            yield Finding("failed", subject.capitalize(), "is not ready")
    if problem := bench.instruments.gauges.key_problem:
        yield Finding("warning", "Log key", problem)
    yield _tried("Data files", lambda: _read_files(home))

    loads = []
    for name, model in models_by_name(bench).items():
        if names or name != "entities":
            loads.append(_tried(name.capitalize(), functools.partial(_load, model)))
            yield loads[-1]
    if small := models_by_name(bench).get("small"):
        state, detail = examine_gpu(bench.settings, small)
        yield Finding(state, "GPU", detail)
    if all(load.state == "ok" for load in loads):
        yield _tried("A request", lambda: _time_requests(bench))


def _tried(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", subject, check())
    except WorkbenchError as error:
        return Finding("failed", subject, str(error))


def _load(model: HostedModel) -> str:
    return str(model.ready().facts or "loaded")


def _read_files(home: Path) -> str:
    for read in (current_price_book, current_tiers, current_hardware, current_scenarios, current_rules):
        read(home)
    image_policy(home)
    api_price(home, "same size", 1e9)
    for lab in manifests().values():
        check_manifest(lab)
    for name in recordings():
        read_recording(home, name)
    catalogue = read_catalogue(home)
    if catalogue.problems:
        raise WorkbenchError(" ".join(catalogue.problems))
    if faults := read_course(home).faults:
        raise WorkbenchError(" ".join(f"{path} needs fixing. {fault}" for path, fault in faults.items()))
    pages = len(manifests())
    walkthroughs = len(catalogue.sources)
    return f"{pages} pages, {walkthroughs} walkthroughs and {len(recordings())} recorded runs"


def _time_requests(bench: Workbench) -> str:
    """The first also indexes the handbook."""
    questions = (
        "What is a token bucket?",
        "What is prefill?",
        "What is a reranker?",
        "What is a cold start?",
    )
    knobs = Knobs(model="small", max_tokens=48, cache=False, monitor_abuse=False)
    first = bench.ask(OPENING_QUESTION, knobs)
    began = time.perf_counter()
    for reply in (first, *bench.ask_many(questions, knobs)):
        if reply.outcome != "generated":
            raise WorkbenchError(reply.reason)
    each_s = (time.perf_counter() - began) / len(questions)
    return (
        f"{duration(each_s)} each in a batch, with retrieval. "
        f"{_CLASS_SIZE} at once would take roughly {each_s * _CLASS_SIZE:.0f} s"
    )

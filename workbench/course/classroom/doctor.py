"""Check a machine ahead of class, and leave it able to run without a network."""

import functools
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from workbench.bench import Workbench
from workbench.core.errors import WorkbenchError
from workbench.core.formatting import duration, quantity
from workbench.core.knobs import Knobs
from workbench.core.machine import usable_cores, usable_memory_bytes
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
from workbench.voice.audio import has_voice
from workbench.workers.hub import is_on_disk
from workbench.workers.models import MARKER, HostedModel
from workbench.workers.pool import WarmPool
from workbench.workers.remote import RemoteModel

_LEAST_BUDGET_BYTES = 2e9  # the encoders and both chat models
_APP_BYTES = 0.5e9
_DISK_BYTES = 5e9
_CLASS_SIZE = 30


class Finding(NamedTuple):
    state: Literal["ok", "warning", "failed", "skipped"]
    subject: str
    detail: str


class _Feature(NamedTuple):
    """A part of the workbench that needs models of its own."""

    what: str
    download: str  # with the usual models
    models: Sequence[HostedModel | RemoteModel]
    source: str


def examine(bench: Workbench, wanted: Collection[str] = ()) -> Iterator[Finding]:
    """The models of the optional features are fetched and tried only if they are `wanted`."""
    home = bench.settings.home
    models = bench.instruments.models
    features = _features(bench)

    yield from _examine_machine(home, models.pool.budget_bytes)
    for subject, reached in bench.instruments.gauges.readiness().items():
        if not reached:
            yield Finding("failed", subject.capitalize(), "is not ready")
    if problem := bench.instruments.gauges.key_problem:
        yield Finding("warning", "Log key", problem)
    yield _tried("Data files", lambda: _read_files(home))

    # The models that most pages need.
    optional = [model for feature in features.values() for model in feature.models]
    loads = []
    for name, model in models_by_name(bench).items():
        if model not in optional:
            loads.append(_tried(name.capitalize(), functools.partial(_load, model)))
            yield loads[-1]
    if small := models_by_name(bench).get("small"):
        state, detail = examine_gpu(bench.settings, small)
        yield Finding(state, "GPU", detail)
    if all(load.state == "ok" for load in loads):
        yield _tried("A request", lambda: _time_requests(bench))

    for name, feature in features.items():
        yield from _examine_feature(name, feature, models.pool, is_wanted=name in wanted)


def _features(bench: Workbench) -> dict[str, _Feature]:
    models = bench.instruments.models
    settings = bench.settings
    markers = [models.marker] if bench.instruments.marker.is_local else []
    vision = models.chat["vision"]
    seers = [vision, models.vision_encoder] if isinstance(vision, HostedModel) else []
    return {
        "marking": _Feature("Marking answers", "0.9 GB", markers, MARKER),
        "tools": _Feature("Tools and agents", "2.7 GB", [models.chat["moe"]], settings.moe_model),
        "images": _Feature("Reading images", "0.5 GB", seers, settings.vision_model),
        "names": _Feature("Redacting names", "0.4 GB", [models.entities], settings.entity_model),
        "speech": _Feature("Voice", "0.2 GB", [models.listener, models.speaker], settings.whisper_model),
    }


def _examine_machine(home: Path, budget_bytes: int) -> Iterator[Finding]:
    cores = usable_cores()
    yield Finding("ok" if cores > 1 else "warning", "Cores", f"{cores}; two or more are needed for a class")

    free_bytes = min(psutil.virtual_memory().available, usable_memory_bytes())
    detail = (
        f"{quantity(free_bytes, 'B')} free; the models may take {quantity(budget_bytes, 'B')}, "
        f"and the app takes about {quantity(_APP_BYTES, 'B')} more"
    )
    if budget_bytes < _LEAST_BUDGET_BYTES:
        advice = "With WORKBENCH_MEMORY_MB under 2000, the chat models evict each other"
        yield Finding("warning", "Memory", f"{detail}. {advice}")
    elif budget_bytes + _APP_BYTES > free_bytes:
        yield Finding("warning", "Memory", f"{detail}. Close other programs, or lower WORKBENCH_MEMORY_MB")
    else:
        yield Finding("ok", "Memory", detail)

    free_bytes = shutil.disk_usage(home).free
    detail = f"{quantity(free_bytes, 'B')} free; {quantity(_DISK_BYTES, 'B')} is wanted"
    yield Finding("ok" if free_bytes >= _DISK_BYTES else "warning", "Disk", detail)


def _examine_feature(name: str, feature: _Feature, pool: WarmPool, *, is_wanted: bool) -> Iterator[Finding]:
    local = [model for model in feature.models if isinstance(model, HostedModel)]
    if not local:  # another server does this
        return
    if name == "speech" and not has_voice():
        yield Finding("skipped", feature.what, "is not installed: add --voice to run.py")
    elif is_wanted:
        for model in local:
            yield _tried(model.name.capitalize(), functools.partial(_load, model))
            pool.let_go(model.worker, "It had been checked.")
    elif is_on_disk(feature.source):
        yield Finding("skipped", feature.what, f"is downloaded; `--{name}` tries it")
    else:
        detail = f"will need a network on first use; `--{name}` downloads {feature.download} now"
        yield Finding("skipped", feature.what, detail)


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

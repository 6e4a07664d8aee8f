"""Races between the designs of the largest fleets."""

import functools
from collections.abc import Callable
from typing import TypeVar

import streamlit as st

from workbench.core.formatting import dollars
from workbench.core.takeaway import Takeaway
from workbench.experiments.running import Experiment
from workbench.labs.estimator.own_presets import presets
from workbench.labs.estimator.presets_view import page_presets
from workbench.labs.frontier import charts, takeaways
from workbench.labs.frontier.experiments import SplitPools, race_speculation, race_tiers, race_workloads
from workbench.labs.frontier.knobs import FrontierKnobs, moot_in
from workbench.labs.frontier.results import Speculated, Trial
from workbench.settings import Settings
from workbench.sim.cluster.traces import MAX_TRACE_BYTES, read_trace
from workbench.sim.cluster.workloads import Arrival
from workbench.sim.hardware import current_hardware
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.live import experiment_view
from workbench.ui.memory import memory
from workbench.ui.pieces import chart, literal
from workbench.ui.screen import screen
from workbench.ui.session import is_student
from workbench.ui.uploads import File, kept_file

Result = TypeVar("Result")

_TRACE = "tiers trace"


def _race(
    name: str,
    start: Callable[..., Experiment[Result]],
    knobs: FrontierKnobs,
    draw: Callable[[Result], None],
    conclude: Callable[[Result], Takeaway],
    trace: File[list[Arrival]] | None = None,
) -> None:
    """A race on the reader's own model, GPU or trace is theirs alone. Any other is shared."""
    shipped = current_hardware(Settings().home)
    hardware = shipped if is_student() else presets()  # a student is shown the recording
    model = hardware.models.get(knobs.model)
    gpu = hardware.gpu(knobs.gpu)
    is_own = model != shipped.models.get(knobs.model) or gpu != shipped.gpu(knobs.gpu)
    if is_own:
        start = functools.partial(start, hardware=hardware)
    if trace:
        start = functools.partial(start, trace=trace.content)
    given = (model, gpu, trace) if is_own else trace
    experiment_view(name, start, knobs, draw, conclude, given=given)
    if not (screen().is_embedded or is_student()):
        gpus = knobs.replicas * knobs.gpus
        fleet = (
            f"With these knobs, every design has {gpus} × {knobs.gpu}. At an assumed "
            f"{dollars(gpu.dollars_per_hour)} each, that is {dollars(gpus * gpu.dollars_per_hour)} per hour."
        )
        st.caption(literal(fleet))


def draw_pools(trials: list[Trial]) -> None:
    chart(charts.pools(trials, trials[0].slo_ttft_s, trials[0].slo_tpot_s), "pools")
    st.caption(
        "Simulated, with the same GPUs and requests for every bar. “256 per step” is chunked prefill with at "
        "most 256 tokens in a step. “6 : 2” is six prefill replicas and two decode replicas. Dashed lines "
        "are the targets, and bars are cut off at three times the target. TPOT is each answer's mean gap "
        "between tokens, which hides a stall. Inter-token latency (ITL) counts every gap, and so shows it. "
        "A decode pool that is too small stalls too, since it pre-empts answers when its KV cache fills."
    )


def pools_view(knobs: FrontierKnobs) -> None:
    _race("split-pools", SplitPools, knobs, draw_pools, takeaways.about_pools)


def draw_workloads(trials: list[Trial]) -> None:
    chart(charts.gpu_time(trials), "gpu time")
    if screen().is_embedded:
        return
    st.html(charts.workloads(trials))
    st.caption(
        "Simulated. Each workload keeps the fleet equally busy. An agent's request waits for the one before "
        "it and for a tool, and goes to the replica that has its prefix. Raise the TPOT SLO, which is the "
        "target for the time per output token, to see the winners change."
    )


def workloads_view(knobs: FrontierKnobs) -> None:
    _race("workloads", race_workloads, knobs, draw_workloads, takeaways.about_workloads)


def draw_tiers(trials: list[Trial]) -> None:
    chart(charts.tiers(trials), "tiers")
    st.caption(
        f"Simulated, on {trials[0].workload}. HBM is the GPUs' own memory. Each replica also has its "
        "machine's DRAM, read at an assumed 25 GB/s per GPU, and then an SSD. “Least loaded” routing takes "
        "no notice of what is cached."
    )


def tiers_view(knobs: FrontierKnobs) -> None:
    results = st.container()
    trace = None
    if not (is_student() or screen().is_embedded):
        label = (
            "Or use a trace with hash_ids, such as conversation_trace.jsonl from "
            "github.com/kvcache-ai/Mooncake"
        )
        trace = kept_file(label, _TRACE, lambda _, data: read_trace(data), MAX_TRACE_BYTES)
    with results:
        _race("kv-tiers", race_tiers, knobs, draw_tiers, takeaways.about_tiers, trace)


def draw_speculation(result: Speculated) -> None:
    if screen().is_embedded:
        chart(charts.speed_ups(result), "speed_ups")
        return
    left, right = st.columns(2, gap="medium")
    with left:
        chart(charts.speed_ups(result), "speed_ups")
    with right:
        chart(charts.fleets(result), "fleets")
    st.caption(
        "On the left is one estimated step: speculation helps wherever a curve is above the dashed line. "
        "On the right is a simulated fleet that serves chat. The acceptance "
        "rate is assumed: the Decoding lab measures real ones. For multi-token prediction (MTP) as "
        "DeepSeek-V3 reports it, set one draft token and an acceptance rate of 0.85."
    )


def speculation_view(knobs: FrontierKnobs) -> None:
    _race("multi-token", race_speculation, knobs, draw_speculation, takeaways.about_speculation)


def show() -> None:
    hardware = page_presets()
    rules = list(moot_in(screen().tab_title, has_trace=bool(memory().get(_TRACE))))
    knobs = knob_panel(
        FrontierKnobs(), {"model": hardware.models, "gpu": hardware.gpus}, moot=lambda _: rules
    )
    tabs = {"Split pools": pools_view, "Workloads": workloads_view, "KV tiers": tiers_view}
    show_tabs(tabs | {"Speculation": speculation_view}, knobs)

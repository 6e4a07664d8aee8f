"""From users to GPUs and dollars, with every step of the working."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import plotly.graph_objects as go
import streamlit as st

from workbench.charts.markup import callout
from workbench.core.errors import InvalidInput
from workbench.core.resources import DATA
from workbench.core.takeaway import Takeaway
from workbench.gateway.prices import api_price
from workbench.labs.estimator import charts, takeaways
from workbench.labs.estimator.editor_view import edit_presets
from workbench.labs.estimator.own_presets import is_edited, presets
from workbench.labs.estimator.presets_view import page_presets, say_what_was_changed
from workbench.settings import Settings
from workbench.sim.estimator.diffusion import estimate_images, savings
from workbench.sim.estimator.fleet import at_other_sizes, estimate_fleet
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.published import beside_published
from workbench.sim.estimator.sensitivity import sensitivity
from workbench.sim.estimator.serving import batch_sweep, estimate_serving, nearest_that_works
from workbench.sim.estimator.sheet import Sheet
from workbench.sim.estimator.training import estimate_training
from workbench.sim.estimator.vectors import estimate_index
from workbench.sim.hardware import Hardware, current_hardware
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.pieces import chart, takeaway
from workbench.ui.screen import screen

View = Callable[[EstimatorKnobs], None]


class Panel(NamedTuple):
    title: str
    figure: go.Figure
    note: str


def draw(sheet: Sheet, *panels: Panel) -> None:
    """The charts side by side, and under them the working. A lesson gets only the first chart."""
    shown = panels[:1] if screen().is_embedded else panels
    for column, panel in zip(st.columns(len(shown), gap="medium"), shown, strict=True):
        with column:
            st.markdown(f"**{panel.title}**")
            chart(panel.figure, panel.title)
            st.caption(panel.note)
    if not screen().is_embedded:
        st.markdown("##### The working")
        st.html(charts.working(sheet))


def _with_presets(view: Callable[[EstimatorKnobs, Hardware], None]) -> View:
    """Give a view its model and GPU, which on the lab's own page the reader may edit."""

    def edit_then_draw(knobs: EstimatorKnobs) -> None:
        above = st.container()
        hardware = presets()
        if not screen().is_embedded:
            edit_presets(knobs)
        with above:
            try:
                view(knobs, hardware)
            except InvalidInput as error:
                st.html(callout("This cannot work.", str(error), "alarm"))

    return edit_then_draw


@_with_presets
def fleet(knobs: EstimatorKnobs, hardware: Hardware) -> None:
    knobs = _working(knobs, hardware)
    replica = knobs.deployment(hardware)
    price = api_price(Settings().home, knobs.api_tier, replica.shape.parameters)
    sheet = estimate_fleet(knobs, replica, price)
    _conclude(takeaways.about_fleet(sheet, price), sheet, hardware)
    costs = Panel(
        "Which is cheaper, as the product grows?",
        charts.own_and_api(at_other_sizes(knobs, replica, price), knobs.users),
        "Prices are assumed. Even the smallest fleet has a whole replica and its spare to pay for.",
    )
    line = "self_hosted_dollars_per_day"
    swings = Panel(
        "Which assumption matters most?",
        charts.tornado(sensitivity(knobs, replica, price, line), sheet[line], sheet.lines[line].title),
        "Each bar halves or doubles one assumption, and the batch shrinks if it no longer fits. With neither "
        "a bar nor a note, the number of replicas does not change.",
    )
    draw(sheet, costs, swings)


@_with_presets
def one_replica(knobs: EstimatorKnobs, hardware: Hardware) -> None:
    knobs = _working(knobs, hardware)
    replica = knobs.deployment(hardware)
    sheet = estimate_serving(knobs, replica)
    _conclude(takeaways.about_serving(sheet), sheet, hardware)
    parts = Panel(
        "Where does a step's time go?",
        charts.step_parts(takeaways.parts_of_a_step(sheet)),
        "The arithmetic happens while the weights are being read and unpacked, so only the longer counts.",
    )
    batches = Panel(
        "What does a larger batch cost each user?",
        charts.batch_trade_off(batch_sweep(knobs, replica), sheet),
        "Estimated. Each point is labelled with its batch size.",
    )
    draw(sheet, parts, batches)


@_with_presets
def training(knobs: EstimatorKnobs, hardware: Hardware) -> None:
    shape = hardware.model(knobs.model)
    gpu = hardware.gpu(knobs.gpu)
    by_stage = [estimate_training(knobs.replace(zero_stage=stage), shape, gpu) for stage in range(4)]
    sheet = by_stage[knobs.zero_stage]
    if sheet.problem:
        st.html(callout("This cannot work.", sheet.problem, "alarm"))
    _conclude(takeaways.about_training(by_stage, sheet), sheet, hardware)
    figure = charts.training_memory(by_stage, gpu.memory_bytes)
    note = (
        "The optimiser is Adam, in mixed precision. Activations are the results of each layer: only some are "
        "kept, and the rest are computed again, which is called activation checkpointing."
    )
    draw(sheet, Panel("What does each ZeRO stage save?", figure, note))


def vector_index(knobs: EstimatorKnobs) -> None:
    by_kind = {kind: estimate_index(knobs.replace(index=kind)) for kind in knobs.specs()["index"].choices}
    takeaway(takeaways.about_index(by_kind), by_kind[knobs.index].lines)
    memory = Panel(
        "How much memory does each index need?",
        charts.index_memory(by_kind),
        "A flat index is the vectors alone, and a search compares every one.",
    )
    machines = Panel(
        "How many machines for each index?",
        charts.index_sizes(by_kind),
        "Search speeds are assumed. The RAG page measures real indexes, and how many neighbours they miss.",
    )
    draw(by_kind[knobs.index], memory, machines)


def images(knobs: EstimatorKnobs) -> None:
    gpu = presets().gpu(knobs.gpu)
    sheet = estimate_images(knobs, gpu)
    gpus = savings(knobs, gpu)
    takeaway(takeaways.about_images(sheet, gpus), sheet.lines)
    note = "A request is one image. Attention is left out, and matters more as the image grows."
    draw(sheet, Panel("What would each change save?", charts.image_savings(gpus), note))


def trust(knobs: EstimatorKnobs) -> None:
    rows = beside_published(current_hardware(DATA))
    takeaway(takeaways.about_published(rows), rows)
    chart(charts.against_published(rows), "published")
    st.caption(
        "Results published by TensorRT-LLM and gpt-fast. The estimator's ten constants were fitted to these "
        "same points, so expect larger errors elsewhere. The grey bands are errors of 25% and 40%. "
        "The worst misses are Llama 2 70B's long answers in 2023."
    )


def _conclude(said: Takeaway, sheet: Sheet, hardware: Hardware) -> None:
    if is_edited(hardware):
        said = replace(said, answer=None)  # a prediction asks about the model and the GPU in the sidebar
    takeaway(said, sheet.lines)


def _working(knobs: EstimatorKnobs, hardware: Hardware) -> EstimatorKnobs:
    used = nearest_that_works(knobs, hardware)
    say_what_was_changed(knobs, used)
    return used


def show() -> None:
    hardware = page_presets()
    knobs = knob_panel(
        EstimatorKnobs(api_tier="same size", precision="auto"),
        {"model": hardware.models, "gpu": hardware.gpus},
    )
    if "model" in screen().knobs_in_use:
        st.sidebar.caption("For your own model, upload its config.json or GGUF file below the working.")
    views = {
        "Fleet": fleet,
        "One replica": one_replica,
        "Training": training,
        "Vector index": vector_index,
        "Images": images,
        "How far to trust it": trust,
    }
    show_tabs(views, knobs)

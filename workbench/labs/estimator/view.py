"""From users to GPUs and dollars, with every step of the working."""

from collections.abc import Callable
from dataclasses import replace

import plotly.graph_objects as go
import streamlit as st

from workbench.charts.markup import callout
from workbench.core.errors import InvalidInput
from workbench.core.resources import DATA
from workbench.core.takeaway import Takeaway
from workbench.gateway.prices import api_price
from workbench.labs.estimator import charts, takeaways
from workbench.labs.estimator.hardware_view import edit_presets, is_edited, presets, say_what_was_changed
from workbench.settings import Settings
from workbench.sim.estimator.diffusion import estimate_images, savings
from workbench.sim.estimator.fleet import estimate_fleet, sensitivity
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.published import beside_published
from workbench.sim.estimator.serving import batch_sweep, estimate_serving, nearest_that_works
from workbench.sim.estimator.sheet import Sheet
from workbench.sim.estimator.training import estimate_training
from workbench.sim.estimator.vectors import estimate_index
from workbench.sim.hardware import Hardware, current_hardware
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.pieces import chart, takeaway

View = Callable[[EstimatorKnobs, Hardware], None]


def draw(sheet: Sheet, title: str, figure: go.Figure, note: str) -> None:
    left, right = st.columns([3, 2], gap="medium")
    left.html(charts.working(sheet))
    with right:
        st.markdown(f"**{title}**")
        chart(figure, "estimate")
        st.caption(note)


def fleet(knobs: EstimatorKnobs, hardware: Hardware) -> None:
    knobs = _working(knobs, hardware)
    replica = knobs.deployment(hardware)
    price = api_price(Settings().home, knobs.api_tier, replica.shape.parameters)
    sheet = estimate_fleet(knobs, replica, price)
    line = "self_hosted_dollars_per_day"
    _conclude(takeaways.about_fleet(sheet, price), sheet, hardware)
    figure = charts.tornado(sensitivity(knobs, replica, price, line), sheet[line], sheet.lines[line].title)
    note = "Prices are assumed. Each bar changes one assumption, as far as it can go. Replicas come whole."
    draw(sheet, "Which assumption matters most?", figure, note)


def one_replica(knobs: EstimatorKnobs, hardware: Hardware) -> None:
    knobs = _working(knobs, hardware)
    replica = knobs.deployment(hardware)
    sheet = estimate_serving(knobs, replica)
    _conclude(takeaways.about_serving(sheet), sheet, hardware)
    figure = charts.batch_trade_off(batch_sweep(knobs, replica), sheet)
    draw(sheet, "What does a larger batch cost each user?", figure, "Estimated. Each point is a batch size.")


def training(knobs: EstimatorKnobs, hardware: Hardware) -> None:
    shape = hardware.model(knobs.model)
    gpu = hardware.gpu(knobs.gpu)
    by_stage = [estimate_training(knobs.replace(zero_stage=stage), shape, gpu) for stage in range(4)]
    sheet = by_stage[knobs.zero_stage]
    if sheet.problem:
        st.html(callout("This cannot work.", sheet.problem, "alarm"))
    _conclude(takeaways.about_training(by_stage, sheet), sheet, hardware)
    note = "Adam in mixed precision, with activation checkpointing."
    draw(sheet, "What does each ZeRO stage save?", charts.training_memory(by_stage, gpu.memory_bytes), note)


def vector_index(knobs: EstimatorKnobs, hardware: Hardware) -> None:
    by_kind = {kind: estimate_index(knobs.replace(index=kind)) for kind in knobs.specs()["index"].choices}
    takeaway(takeaways.about_index(by_kind), by_kind[knobs.index].lines)
    note = "Search speeds are assumed. The RAG page measures real indexes, and their recall."
    draw(by_kind[knobs.index], "How many machines for each index?", charts.index_sizes(by_kind), note)


def images(knobs: EstimatorKnobs, hardware: Hardware) -> None:
    gpu = hardware.gpu(knobs.gpu)
    sheet = estimate_images(knobs, gpu)
    gpus = savings(knobs, gpu)
    takeaway(takeaways.about_images(sheet, gpus), sheet.lines)
    note = "A request is one image. Attention is left out, and matters more as the side grows."
    draw(sheet, "What would each change save?", charts.image_savings(gpus), note)


def trust(knobs: EstimatorKnobs, hardware: Hardware) -> None:
    rows = beside_published(current_hardware(DATA))
    takeaway(takeaways.about_published(rows), rows)
    chart(charts.against_published(rows), "published")
    st.caption(
        "Results published by TensorRT-LLM and gpt-fast. Ten constants, shared by all, were fitted to these "
        "same points. The bands are 25% and 40%. The worst misses are Llama 2 70B's long answers in 2023."
    )


def _conclude(said: Takeaway, sheet: Sheet, hardware: Hardware) -> None:
    if is_edited(hardware):
        said = replace(said, answer=None)  # a prediction asks about the model and the GPU in the sidebar
    takeaway(said, sheet.lines)


def _working(knobs: EstimatorKnobs, hardware: Hardware) -> EstimatorKnobs:
    used = nearest_that_works(knobs, hardware)
    say_what_was_changed(knobs, used)
    return used


def _with_presets(view: View) -> View:
    def edit_then_draw(knobs: EstimatorKnobs, hardware: Hardware) -> None:
        above = st.container()
        hardware = edit_presets(hardware, knobs)
        with above:
            try:
                view(knobs, hardware)
            except InvalidInput as error:
                st.html(callout("This cannot work.", str(error), "alarm"))

    return edit_then_draw


def show() -> None:
    hardware = presets()
    knobs = knob_panel(
        EstimatorKnobs(api_tier="same size", precision="auto"),
        {"model": hardware.models, "gpu": hardware.gpus},
    )
    of_a_model = {"Fleet": fleet, "One replica": one_replica, "Training": training}
    tabs = {title: _with_presets(view) for title, view in of_a_model.items()}
    show_tabs(
        tabs | {"Vector index": vector_index, "Images": images, "How far to trust it": trust}, knobs, hardware
    )

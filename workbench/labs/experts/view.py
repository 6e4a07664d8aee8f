"""The routers of a real mixture of experts."""

import functools

import streamlit as st

from workbench.core.formatting import quantity
from workbench.labs.experts import charts, experiment, takeaways
from workbench.labs.experts.experiment import (
    MOST_TOKENS,
    SAMPLES,
    SENTENCE,
    Batches,
    ExpertKnobs,
    Load,
    Picks,
)
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.live import experiment_view
from workbench.ui.pieces import chart, sampled_input


def picks_view(knobs: ExpertKnobs) -> None:
    def draw(picks: Picks) -> None:
        chart(charts.picks_grid(picks, knobs.layer), "picks")
        cut = f" Only the first {MOST_TOKENS} tokens are shown." if picks.was_cut else ""
        st.caption(
            f"A row is a token. A blue cell is an expert that it picked, darker for a larger share.{cut}"
        )

    text = sampled_input(SAMPLES, "routed text", long=True)
    is_the_labs_own = text == SENTENCE
    experiment_view(
        "expert-picks",
        experiment.picks if is_the_labs_own else functools.partial(experiment.picks, text=text),
        knobs,
        draw,
        lambda picks: takeaways.about_picks(picks, knobs.layer),
        instant=["layer"],
        given=None if is_the_labs_own else text,
    )


def load_view(knobs: ExpertKnobs) -> None:
    def draw(load: Load) -> None:
        chart(charts.load_bars(load, knobs.layer), "load")
        st.caption("Measured on 512 tokens of each kind. When the traffic changes, so do the hot experts.")

    experiment_view("expert-load", experiment.load, knobs, draw, takeaways.about_load, instant=["layer"])


def draw_batches(result: Batches) -> None:
    chart(charts.batch_curves(result), "batches")
    st.caption(
        f"Measured on {result.hardware}. The experts are {quantity(result.expert_bytes, 'B')}, and the other "
        f"weights, which every step reads, {quantity(result.other_bytes, 'B')}. With even routing, a batch "
        f"of B reads 1 − (1 − {result.per_token}/{result.experts})ᴮ of the experts. Favourites keep the real "
        "share lower."
    )


def batch_view(knobs: ExpertKnobs) -> None:
    experiment_view("expert-batches", experiment.batches, knobs, draw_batches, takeaways.about_batches)


def show() -> None:
    show_tabs({"Picks": picks_view, "Load": load_view, "Batch": batch_view}, knob_panel(ExpertKnobs()))

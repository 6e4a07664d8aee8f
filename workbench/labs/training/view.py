"""How a model is made: alignment, learning to reason, and training on more than one process."""

import streamlit as st

from workbench.labs.training import charts, experiment
from workbench.sim.checkpoints import try_intervals
from workbench.training.knobs import TrainingKnobs
from workbench.training.results import Alignment, Distributed, Reasoning
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.live import experiment_view
from workbench.ui.pieces import chart, takeaway


def draw_alignment(result: Alignment) -> None:
    if result.runs:
        chart(charts.ppo(result), "ppo")
        st.html(charts.answers(result))
    chart(charts.losses(result.phases), "losses")
    st.caption(
        f"Measured on a model of {result.parameters:,} weights, in a world of eight animals. The true score "
        "is a point for each fact or courtesy, less one for each false, broken or repeated sentence, and "
        "more for a long one. PPO, the reinforcement step, never sees it. KL is how far the model's "
        "choices have moved."
    )


def draw_reasoning(result: Reasoning) -> None:
    chart(charts.reinforcement(result), "reinforcement")
    if result.efforts:
        st.html(charts.efforts(result))
        st.caption(
            f"Measured on {result.efforts[0].problems} sums that training never saw. Effort caps the "
            "running totals before the = sign, which a user would pay for and not see. A guess is right "
            "one time in ten."
        )


def draw_splits(result: Distributed) -> None:
    st.html(charts.splits(result))
    chart(charts.state(result), "state")
    st.caption(
        "Two real processes on torch.distributed. Data parallel splits the batch, a sharded optimiser also "
        "splits Adam's state, and tensor parallel splits each MLP. Activations are not counted."
    )


def alignment_view(knobs: TrainingKnobs) -> None:
    experiment_view("alignment", experiment.align, knobs, draw_alignment, experiment.about_alignment)


def reasoning_view(knobs: TrainingKnobs) -> None:
    start = experiment.learn_to_reason
    experiment_view("reasoning", start, knobs, draw_reasoning, experiment.about_reasoning)


def distributed_view(knobs: TrainingKnobs) -> None:
    experiment_view("distributed", experiment.split_the_work, knobs, draw_splits, experiment.about_splits)


def checkpoints_view(knobs: TrainingKnobs) -> None:
    intervals = try_intervals(knobs)
    takeaway(experiment.about_intervals(intervals), intervals)
    chart(charts.intervals(intervals), "intervals")
    st.caption("Simulated, with assumed rates. Each interval meets the same 2,000 random failures.")


def show() -> None:
    tabs = {
        "Alignment": alignment_view,
        "Reasoning": reasoning_view,
        "Distributed": distributed_view,
        "Checkpoints": checkpoints_view,
    }
    show_tabs(tabs, knob_panel(TrainingKnobs()))

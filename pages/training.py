"""How a model is made: alignment, learning to reason, and training on more than one process."""

import streamlit as st

from workbench.charts import training as pictures
from workbench.sim.checkpoints import try_intervals
from workbench.study import training
from workbench.training.knobs import TrainingKnobs
from workbench.training.results import Alignment, Distributed, Reasoning
from workbench.ui.knobs import knob_panel, knobs_of_tab
from workbench.ui.live import experiment_view
from workbench.ui.pieces import begin_page, chart, show_the_code, takeaway

TABS = ["Alignment", "Reasoning", "Distributed", "Checkpoints"]


def draw_alignment(result: Alignment) -> None:
    if result.runs:
        chart(pictures.ppo(result), "ppo")
        st.html(pictures.answers(result))
    chart(pictures.losses(result.phases), "losses")
    st.caption(
        f"Measured on a model of {result.parameters:,} weights, in a world of eight animals. The true score "
        "is a point for each fact or courtesy, less one for each false, broken or repeated sentence, and "
        "more for a long one. PPO, the reinforcement step, never sees it. KL is how far the model's "
        "choices have moved."
    )


def draw_reasoning(result: Reasoning) -> None:
    chart(pictures.reinforcement(result), "reinforcement")
    if result.efforts:
        st.html(pictures.efforts(result))
        st.caption(
            f"Measured on {result.efforts[0].problems} sums that training never saw. Effort caps the "
            "running totals before the = sign, which a user would pay for and not see. A guess is right "
            "one time in ten."
        )


def draw_splits(result: Distributed) -> None:
    st.html(pictures.splits(result))
    chart(pictures.state(result), "state")
    st.caption(
        "Two real processes on torch.distributed. Data parallel splits the batch, a sharded optimiser also "
        "splits Adam's state, and tensor parallel splits each MLP. Activations are not counted."
    )


begin_page("How is a model trained, and what goes wrong?")
in_view = knobs_of_tab(TrainingKnobs, TABS)
knobs = knob_panel(TrainingKnobs(), featured=in_view)
uses = [*in_view, "step_scale", "seed"]
alignment, reasoning, distributed, checkpoints = st.tabs(
    TABS, key="lab", on_change="rerun", bind="query-params"
)

if alignment.open:
    with alignment:
        question = "a model is trained to please a learned reward. As that climbs, do its answers get better?"
        experiment_view(
            "alignment", training.align, knobs, question, draw_alignment, training.about_alignment, uses
        )
if reasoning.open:
    with reasoning:
        question = "only the final answer is rewarded. Will the model write out its working?"
        experiment_view(
            "reasoning",
            training.learn_to_reason,
            knobs,
            question,
            draw_reasoning,
            training.about_reasoning,
            uses,
        )
if distributed.open:
    with distributed:
        question = "which split saves the most memory, and which talks the most?"
        experiment_view(
            "distributed", training.split_the_work, knobs, question, draw_splits, training.about_splits, uses
        )
if checkpoints.open:
    with checkpoints:
        takeaway(training.about_intervals(intervals := try_intervals(knobs)))
        chart(pictures.intervals(intervals), "intervals")
        st.caption("Simulated, with assumed rates. Each interval meets the same 2,000 random failures.")

show_the_code(
    {
        "The model": "workbench.training.tiny",
        "Alignment": "workbench.training.alignment",
        "PPO": "workbench.training.ppo",
        "Reasoning": "workbench.training.reasoning",
        "Splits": "workbench.training.parallel",
        "Checkpoints": "workbench.training.rank:Rank",
    }
)

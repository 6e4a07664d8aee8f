"""Fine-tune the small model in the background, and score what that taught and what it broke."""

import streamlit as st

from workbench.study.tuning import TaskKnobs
from workbench.ui.knobs import knob_panel
from workbench.ui.pieces import begin_page, show_the_code
from workbench.ui.tuning_views import job_view, models_view

begin_page("What does fine-tuning teach, and what does it break?")
knobs = knob_panel(TaskKnobs(), featured=["task", "epochs", "rank", "rate_multiplier"])
train, models = st.tabs(["Train", "Tuned models"], key="lab", on_change="rerun", bind="query-params")

if train.open:
    with train:
        job_view(knobs)
if models.open:
    with models:
        models_view()

show_the_code(
    {
        "LoRA": "workbench.training.lora",
        "Serving adapters": "workbench.engine.adapters",
        "Jobs and leases": "workbench.jobs.queue",
        "Checkpoints": "workbench.tuning.trainer",
        "Versions": "workbench.tuning.versions",
    }
)

"""The Fine-tuning page's parts. A job is in the database, so it goes on when the page is closed."""

import functools

import streamlit as st

from workbench.charts import evaluation, jobs
from workbench.charts.markup import callout
from workbench.jobs.queue import ACTIVE
from workbench.study import tuning
from workbench.training.knobs import TuningKnobs
from workbench.tuning.service import TuningJob
from workbench.ui.live import keep_drawing
from workbench.ui.pieces import attempt, chart, lab_links, show_refusal, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.session import is_student, remembered, shared_bench


def job_view(knobs: tuning.TaskKnobs) -> None:
    locked, own = is_student(), knobs.task == tuning.OWN
    upload = (
        st.file_uploader("Chat JSONL: one conversation a line", ["jsonl", "json", "txt"], disabled=locked)
        if own
        else None
    )
    job = None if locked else tuning.latest_job(shared_bench(), knobs.task)
    active, stopped = (
        bool(job and job.status in ACTIVE),
        bool(job and job.status not in (*ACTIVE, "succeeded")),
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button(
            "Train",
            type="primary",
            icon=":material/play_arrow:",
            disabled=locked or active or (own and not upload),
        ):
            attempt(lambda: tuning.start_task(shared_bench(), knobs, upload.getvalue() if upload else b""))
        if st.button("Cancel", icon=":material/stop:", disabled=not active) and job:
            attempt(lambda: shared_bench().tuning().cancel(job.id))
        if st.button("Resume", icon=":material/resume:", disabled=not stopped) and job:
            attempt(lambda: shared_bench().tuning().resume(job.id))
        st.markdown(f"**Predict:** {tuning.PREDICTIONS[knobs.task]}", width="stretch")
    show_refusal()
    if not (locked or active or own) and knobs.training != (job.knobs if job else TuningKnobs()):
        st.html(callout("Press Train.", "The knobs have changed since this run."))

    if job is None and own:
        st.code(tuning.examples_of("style").read_text("utf-8").partition("\n")[0], "json", wrap_lines=True)
        st.caption("Each line looks like this one. Every line is checked before training starts.")
    elif job is None:
        why = "In a class, only the instructor trains." if locked else "Press Train to make your own."
        _draw_scores(recorded(f"tuning-{knobs.task}", why))
    elif job.model:
        _score(job, knobs.task)
    else:
        st.fragment(_draw_progress, run_every=1.0 if active else None)(job.id, active)


def models_view() -> None:
    models = [] if is_student() else shared_bench().tuning().models()
    st.caption(
        "An id ends in a hash of the weights, so it can never come to mean another model. Each is a few "
        "megabytes, and shares batches with the small model."
    )
    if not models:
        st.html(callout("None yet.", "A model appears here when its training job succeeds."))
    for model in models[:30]:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.code(model.id, None, width=400)
            _links(model.id)
            if st.popover("Delete", key=f"ask {model.id}").button(
                "Delete for good", key=f"delete {model.id}"
            ):
                attempt(functools.partial(shared_bench().tuning().delete, model.id))
    show_refusal()


def _links(model: str) -> None:
    versions = f"baseline=small&candidate={model}"
    lab_links(
        {
            "Chat": f"playground?model={model}&rag=false",
            "Evaluate": f"evaluation?{versions}",
            "Roll out": f"evaluation?lab=Rollout&{versions}",
        }
    )


def _draw_progress(id: str, was_active: bool) -> None:
    job = shared_bench().tuning().get(id)
    if was_active and job.status not in ACTIVE:
        st.rerun()
    saved = max((step.number for step in job.steps if step.saved), default=0)
    done = (
        f"Step {len(job.steps)} of {job.total_steps}."
        if job.steps
        else "Waiting for the trainer to load the model."
    )
    if job.status in ACTIVE:
        st.html(
            callout("Training.", f"{done} It goes on if you leave this page, and resumes after a restart.")
        )
    else:
        rest = f"Resume goes on from {f'the checkpoint at step {saved}' if saved else 'the start'}."
        st.html(callout(f"{job.status.capitalize()}.", f"{job.error} {rest}", "alarm" if job.error else ""))
    chart(jobs.loss(job.steps, job.total_steps).update_layout(height=360), "loss")


def _score(job: TuningJob, task: str) -> None:
    if (earlier := st.session_state.get(key := f"scoring {job.id}")) and earlier.stopped_early:
        del st.session_state[key]
    scoring = remembered(key, lambda: tuning.Scoring(shared_bench(), job, task))

    def draw() -> None:
        if scoring.latest is None:
            if scoring.running:
                st.html(callout("Trained. Now scoring it on unseen cases.", f"{scoring.doing}…"))
            chart(jobs.loss(job.steps), "loss")

    if keep_drawing(scoring, draw) and scoring.latest:
        _draw_scores(scoring.latest)
        _links(str(job.model))


def _draw_scores(scored: tuning.Scored) -> None:
    takeaway(tuning.about_scores(scored))
    left, right = st.columns([2, 3])
    with left:
        chart(jobs.loss(scored.steps), "loss")
    with right:
        chart(evaluation.intervals(scored.report.comparisons[:2]).update_layout(height=190), "intervals")
    st.html(evaluation.changed_cases(scored.report, each_suite=2))
    st.caption(
        f"The job took {scored.seconds:.0f} s. LoRA freezes the model and trains two thin matrices beside "
        "each weight. Loss is how surprised the model is by the example answers. The guards were off for "
        "scoring."
    )

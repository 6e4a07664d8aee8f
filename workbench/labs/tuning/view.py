"""The Fine-tuning page's parts. A job is in the database, so it goes on when the page is closed."""

import functools

import streamlit as st

from workbench.charts.markup import callout, tag
from workbench.core.formatting import counted
from workbench.evals.report import ALL
from workbench.experiments.runs import ASKED_FOR_S
from workbench.jobs.files import MAX_FILE_BYTES
from workbench.jobs.queue import ACTIVE
from workbench.labs.evaluation import charts as evaluation_charts
from workbench.labs.tuning import charts, experiment
from workbench.labs.tuning.experiment import TaskKnobs
from workbench.training.knobs import TuningKnobs
from workbench.tuning.examples import read_examples
from workbench.tuning.service import TuningJob
from workbench.ui.actions import action_button
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.live import keep_drawing
from workbench.ui.memory import kept, memory
from workbench.ui.pieces import chart, lab_links, progress_note, takeaway
from workbench.ui.predictions import committed
from workbench.ui.recorded import recorded
from workbench.ui.session import is_student, shared_bench
from workbench.ui.uploads import kept_file
from workbench.ui.workspace import workspace_switch, workspace_tenant


def job_view(knobs: TaskKnobs) -> None:
    if not committed(f"tuning?task={knobs.task}", experiment.PREDICTIONS[knobs.task]):
        return
    bench = shared_bench()
    tenant = workspace_tenant()
    locked = is_student()
    own = knobs.task == experiment.OWN
    label = "Chat JSONL: one conversation a line"
    file = kept_file(label, "examples", _checked, MAX_FILE_BYTES, disabled=locked) if own else None
    job = None if locked else experiment.latest_job(bench, knobs.task, tenant)
    active = bool(job and job.status in ACTIVE)
    id = job.id if job else ""
    tuning = bench.tuning(tenant=tenant)
    with st.container(horizontal=True, vertical_alignment="center"):
        train = functools.partial(experiment.start_task, bench, knobs, file.content if file else b"", tenant)
        cannot = locked or active or (own and not file)
        action_button(
            "Train", f"after {id}", train, type="primary", icon=":material/play_arrow:", disabled=cannot
        )
        action_button("Cancel", id, lambda: tuning.cancel(id), icon=":material/stop:", disabled=not active)
        stopped = bool(job and job.status not in (*ACTIVE, "succeeded"))
        action_button("Resume", id, lambda: tuning.resume(id), icon=":material/resume:", disabled=not stopped)
    if not (locked or active or own) and knobs.training != (job.knobs if job else TuningKnobs()):
        st.html(callout("Press Train.", "The knobs have changed since this run.", "caution"))
    if job and job.redacted:
        why = f"Placeholders such as [EMAIL] replaced {counted(job.redacted, 'value')} before training."
        st.html(callout("The examples held personal data.", why, "caution"))

    if job is None and own:
        st.code(
            experiment.examples_of("style").read_text("utf-8").partition("\n")[0], "json", wrap_lines=True
        )
        st.caption("Each line looks like this one. Every line is checked before training starts.")
    elif job is None:
        why = "In a class, only the instructor trains." if locked else "Press Train to make your own."
        _draw_scores(recorded(f"tuning-{knobs.task}", why))
    elif job.model:
        _score(job, knobs.task)
    else:
        st.fragment(_draw_progress, run_every=1.0 if active else None)(job.id, active)


def models_view(_: TaskKnobs) -> None:
    tuning = shared_bench().tuning(tenant=workspace_tenant())
    models = tuning.models()[:30]
    jobs = {job.id: job for job in tuning.jobs(100)}
    if not models:
        st.html(callout("None yet.", "A model appears here when its training job succeeds."))
    for model in models:
        title = experiment.model_title(model)
        job = jobs.get(model.job_id)
        made = f"{counted(len(job.steps), 'step')}, {job.knobs.describe(['epochs', 'rank'])}. " if job else ""
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            st.html(
                tag(
                    "div",
                    tag("b", title[0].upper() + title[1:]),
                    tag("div", made, model.id, class_="wb-quiet"),
                )
            )
            _links(model.id)
            with st.popover("Delete", key=f"ask {model.id}"):
                delete = functools.partial(tuning.delete, model.id)
                action_button("Delete for good", model.id, delete, f"Deleted {title}.")
    st.caption(
        "An id ends in a hash of the weights, so it can never come to mean another model. Each is a few "
        "megabytes, and shares batches with the small model."
    )


def _checked(name: str, data: bytes) -> bytes:
    read_examples(data)
    return data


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
    job = shared_bench().tuning(tenant=workspace_tenant()).get(id)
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
    chart(charts.loss(job.steps, job.total_steps).update_layout(height=360), "loss")


def _score(job: TuningJob, task: str) -> None:
    if (earlier := memory().get(key := f"scoring {job.id}")) and earlier.stopped_early:
        del memory()[key]
    scoring = kept(key, lambda: experiment.Scoring(shared_bench(), job, task, workspace_tenant()))
    scoring.unwatched_s = ASKED_FOR_S

    def draw() -> None:
        if scoring.latest is None:
            if scoring.running:
                st.html(progress_note("Trained. Now scoring it on unseen cases.", scoring.doing))
            chart(charts.loss(job.steps), "loss")

    if keep_drawing(scoring, draw) and scoring.latest:
        _draw_scores(scoring.latest)
        _links(str(job.model))
    elif scoring.failure:
        st.button("Score it again", on_click=memory().pop, args=(key, None))


def _draw_scores(scored: experiment.Scored) -> None:
    takeaway(experiment.about_scores(scored), scored)
    left, right = st.columns([2, 3])
    with left:
        chart(charts.loss(scored.steps), "loss")
    with right:
        chart(
            evaluation_charts.intervals(
                [one for one in scored.report.comparisons if one.name != ALL]
            ).update_layout(height=190),
            "intervals",
        )
    st.html(evaluation_charts.changed_cases(scored.report, each_suite=2))
    st.caption(
        f"The job took {scored.seconds:.0f} s. LoRA freezes the model and trains two thin matrices beside "
        "each weight. Loss is how surprised the model is by the example answers. The guards were off for "
        "scoring."
    )


def show() -> None:
    knobs = knob_panel(TaskKnobs())
    workspace_switch()
    show_tabs({"Train": job_view, "Tuned models": models_view}, knobs)

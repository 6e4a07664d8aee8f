"""The Evaluation page's tabs."""

import functools

import streamlit as st

from workbench.charts import evaluation
from workbench.charts.markup import callout, tag
from workbench.errors import InvalidInput
from workbench.evals import Report
from workbench.evals.suites import read_suite
from workbench.study.evaluation import comparing, false_alarms, rolling_out
from workbench.study.evaluation.blind_review import BlindReview
from workbench.study.evaluation.knobs import EvalKnobs
from workbench.ui.live import experiment_view
from workbench.ui.pieces import attempt, chart, show_refusal, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.session import shared_bench, tenant

_REPORT, _REVIEW = "latest report", "blind review"
_VOTES_BEFORE_REVEAL = 5


def compare_view(knobs: EvalKnobs) -> None:
    def draw(report: Report) -> None:
        chart(evaluation.intervals((report := comparing.as_set(report, knobs)).comparisons), "intervals")
        st.html(evaluation.changed_cases(report))

    def conclude(report: Report) -> str:
        return comparing.about_report(comparing.as_set(report, knobs))

    upload = st.sidebar.file_uploader(
        "Your own suite",
        ["csv", "tsv", "jsonl"],
        max_upload_size=20,
        help="CSV or JSONL with input and expected, and perhaps check and context.",
    )
    try:
        own = read_suite(upload.name, upload.getvalue()) if upload else []
    except InvalidInput as error:
        st.html(callout("Ignored the file.", str(error), "alarm"))
        upload, own = None, []
    start = functools.partial(comparing.Comparing, own=own, tenant=tenant())
    question, uses = (
        "a new version reads better. Is it worse, or is that noise?",
        ["baseline", "candidate", "suites", "screens"],
    )
    if report := experiment_view(
        "evaluation", start, knobs, question, draw, conclude, uses, upload.file_id if upload else None
    ):
        has_run = any(run.latest is report for run in st.session_state.get("experiments", {}).values())
        st.session_state[_REPORT] = report if has_run else None


def review_view() -> None:
    report = st.session_state.get(_REPORT) or recorded("evaluation", "Run Compare to review your own pair.")
    if _REVIEW not in st.session_state or st.session_state[_REVIEW].report is not report:
        st.session_state[_REVIEW] = BlindReview(report)
    review: BlindReview = st.session_state[_REVIEW]
    if shown := review.next():
        st.html(tag("div", tag("b", "Which answer is better? "), shown.prompt, class_="wb-text"))
        for column, text in zip(st.columns(2), (shown.left, shown.right), strict=True):
            column.container(border=True, height=150).html(tag("div", text, class_="wb-text"))
        with st.container(horizontal=True, horizontal_alignment="center"):
            for label, better in (
                ("Left is better", "left"),
                ("No difference", "tie"),
                ("Right is better", "right"),
            ):
                st.button(label, on_click=review.vote, args=(better,))
    st.caption(
        f"{len(review.votes)} judged and {review.left_to_see} to go. The sides are drawn by lot, and "
        "identical answers are left out."
    )
    if review.votes and st.toggle(
        "Reveal the tally",
        disabled=bool(shown) and len(review.votes) < _VOTES_BEFORE_REVEAL,
        help="After five votes.",
    ):
        result = review.result()
        verdict = "could be chance" if result.verdict == "no evidence" else "is more than chance"
        takeaway(
            f"Your votes: {result.lost} for {report.baseline}, {result.gained} for {report.candidate}. That "
            f"{verdict}. Stopping when the tally suits you spoils the test."
        )
        chart(evaluation.intervals([result]).update_xaxes(title="The candidate's lead, in points"), "votes")


def false_alarms_view(knobs: EvalKnobs) -> None:
    def draw(repeated: false_alarms.Repeated) -> None:
        chart(evaluation.wandering(false_alarms.against_itself(repeated, knobs.confidence)), "wandering")
        st.caption(
            f"The answers are real: {len(repeated.marks[0])} for each of {len(repeated.marks)} questions. "
            f"The {false_alarms.TRIALS:,} comparisons are drawn from them."
        )

    conclude = functools.partial(false_alarms.about_alarms, confidence=knobs.confidence)
    question, uses = (
        "compare a version with itself. How often does it lose?",
        ["baseline", "temperature", "repeats"],
    )
    experiment_view("false-alarms", false_alarms.Repeating, knobs, question, draw, conclude, uses)


def rollout_view(knobs: EvalKnobs) -> None:
    def draw(result: rolling_out.RolledOut) -> None:
        chart(evaluation.who_got_what(result), "served")
        st.html(evaluation.phases(result.rollout))

    question = "live traffic has no right answers to mark. What can still give a bad version away?"
    uses = ["baseline", "candidate", "method", "first_share", "per_step"]
    experiment_view("rollout", rolling_out.RollingOut, knobs, question, draw, rolling_out.about_rollout, uses)
    st.caption(
        "Real requests from made-up users. A fault is an answer that failed, was blocked, refused or was "
        "cut short. p is how often equal versions would differ so much."
    )
    rollouts = shared_bench().rollouts(tenant=tenant())
    for rollout in (one for one in rollouts.all() if not one.scope):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.html(
                tag(
                    "div",
                    tag("b", rollout.name),
                    f" is {rollout.state}: {rollout.candidate} in place of {rollout.control}.",
                )
            )
            for label, action in (
                ("Release", rollouts.release),
                ("Roll back", rollouts.roll_back),
                ("End", rollouts.end),
            ):
                if st.button(label, key=f"{label} {rollout.name}"):
                    attempt(functools.partial(action, rollout.name))
        st.html(evaluation.phases(rollout))
    show_refusal()

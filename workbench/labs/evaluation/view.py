"""The Evaluation page's tabs."""

import functools
from dataclasses import replace

import streamlit as st

from workbench.charts.markup import callout, tag
from workbench.core.tables import MAX_FILE_BYTES
from workbench.core.takeaway import Takeaway
from workbench.evals import Report
from workbench.evals.suites import read_suite
from workbench.labs.evaluation import charts, comparing, false_alarms, rolling_out
from workbench.labs.evaluation.blind_review import BlindReview, Vote
from workbench.labs.evaluation.comparing import add_sample, versions_on_offer
from workbench.labs.evaluation.knobs import EvalKnobs
from workbench.labs.prompts.variables_view import variable_boxes
from workbench.labs.tuning.names import ModelNames
from workbench.ui import address
from workbench.ui.actions import action_button
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel, tell_of_ignored
from workbench.ui.live import experiment_view, last_good
from workbench.ui.memory import keeping, kept, memory
from workbench.ui.pieces import chart, earlier_run_note, takeaway
from workbench.ui.recorded import recorded
from workbench.ui.screen import screen
from workbench.ui.session import is_student, remembered, shared_bench
from workbench.ui.uploads import kept_file
from workbench.ui.workspace import SHARED_TENANT, use_shared, workspace_switch, workspace_tenant

_MOST_LISTED = 300  # of a suite's cases. The download has them all.
_VOTES: dict[str, Vote] = {"Left is better": "left", "No difference": "tie", "Right is better": "right"}
_VOTES_BEFORE_REVEAL = 5


def compare_view(knobs: EvalKnobs) -> None:
    def draw(report: Report) -> None:
        report = comparing.as_set(report, knobs)
        chart(charts.intervals(report.comparisons), "intervals")
        st.caption(
            "Each dot is the candidate's change in score. Its bar is the confidence interval: the range in "
            "which the true change probably lies. A bar that crosses zero could be chance."
        )
        if screen().is_embedded:
            return
        with st.container(horizontal=True, vertical_alignment="center"):
            every = st.toggle(f"Show every case ({len(report.pairs):,})", **keeping("every case", False))
            csv = functools.partial(comparing.report_csv, report)
            st.download_button("Download the results", csv, "evaluation.csv", "text/csv", on_click="ignore")
        st.html(charts.changed_cases(_with_titles(report), _MOST_LISTED if every else 3))

    def conclude(report: Report) -> Takeaway:
        return comparing.about_report(_with_titles(comparing.as_set(report, knobs)))

    file = None
    if not screen().is_embedded:
        with st.sidebar:
            help = "CSV, JSON lines or a JSON array, with input and expected, and perhaps check and context."
            file = kept_file("Your own suite", "suite", read_suite, MAX_FILE_BYTES, help=help)
    if file:
        tell_of_ignored(knobs, knobs.ignored(comparing.WITH_OWN_CASES))
    start = functools.partial(
        comparing.compare_versions, own=file.content if file else [], tenant=workspace_tenant()
    )
    # The shared workspace has prompts and models of its own, which may go by the same names.
    given = (file, SHARED_TENANT) if workspace_tenant() == SHARED_TENANT else file
    if filled := _with_variables(knobs, knobs.baseline, knobs.candidate):
        experiment_view(
            "evaluation", start, filled, draw, conclude, instant=["confidence", "cases"], given=given
        )


def _names() -> ModelNames:
    return ModelNames(shared_bench, [workspace_tenant()])


def _with_titles(report: Report) -> Report:
    names = _names()
    return replace(report, baseline=names.title(report.baseline), candidate=names.title(report.candidate))


def _with_variables(knobs: EvalKnobs, *versions: str) -> EvalKnobs | None:
    _add_sample_once(workspace_tenant())  # a lesson comes here without passing through `show`
    with st.container(horizontal=True):
        variables, missing = variable_boxes(workspace_tenant(), versions)
    if missing:
        st.html(callout("Not yet.", f"Give a value for {', '.join(missing)}.", "caution"))
        return None
    return knobs.replace(variables=variables)


def _review_in_progress() -> BlindReview:
    """It is of the latest comparison, unless that would throw the reader's votes away."""
    latest = last_good("evaluation") or recorded("evaluation", "Run Compare to review your own pair.")
    review = kept("blind review", lambda: BlindReview(latest))
    if review.report is latest:
        return review
    if review.votes and not st.button("Start again, on the latest comparison"):
        st.caption("These answers and your votes are from a comparison before your latest one.")
        return review
    review = BlindReview(latest)
    memory()["blind review"] = review
    return review


def review_view(knobs: EvalKnobs) -> None:
    review = _review_in_progress()
    report = _with_titles(review.report)
    if (review.report.baseline, review.report.candidate) != (knobs.baseline, knobs.candidate):
        st.html(earlier_run_note(f"{report.baseline} against {report.candidate}"))
    if shown := review.next():
        st.html(tag("div", tag("b", "Which answer is better? "), shown.prompt, class_="wb-text"))
        for column, text in zip(st.columns(2), (shown.left, shown.right), strict=True):
            column.container(border=True, height=150).html(tag("div", text, class_="wb-text"))
        with st.container(horizontal=True, horizontal_alignment="center"):
            for label, better in _VOTES.items():
                action_button(label, f"pair {len(review.votes)}", functools.partial(review.vote, better))
    st.caption(
        f"{len(review.votes)} judged and {review.left_to_see} to go. Each version's side is chosen at "
        "random, and identical answers are left out."
    )
    if not review.votes:
        return
    is_too_soon = shown is not None and len(review.votes) < _VOTES_BEFORE_REVEAL
    reveal = keeping(f"reveal {review.id}", False)
    if st.toggle("Reveal the tally", disabled=is_too_soon, help="After five votes.", **reveal):
        _draw_tally(review, report)


def _draw_tally(review: BlindReview, report: Report) -> None:
    result = review.result()
    verdict = "could be chance" if result.verdict == "no evidence" else "is more than chance"
    finding = f"Your votes: {result.lost} for {report.baseline}, {result.gained} for {report.candidate}."
    lesson = (
        "Hide which side is which, and fix the number of votes first: stopping when it suits you spoils "
        "the test."
    )
    takeaway(Takeaway(f"{finding} That {verdict}.", lesson), result)
    chart(charts.intervals([result]).update_xaxes(title="The candidate's lead, in points"), "votes")


def false_alarms_view(knobs: EvalKnobs) -> None:
    def draw(repeated: false_alarms.Repeated) -> None:
        chart(charts.wandering(false_alarms.against_itself(repeated, knobs.confidence)), "wandering")
        st.caption(
            "Nothing changed between the two runs, so every difference here is noise. The model really "
            f"answered {len(repeated.marks)} questions {len(repeated.marks[0])} times each, and the "
            f"{false_alarms.TRIALS:,} comparisons are drawn from those answers."
        )

    conclude = functools.partial(false_alarms.about_alarms, confidence=knobs.confidence)
    start = functools.partial(false_alarms.repeat_answers, tenant=workspace_tenant())
    if filled := _with_variables(knobs, knobs.baseline):
        experiment_view("false-alarms", start, filled, draw, conclude, instant=["confidence"])


def rollout_view(knobs: EvalKnobs) -> None:
    def draw(result: rolling_out.RolledOut) -> None:
        chart(charts.fault_rates(result.rollout), "fault_rates")
        st.caption(
            "These are real requests from made-up users. A fault is an answer that failed, was blocked, "
            "was a refusal, or was cut short at the length limit."
        )
        if screen().is_embedded:
            return
        chart(charts.who_got_what(result), "served")
        st.html(charts.phases(result.rollout))
        st.caption("The chance, p, is how often two equally good versions would differ by this much.")

    start = functools.partial(rolling_out.roll_out, tenant=workspace_tenant())
    if filled := _with_variables(knobs, knobs.baseline, knobs.candidate):
        experiment_view("rollout", start, filled, draw, rolling_out.about_rollout)
    if not screen().is_embedded:
        _own_rollouts()


def _own_rollouts() -> None:
    """Those that were started from Python or the API, which steer the workspace's real traffic."""
    rollouts = shared_bench().rollouts(tenant=workspace_tenant())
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
                action_button(
                    label, rollout.name, functools.partial(action, rollout.name), f"{label}: {rollout.name}."
                )
        st.html(charts.phases(rollout))


def show() -> None:
    tabs = {
        "Compare": compare_view,
        "Blind review": review_view,
        "False alarms": false_alarms_view,
        "Rollout": rollout_view,
    }
    linked = {address.get("baseline"), address.get("candidate")} - {""}
    is_here = linked <= _offered(workspace_tenant())
    if not is_here and not is_student() and linked <= _offered(SHARED_TENANT):
        use_shared()  # the link names something that was made in Python
    versions = versions_on_offer(shared_bench(), workspace_tenant())
    knobs = knob_panel(EvalKnobs(), {"baseline": versions, "candidate": versions}, titles=_names().title)
    workspace_switch(then_forget=("baseline", "candidate"))
    show_tabs(tabs, knobs)


def _offered(tenant: str) -> set[str]:
    _add_sample_once(tenant)
    return set(versions_on_offer(shared_bench(), tenant))


def _add_sample_once(tenant: str) -> None:
    remembered(f"sample versions of {tenant}", lambda: add_sample(shared_bench(), tenant))

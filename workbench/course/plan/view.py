"""A study plan that follows the reader's results, and the numbers to know."""

from collections import Counter
from datetime import date, timedelta
from typing import Any, get_args

import streamlit as st

from workbench.charts.markup import Html, callout, row, table, tag
from workbench.charts.summary import Figure, tiles
from workbench.core.formatting import counted
from workbench.course.drills.record import Diagnoses
from workbench.course.interview.catalogue import read_catalogue
from workbench.course.interview.progress import Progress
from workbench.course.plan import numbers
from workbench.course.plan.goal import Goal, Level, read_goal, save_goal
from workbench.course.plan.schedule import SYLLABUS, Plan, Results, make_plan
from workbench.ui.frame import show_tabs
from workbench.ui.memory import showing
from workbench.ui.session import open_visitors_account, shared_bench, visitors_tenant


def show() -> None:
    show_tabs({"Plan": _plan_view, "Numbers to know": _numbers_view})


def _plan_view() -> None:
    bench = shared_bench()
    tenant = visitors_tenant()
    today = date.today()
    database = bench.instruments.database
    saved = read_goal(database, tenant)
    goal = saved or Goal(interview_on=today + timedelta(7))

    def save(field: str, value: Any) -> None:
        open_visitors_account()
        if value:
            save_goal(database, tenant, Goal(**dict(read_goal(database, tenant) or goal) | {field: value}))

    def accept_the_date() -> None:
        if not read_goal(database, tenant):  # another tab may have set a date since this one was drawn
            save("interview_on", goal.interview_on)

    def saving(field: str) -> dict[str, Any]:
        return showing(f"goal {field}", getattr(goal, field), lambda value: save(field, value))

    with st.sidebar:
        earliest = min(today, goal.interview_on)
        latest = max(today + timedelta(365), goal.interview_on)
        st.date_input("Your interview", min_value=earliest, max_value=latest, **saving("interview_on"))
        st.radio("Level", get_args(Level), format_func=str.capitalize, **saving("level"))
        st.slider("Minutes a day", 45, 480, step=15, **saving("minutes_a_day"))
    if not saved:
        st.html(
            callout(
                "This plan assumes an interview in a week.", "Set your own date and level in the sidebar."
            )
        )
        st.button("That is my date", on_click=accept_the_date)
    elif goal.interview_on < today:
        st.html(callout("That date has passed.", "Set your next interview's in the sidebar.", "caution"))
    titles = read_catalogue(bench.settings.home).titles
    results = Results(Progress(database, tenant).all(), Diagnoses(database, tenant).all())
    _draw(make_plan(goal, results, titles, today), goal, today)


def _draw(plan: Plan, goal: Goal, today: date) -> None:
    figures = [
        Figure(
            kind.capitalize(),
            f"{done} of {wanted}",
            "solved at the first try" if kind == "drills" else "done",
        )
        for (kind, wanted), done in zip(SYLLABUS[goal.level]._asdict().items(), plan.done, strict=True)
    ]
    left = Figure(
        "Days left", str(max(0, (goal.interview_on - today).days)), f"until {goal.interview_on:%d %B}"
    )
    st.html(tiles([left, *figures]))
    if plan.left_out:
        kinds = ", ".join(
            counted(n, kind.lower()) for kind, n in Counter(t.kind for t in plan.left_out).items()
        )
        st.html(
            callout(
                "Not all of it fits.", f"Left out: {kinds}. More minutes a day would make room.", "caution"
            )
        )
    if today not in plan.days:
        st.html(callout("Nothing more is planned for today.", "", "good"))
    if plan.days:
        st.html(_days(plan, today))
    st.caption(
        "What you finish leaves the plan, and a step that you miss joins it as a review. Times are assumed."
    )


def _days(plan: Plan, today: date) -> Html:
    rows = [
        row(
            None if index else tag("b", "Today" if day == today else f"{day:%a %d %b}"),
            task.kind,
            tag("a", f"{task.title}, {times} times" if times > 1 else task.title, href=f"./{task.link}"),
            task.minutes * times,
        )
        for day, tasks in plan.days.items()
        for index, (task, times) in enumerate(Counter(tasks).items())
    ]
    return table(["Day", "What", "Which", "Minutes"], rows)


def _numbers_view() -> None:
    st.sidebar.download_button(
        "Download to print", numbers.printable, "numbers-to-know.html", "text/html",
        type="primary", icon=":material/print:", on_click="ignore",
    )  # fmt: skip
    st.sidebar.caption("It opens in a browser, and prints on one page.")
    st.html(numbers.sheet())

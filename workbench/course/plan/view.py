"""A placement quiz, a study plan that follows the reader's results, and the numbers to know."""

from datetime import date

import streamlit as st

from workbench.course.learn.catalogue import read_course
from workbench.course.plan import days_view, goal_view, numbers, placement_view
from workbench.course.plan.goal import current_goal
from workbench.course.plan.material import read_material
from workbench.course.plan.placement import lessons_to_skip
from workbench.course.plan.results import read_results
from workbench.course.plan.schedule import make_plan
from workbench.course.plan.syllabus import syllabus_of
from workbench.ui import session
from workbench.ui.frame import show_tabs
from workbench.ui.session import shared_bench, visitors_tenant


def show() -> None:
    show_tabs({"Plan": _plan_view, "Numbers to know": _numbers_view})


def _plan_view() -> None:
    bench = shared_bench()
    database = bench.instruments.database
    tenant = visitors_tenant()
    today = date.today()
    goal = current_goal(database, tenant, today)
    goal_view.goal_controls(goal, today)
    _ways_to_practise()
    if goal.is_taking_quiz:
        placement_view.quiz(goal)
        return

    course = read_course(bench.settings.home)
    whole = read_material(bench.settings.home, course, lessons_to_skip(goal.answers))
    material = whole.without_lessons(syllabus_of(goal.role).lessons_left_out)
    results = read_results(database, tenant, course, coder=session.tenant())
    plan = make_plan(goal, results, material, today)
    placement_view.outcome(goal, material)
    goal_view.note_on_the_date(goal, today)
    days_view.headline(plan, goal, results, material, today)
    days_view.days(plan, today)
    days_view.checklist(goal, material)


def _ways_to_practise() -> None:
    """Prepare leads here, and some readers want a question at once, with no quiz and no plan."""
    with st.container(horizontal=True, vertical_alignment="center", gap="small"):
        st.caption("Practise now:", width="content")
        st.page_link("pages/interview.py", label="A design question", icon=":material/school:")
        st.page_link("pages/coding.py", label="A coding problem", icon=":material/code:")
        st.page_link("pages/cards.py", label="Today's cards", icon=":material/style:")
        st.page_link("pages/drills.py", label="A diagnosis drill", icon=":material/troubleshoot:")


def _numbers_view() -> None:
    st.sidebar.download_button(
        "Download to print", numbers.printable, "numbers-to-know.html", "text/html",
        type="primary", icon=":material/print:", on_click="ignore",
    )  # fmt: skip
    st.sidebar.caption("It opens in a browser, and prints on one page.")
    st.html(numbers.sheet())

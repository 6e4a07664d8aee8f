"""Assignments and their leaderboards. The instructor sets them, and students give a name to be ranked."""

import functools
import random

import streamlit as st

from workbench.charts.markup import callout, tag
from workbench.core.errors import InvalidInput
from workbench.course.classroom import charts
from workbench.course.classroom.assignments import LONGEST_NAME, Assignment, Assignments
from workbench.course.classroom.in_session import shared_room
from workbench.course.drills.incident import CASES
from workbench.course.interview.catalogue import read_catalogue
from workbench.ui.actions import action_button, attempt
from workbench.ui.memory import keeping, showing
from workbench.ui.pieces import lab_links
from workbench.ui.session import is_student, shared_bench, visitors_tenant

_INCIDENT = ""


def assignments_view() -> None:
    book = Assignments(shared_bench().instruments.database)
    if is_student():
        _give_a_name(book)
    else:
        _set_work(book)
    _leaderboards(book)


def _give_a_name(book: Assignments) -> None:
    tenant = visitors_tenant()
    saving = showing(
        "student name", book.names().get(tenant, ""), lambda name: attempt(lambda: book.name(tenant, name))
    )
    st.text_input("Your name", max_chars=LONGEST_NAME, width=320, **saving)
    st.caption(
        "With a name, the class and your instructor see your marks on assignments. Without one, nobody does."
    )


def _set_work(book: Assignments) -> None:
    titles = {_INCIDENT: "A diagnosis drill, chosen at random"}
    titles |= read_catalogue(shared_bench().settings.home).titles
    with st.container(horizontal=True, vertical_alignment="bottom"):
        pick = keeping("work to set", _INCIDENT, titles)
        name = st.selectbox("Work to set", list(titles), format_func=titles.__getitem__, width=380, **pick)

        def set_it() -> None:
            if name == _INCIDENT:
                new = book.set_incident(random.choice(CASES))
            else:
                new = book.set_walkthrough(name, titles[name])
            if new is None:
                raise InvalidInput("That is set already. Its leaderboard is in the list of assignments.")
            shared_room().new_work = new

        action_button("Set it", f"{name} {len(book.all())}", set_it, "The class can see it.", type="primary")
        downloads = {
            "marks": lambda: book.results_csv(book.all()),
            "polls": shared_room().history.csv,
        }
        for what, make in downloads.items():
            st.download_button(
                f"{what.capitalize()} as CSV", make, f"{what}.csv", "text/csv", on_click="ignore"
            )


@st.fragment(run_every=10)
def _leaderboards(book: Assignments) -> None:
    if not (assigned := {assignment.link: assignment for assignment in book.all()}):
        st.html(callout("No assignment has been set.", ""))
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        pick = keeping(f"assignment {next(iter(assigned))}", next(iter(assigned)), assigned)
        link = st.selectbox(
            "Assignment", list(assigned), format_func=lambda link: assigned[link].title, width=380, **pick
        )
        lab_links({"Open it": link})
        if not is_student():
            _offer_to_remove(book, assigned[link])
    if standings := book.leaderboard(assigned[link]):
        st.html(charts.leaderboard(standings, visitors_tenant()))
    else:
        st.html(tag("p", "Nobody has given a name yet. Students do that on this tab."))
    st.caption(
        "Half of the mark is for the cause, and half for the first fix. It is shown once the fault is cured, "
        "or the student has asked for the answer."
        if link.startswith("drills")
        else "Only the first go counts, which may have begun up to an hour before the work was set. It is "
        "marked on the steps that the app checks: clarify, estimate, and any architecture and twist."
    )


def _offer_to_remove(book: Assignments, assignment: Assignment) -> None:
    with st.popover("Remove", type="tertiary", key=f"ask {assignment.link}"):
        st.html(tag("p", f"“{assignment.title}” and its leaderboard will go. The students keep their work."))
        action_button("Remove the assignment", assignment.link, functools.partial(_remove, book, assignment))


def _remove(book: Assignments, assignment: Assignment) -> None:
    book.remove(assignment)
    room = shared_room()
    if room.new_work == assignment:
        room.new_work = None

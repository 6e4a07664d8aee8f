"""The Teach page: the lessons to present and, in a class, the room, its polls and its assignments."""

import time

import streamlit as st

from workbench.charts import traffic
from workbench.charts.markup import callout
from workbench.course.classroom import charts
from workbench.course.classroom.assignments_view import assignments_view
from workbench.course.classroom.auth import classroom_passes
from workbench.course.classroom.in_session import shared_room
from workbench.course.classroom.invitation_view import invite
from workbench.course.classroom.lessons_view import lessons_view
from workbench.course.classroom.passes import Passes
from workbench.course.classroom.polls_view import polls_view
from workbench.course.learn.speaker_view import NOTES_TAB, notes_window
from workbench.sim.cluster.workloads import TIERS
from workbench.ui import address
from workbench.ui.frame import show_tabs
from workbench.ui.memory import showing
from workbench.ui.pieces import chart
from workbench.ui.session import is_student

_WINDOW_S = 300


def room_view(passes: Passes) -> None:
    room = shared_room()
    invite(passes)
    st.sidebar.pills(
        "Students' tier",
        TIERS,
        required=True,
        help="Free allows about four requests per minute, so the class soon meets the limiter.",
        **showing("room tier", room.tier, room.move_to),
    )
    if st.sidebar.button("Refill everyone's limits", icon=":material/restart_alt:", width="stretch"):
        room.refill()
        st.toast("Limits refilled, and abuse scores cleared.")
    _live()


@st.fragment(run_every=2)
def _live() -> None:
    report, seats = shared_room().traffic(time.time() - _WINDOW_S)
    st.html(charts.headline(report, len(seats)))
    if report.samples:
        chart(traffic(report, "the first"), "room")
        st.html(charts.seat_table(seats))
    else:
        st.html(
            callout("No requests yet.", "Ask everyone to send a question at once, then to press Ask again.")
        )
    st.caption(
        "The last five minutes, measured. Seats are numbered as they join. No text is shown or kept here."
    )


def show() -> None:
    is_in_session = classroom_passes() is not None
    if not is_in_session:
        st.html(charts.STYLE)  # in a class, every page has it already
    elif not address.get("lab"):
        address.update({"lab": "Room"})  # a class begins with the invitation
    show_tabs(
        {
            "Lessons": lessons_view,
            "Room": _room,
            "Polls": polls_view if is_in_session else _how_to_open,
            "Assignments": assignments_view if is_in_session else _how_to_open,
            NOTES_TAB: notes_window,
        }
    )


def _how_to_open() -> None:
    st.markdown("This needs a class, and nobody else can reach this app. To let a class in, stop it and run:")
    st.code(
        "workbench doctor --all      # the day before: checks, and downloads every model\n"
        "workbench app --classroom   # prints a join link for the class, and another for you",
        "sh",
    )
    st.caption(
        "In a checkout, these are `python run.py doctor --all` and `python run.py --classroom`. Students "
        "join by a QR code or a passcode, and each gets limits, a cache and progress of their own. You can "
        "then watch their traffic, poll them, lead them from page to page, and set assignments."
    )
    st.caption(
        "To fetch an earlier class's marks without letting anyone in, start with "
        "`--classroom --host 127.0.0.1`."
    )


def _room() -> None:
    if is_student():
        text = (
            "Your prompts, uploads and progress are yours alone. Your instructor sees counts and timings, "
            "and your marks on assignments if you give a name. Prompts that are flagged go to a log that "
            "they can read."
        )
        st.html(callout("You are in the class.", text))
        st.caption("A poll appears at the top of every page. Work that is set is on the Assignments tab.")
    elif passes := classroom_passes():
        room_view(passes)
    else:
        _how_to_open()

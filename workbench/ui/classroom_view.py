"""The instructor's view of the room."""

import time

import streamlit as st

from workbench.charts import classroom, traffic
from workbench.charts.markup import callout
from workbench.settings import Settings
from workbench.sim.cluster.workloads import TIERS
from workbench.study.classroom.passes import Passes
from workbench.ui.pieces import chart
from workbench.ui.session import shared_room

_WINDOW_S = 300


def room_view(passes: Passes) -> None:
    room = shared_room()
    st.html(classroom.invitation(Settings().classroom_url, passes.codes["student"]))
    st.session_state["room tier"] = room.tier
    st.sidebar.pills(
        "Students' tier",
        TIERS,
        required=True,
        key="room tier",
        on_change=lambda: room.move_to(st.session_state["room tier"]),
        help="Free allows about four requests a minute, so the class soon meets the limiter.",
    )
    if st.sidebar.button("Refill everyone's limits", icon=":material/restart_alt:", width="stretch"):
        room.refill()
        st.toast("Limits refilled, and abuse scores cleared.")
    _live()


@st.fragment(run_every=2)
def _live() -> None:
    report, seats = shared_room().traffic(time.time() - _WINDOW_S)
    st.html(classroom.headline(report, len(seats)))
    if report.samples:
        chart(traffic(report, "the first"), "room")
        st.html(classroom.seat_table(seats))
    else:
        st.html(
            callout("No requests yet.", "Ask everyone to send a question at once, then to press Ask again.")
        )
    st.caption(
        "The last five minutes, measured. Seats are numbered as they join. No text is shown or kept here."
    )

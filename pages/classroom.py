"""For a teacher: how to open a room, the room's live traffic, and a lesson to give."""

import streamlit as st

from workbench.charts.markup import callout
from workbench.study.classroom.lesson import LESSON
from workbench.ui.classroom_view import room_view
from workbench.ui.door import classroom_passes
from workbench.ui.pieces import begin_page, lab_links, prose
from workbench.ui.session import is_student

begin_page("What does a whole room do to one server?")
if is_student():
    text = "Your prompts, uploads and progress are yours alone. Your instructor sees counts and timings here."
    st.html(
        callout("You are in the class.", f"{text} Prompts that are flagged go to a log that they can read.")
    )
elif passes := classroom_passes():
    room_view(passes)
else:
    st.markdown("Nobody else can reach this app. To let a class in, stop it and run:")
    st.code(
        "workbench doctor            # the day before: checks this machine, and downloads the models\n"
        "workbench app --classroom   # prints a join link for the class, and another for you",
        "sh",
    )
    st.caption(
        "In a checkout, these are `python run.py doctor` and `python run.py --classroom`. Each student gets "
        "limits, a cache and progress of their own, and this page shows their traffic."
    )

st.markdown("##### A lesson of 50 minutes")
for part in LESSON:
    what, links = st.columns([3, 1], vertical_alignment="center")
    with what:
        prose(f"**{part.minutes} min. {part.title}.** {part.activity}")
    with links:
        lab_links(part.links)

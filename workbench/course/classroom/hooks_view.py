"""The classroom's side of the frame's hooks."""

import streamlit as st

from workbench.core.knobset import KnobSet
from workbench.course.classroom import banner_view
from workbench.course.classroom.house_rules import MOST_SIMULATED, check_house_rules
from workbench.course.classroom.in_session import shared_room
from workbench.course.classroom.passes import Passes
from workbench.experiments.manifest import Prediction
from workbench.ui.session import visitors_tenant


class ClassInSession:
    def __init__(self, passes: Passes) -> None:
        self._passes = passes
        self.join_code = passes.codes["student"]
        self.most_simulated = MOST_SIMULATED

    def is_student(self) -> bool:
        return self._passes.role_in(st.context.cookies) != "instructor"

    def seat_student(self) -> None:
        if self.is_student():
            shared_room().seat(visitors_tenant())

    def check_knobs(self, knobs: KnobSet) -> None:
        check_house_rules(knobs)

    def above_page(self) -> None:
        banner_view.banner()

    def below_page(self) -> None:
        banner_view.lead_or_follow()

    def ask(self, topic: str, prediction: Prediction) -> None:
        shared_room().ask(topic, prediction)

    def is_voting_on(self, topic: str) -> bool:
        return shared_room().is_voting_on(topic)

    def settle_poll(self, topic: str, result: str | None) -> None:
        shared_room().settle(topic, result)

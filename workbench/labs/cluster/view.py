"""The live system's own policies, run on a simulated fleet."""

import functools
from collections.abc import Callable

import streamlit as st

from workbench.labs.cluster import charts
from workbench.labs.cluster.check import Check, CheckKnobs, about_check, predict_then_check
from workbench.labs.cluster.designs_view import KNOBS, challenge_view, comparison_view
from workbench.labs.estimator.presets_view import page_presets
from workbench.settings import Settings
from workbench.sim.cluster.scenarios import current_scenarios
from workbench.sim.hardware import current_hardware
from workbench.ui import address
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.live import experiment_view
from workbench.ui.pieces import chart
from workbench.ui.screen import screen


def draw_check(check: Check) -> None:
    chart(charts.overlay(check), "overlay")
    st.html(charts.check_table(check))
    st.caption(
        f"The small model on {check.hardware}. Steps were timed on other requests, and the prediction was "
        "made before the engine saw these. Other work on this machine shows up as error."
    )


def check_view(knobs: CheckKnobs) -> None:
    experiment_view("check", predict_then_check, knobs, draw_check, about_check)


def show() -> None:
    scenarios = current_scenarios(Settings().home)
    tabs: dict[str, Callable[[], None]] = {
        "Two designs": lambda: comparison_view(scenarios.comparisons, page_presets()),
        # A challenge's budget is set at the presets' own prices, so an edited price must not win it.
        "Challenges": lambda: challenge_view(scenarios.challenges, current_hardware(Settings().home)),
    }
    if screen().tab_title not in tabs:
        address.keep_apart("check", KNOBS)
        tabs[screen().tab_title] = functools.partial(check_view, knob_panel(CheckKnobs()))
    show_tabs(tabs)

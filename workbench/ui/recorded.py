"""Show a recorded run, marked as such, wherever a live result is not to be had yet."""

from collections.abc import Collection
from typing import Any

import streamlit as st

from workbench.charts.markup import Html, tag
from workbench.experiments.recordings import read_recording
from workbench.settings import Settings
from workbench.ui.screen import screen
from workbench.ui.session import remembered


def recording(name: str, why: str = "") -> tuple[Any, Html]:
    """The result, and the banner that must be shown with it."""
    home = remembered("home", lambda: Settings().home)  # reading the settings takes milliseconds
    found = read_recording(home, name)
    screen().is_recorded = True
    text = f" on {found.hardware}, {found.day}, with the default input and knobs. {why}"
    return found.result, tag("div", tag("b", "Recorded"), text, class_="wb-recorded wb-quiet")


def recorded(name: str, why: str = "", *, follows: Collection[str] = ()) -> Any:
    """It `follows` the knobs that choose among recordings, or only redraw one."""
    screen().recording_follows = follows
    result, banner = recording(name, why)
    st.html(banner)
    return result

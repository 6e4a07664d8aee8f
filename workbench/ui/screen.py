"""What the frame knows of the page that is being drawn. A view adds to it, and the footer reads it."""

from collections.abc import Collection
from dataclasses import dataclass, field

import streamlit as st

from workbench.experiments.manifest import Manifest, Prediction, Tab, manifests
from workbench.ui import address


@dataclass
class Screen:
    page: str
    predicting: tuple[str, Prediction] | None = None  # its topic, and the question
    data: object = None  # the result, to download
    is_recorded: bool = False  # whether a recorded run stands in for the reader's own
    recording_follows: Collection[str] = ()  # the knobs that choose or redraw it. The rest were at default.
    shared: address.Parameters = field(default_factory=dict)  # the reader's text, for a link on request
    workspace: str = ""  # whose things the page shows, if it has workspaces

    @property
    def lab(self) -> Manifest:
        return manifests()[self.page]

    @property
    def tab_parameter(self) -> str:
        return "view" if "view" in self.lab.link_parameters else "lab"

    @property
    def tab_title(self) -> str:
        return address.chosen(self.tab_parameter, self.lab.tabs or [""])

    @property
    def tab(self) -> Tab:
        return self.lab.tabs.get(self.tab_title, Tab())


def screen() -> Screen:
    current: Screen = st.session_state["screen"]
    return current

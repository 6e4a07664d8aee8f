"""What the frame knows of the page that is being drawn. A view adds to it, and the footer reads it."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import streamlit as st

from workbench.core.knobset import KnobSet
from workbench.experiments.manifest import Manifest, Prediction, Tab, manifests
from workbench.ui import address


@dataclass
class Embedding:
    """What stands in for the page's address, when a lab's tab is drawn inside another page."""

    tab_title: str
    knobs: KnobSet
    runs_above: list[str]  # the outer page's `runs`


@dataclass
class Screen:
    page: str
    predicting: tuple[str, Prediction] | None = None  # its topic, and the question
    data: object = None  # the result, to download
    is_recorded: bool = False  # whether a recorded run stands in for the reader's own
    recording_follows: Collection[str] = ()  # the knobs that choose or redraw it. The rest were at default.
    shared: address.Parameters = field(default_factory=dict)  # the reader's text, for a link on request
    workspace: str = ""  # whose things the page shows, if it has workspaces
    is_asking: bool = False  # for a prediction, so the result is not drawn
    has_player: bool = False  # whether the moving pictures' script has been sent
    runs: list[str] = field(default_factory=list)  # the names of the experiments embedded so far
    embedding: Embedding | None = None
    knobs_in_use: set[str] = field(default_factory=set)  # the parameters of the address that this tab reads

    @property
    def is_embedded(self) -> bool:
        """Whether this is one tab of a lab, inside a lesson. A view then draws only its main picture."""
        return self.embedding is not None

    @property
    def lab(self) -> Manifest:
        return manifests()[self.page]

    @property
    def tab_parameter(self) -> str:
        return "view" if "view" in self.lab.link_parameters else "lab"

    @property
    def tab_title(self) -> str:
        if self.embedding:
            return self.embedding.tab_title
        return address.chosen(self.tab_parameter, self.lab.tabs or [""])

    @property
    def tab(self) -> Tab:
        return self.lab.tabs.get(self.tab_title, Tab())


def screen() -> Screen:
    current: Screen = st.session_state["screen"]
    return current


@contextlib.contextmanager
def on_screen(inner: Screen) -> Iterator[None]:
    """For a while, `screen()` is this one."""
    outer = screen()
    st.session_state["screen"] = inner
    try:
        yield
    finally:
        st.session_state["screen"] = outer

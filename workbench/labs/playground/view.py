"""The home page: one request, two settings, or a crowd, through the whole pipeline."""

import streamlit as st

from workbench.charts.markup import callout
from workbench.core.knobs import SPECS, Knobs, is_tuned
from workbench.core.knobset import Moot
from workbench.labs.playground.burst_view import burst_view
from workbench.labs.playground.chat_view import chat_view
from workbench.labs.playground.compare_view import compare_view
from workbench.labs.playground.session_view import model_names, reset
from workbench.labs.playground.welcome_view import welcome
from workbench.labs.rag.uploads import UPLOADS
from workbench.labs.rag.uploads_view import has_documents
from workbench.pipeline.moot import moot_knobs
from workbench.settings import Settings
from workbench.ui import address
from workbench.ui.actions import action_button
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.memory import kept
from workbench.ui.screen import screen
from workbench.ui.session import is_student


def _moot_on_this_tab(knobs: Knobs) -> list[Moot]:
    if screen().tab_title == "Compare":  # side B may use what side A cannot, so that tab looks at both
        return []
    return list(moot_knobs(knobs, "chat", Settings()))  # the workbench is not built until the page is drawn


def show() -> None:
    welcome()
    with st.sidebar:
        limits = "Your instructor refills the limits." if is_student() else "Your rate limit is refilled."
        done = f"Your cache and this page are empty. {limits}"
        action_button("Reset", "playground", reset, done, icon=":material/restart_alt:", width="stretch")
    tuned: dict[str, None] = kept("linked models", dict)  # a tuned model is offered once a link has named it
    if is_tuned(address.get("model")):
        tuned[address.get("model")] = None
    if address.get("collection") == UPLOADS and not has_documents():  # they were removed, or another's
        address.update({"collection": None})
        st.html(callout("The Handbook will be searched,", "since you have no documents of your own here."))
    models = {"model": [*SPECS["model"].choices, *tuned]}
    knobs = knob_panel(Knobs(), models, titles=model_names().title, moot=_moot_on_this_tab)
    # A roomful of prompts should not each redraw sixty knobs. But only a whole rerun interrupts an answer.
    chatting = st.fragment(chat_view) if is_student() else chat_view
    show_tabs({"Chat": chatting, "Compare": compare_view, "Burst": burst_view}, knobs)

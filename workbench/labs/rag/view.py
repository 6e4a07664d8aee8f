"""Retrieval, from a file to a checked answer."""

import contextlib

import streamlit as st

from workbench.charts.markup import callout
from workbench.core.errors import InvalidInput
from workbench.core.indexing import Indexing
from workbench.experiments.warm_up import SEARCH, index_handbook
from workbench.labs.rag import tabs_view, uploads_view
from workbench.labs.rag.corpus import Corpus
from workbench.labs.rag.knobs import RagKnobs
from workbench.rag.readers import MAX_FILE_BYTES, READERS
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.live import prepared, warm
from workbench.ui.pieces import progress_bar
from workbench.ui.screen import screen
from workbench.ui.session import shared_bench, visitors_tenant
from workbench.ui.uploads import emptying

TABS = {
    "Search": tabs_view.search_view,
    "Chunks": tabs_view.chunks_view,
    "Answer": tabs_view.answer_view,
    "Score": tabs_view.score_view,
    "Indexes": tabs_view.indexes_view,
}


def tab_view(knobs: RagKnobs) -> None:
    name = screen().tab_title
    if not (warm(*SEARCH) and prepared("handbook index", index_handbook)):
        tabs_view.recorded_view(name)
        return
    try:
        corpus = Corpus(shared_bench(), visitors_tenant(), knobs)
        with progress_bar() as progress:
            index = corpus.prepare(progress)
        TABS[name](corpus, index, knobs)
    except InvalidInput as error:
        st.html(callout("Not yet.", str(error), "alarm"))


def show() -> None:
    knobs = knob_panel(RagKnobs())
    st.sidebar.file_uploader(
        "Add your own documents",
        accept_multiple_files=True,
        max_upload_size=MAX_FILE_BYTES // 2**20,
        help=f"{', '.join(READERS)}. See and remove them on the Chunks tab.",
        **emptying("documents", uploads_view.receive),
    )
    with st.container():
        # If the knobs cannot cut a document, the tab says why, and the files wait until they can.
        with contextlib.suppress(InvalidInput):
            uploads_view.take_in({"corpus": "my uploads"}, Indexing(**knobs.of(Indexing)))
        uploads_view.show_what_was_lost()
    show_tabs(dict.fromkeys(TABS, tab_view), knobs)

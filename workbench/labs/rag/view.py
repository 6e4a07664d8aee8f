"""Retrieval, from a file to a checked answer."""

import contextlib
from collections.abc import Callable

import streamlit as st

from workbench.charts.markup import callout
from workbench.core.errors import InvalidInput
from workbench.core.indexing import Indexing
from workbench.core.knobset import Moot
from workbench.experiments.warm_up import SEARCH, index_handbook
from workbench.labs.rag import tabs_view, uploads_view
from workbench.labs.rag.corpus import Corpus
from workbench.labs.rag.knobs import RagKnobs
from workbench.pipeline.moot import in_a_search
from workbench.rag.index import PassageIndex
from workbench.rag.readers import MAX_FILE_BYTES, READERS
from workbench.ui.frame import show_tabs
from workbench.ui.knobs import knob_panel
from workbench.ui.live import prepared, warm
from workbench.ui.pieces import progress_bar
from workbench.ui.screen import screen
from workbench.ui.session import shared_bench, visitors_tenant
from workbench.ui.uploads import emptying

_Draw = Callable[[Corpus, PassageIndex, RagKnobs], None]


def search_view(knobs: RagKnobs) -> None:
    _once_ready(tabs_view.search_view, tabs_view.recorded_search, knobs)


def chunks_view(knobs: RagKnobs) -> None:
    _once_ready(tabs_view.chunks_view, tabs_view.chunks_to_come, knobs)


def answer_view(knobs: RagKnobs) -> None:
    _once_ready(tabs_view.answer_view, tabs_view.recorded_answers, knobs)


def score_view(knobs: RagKnobs) -> None:
    _once_ready(tabs_view.score_view, tabs_view.recorded_marks, knobs)


def indexes_view(knobs: RagKnobs) -> None:
    _once_ready(tabs_view.indexes_view, tabs_view.recorded_indexes, knobs)


def _once_ready(draw: _Draw, meanwhile: Callable[[], None], knobs: RagKnobs) -> None:
    """Every tab needs the search models and an index of the documents."""
    if not (warm(*SEARCH) and prepared("handbook index", index_handbook)):
        meanwhile()
        return
    try:
        corpus = Corpus(shared_bench(), visitors_tenant(), knobs)
        with progress_bar() as progress:
            index = corpus.prepare(progress)
        draw(corpus, index, knobs)
    except InvalidInput as error:
        st.html(callout("Not yet.", str(error), "alarm"))


def _moot_on_this_tab(knobs: RagKnobs) -> list[Moot]:
    if screen().tab_title != "Score":  # which tries every kind of search, whatever the knobs say
        return list(in_a_search(knobs.search, knobs.rerank))
    wording = ("quote", "key_sentence", "require_source")
    return [] if knobs.answering else [Moot(wording, "the model's answers are not being scored")]


def show() -> None:
    knobs = knob_panel(RagKnobs(), moot=_moot_on_this_tab)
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
    tabs = {
        "Search": search_view,
        "Chunks": chunks_view,
        "Answer": answer_view,
        "Score": score_view,
        "Indexes": indexes_view,
    }
    show_tabs(tabs, knobs)

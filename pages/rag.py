"""Retrieval, from a file to a checked answer."""

import streamlit as st

from workbench.charts.markup import callout
from workbench.errors import InvalidInput
from workbench.study.rag.desk import Desk
from workbench.study.rag.knobs import RagKnobs
from workbench.study.warm_up import SEARCH, IndexingHandbook
from workbench.ui import rag_views
from workbench.ui.knobs import knob_panel, knobs_of_tab
from workbench.ui.live import prepared, warm
from workbench.ui.pieces import begin_page, progress_bar, show_the_code
from workbench.ui.session import shared_bench, visitors_tenant

TABS = {
    "Search": rag_views.search_view,
    "Chunks": rag_views.chunks_view,
    "Answer": rag_views.answer_view,
    "Score": rag_views.score_view,
    "Indexes": rag_views.indexes_view,
}

begin_page("How does the right passage reach the prompt?")
if st.session_state.pop("show uploads", False):
    st.session_state["corpus"] = "my uploads"
knobs = knob_panel(RagKnobs(), featured=["corpus", *knobs_of_tab(RagKnobs, list(TABS))])
tabs = st.tabs(list(TABS), key="lab", on_change="rerun", bind="query-params")

for tab, (name, view) in zip(tabs, TABS.items(), strict=True):
    if tab.open:
        with tab:
            if not (warm(*SEARCH) and prepared("handbook index", IndexingHandbook)):
                rag_views.recorded_view(name)
                continue
            try:
                desk = Desk(shared_bench(), visitors_tenant(), knobs)
                if name == "Chunks":
                    rag_views.uploader(desk)
                with progress_bar() as progress:
                    index = desk.prepare(progress)
                view(desk, index, knobs)
            except InvalidInput as error:
                st.html(callout("Not yet.", str(error), "alarm"))

show_the_code(
    {
        "Search": "workbench.rag.search",
        "BM25": "workbench.rag.bm25",
        "Vector indexes": "workbench.rag.vectors",
        "Chunking": "workbench.rag.chunking",
        "Ingestion": "workbench.rag.ingestion",
        "Support check": "workbench.rag.support",
    }
)

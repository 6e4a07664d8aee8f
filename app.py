"""The app's entry point: `workbench app`, or `streamlit run app.py`."""

import streamlit as st
from starlette.middleware import Middleware
from starlette.routing import Mount

from workbench.api.mount import LateApi
from workbench.api.operations import operations
from workbench.errors import WorkbenchError
from workbench.ui.door import Door
from workbench.ui.session import closing_bench, is_student, shared_bench, shared_room, visitors_tenant
from workbench.ui.sharing import share_button
from workbench.ui.visitor import VisitorCookie

# In the order in which a newcomer would take them.
PAGES = {
    "": [("playground", "Playground", "forum")],
    "Study": [
        ("interview", "Interview", "school"),
        ("rules", "Rules of thumb", "thumb_up"),
        ("handbook", "Handbook", "menu_book"),
        ("classroom", "Teach", "groups"),
    ],
    "Request": [
        ("gateway", "Gateway", "traffic"),
        ("credits", "Credits", "hourglass_bottom"),
        ("safety", "Safety", "shield"),
        ("privacy", "Privacy", "lock"),
        ("cache", "Cache", "cached"),
        ("rag", "RAG", "manage_search"),
        ("voice", "Voice", "mic"),
    ],
    "Engine": [("batching", "Batching", "view_timeline"), ("decoding", "Decoding", "speed")],
    "Fleet": [
        ("estimator", "Estimator", "calculate"),
        ("cluster", "Cluster", "dns"),
        ("operations", "Operations", "monitor_heart"),
    ],
    "Model's life": [
        ("prompts", "Prompts", "history_edu"),
        ("evaluation", "Evaluation", "rule"),
        ("tuning", "Fine-tuning", "tune"),
        ("training", "Training", "model_training"),
    ],
}
api = LateApi(shared_bench)


def main() -> None:
    # An emoji, since the browser would fetch a Material icon for its tab from Google.
    st.set_page_config("LLM serving workbench", "🔬", layout="wide")
    pages = {
        group: [
            st.Page(f"pages/{name}.py", title=title, icon=f":material/{icon}:", default=name == "playground")
            for name, title, icon in members
        ]
        for group, members in PAGES.items()
    }
    try:
        page = st.navigation(pages, position="top")
        if is_student():
            shared_room().seat(visitors_tenant())
        page.run()
        share_button()
        api.open()  # which also takes up the jobs that a restart left unfinished
    except WorkbenchError as error:
        st.error("The workbench cannot go on.")
        st.text(error)


routes = [Mount("/v1", api), *operations(shared_bench)]
# A callable, not a script: with a script, a first visit by deep link would skip this file.
app = st.App(
    main, routes=routes, lifespan=closing_bench, middleware=[Middleware(Door), Middleware(VisitorCookie)]
)

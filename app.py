"""The app's entry point: `workbench app`, or `streamlit run app.py`."""

import streamlit as st
from starlette.middleware import Middleware

from workbench.api.operations import operations
from workbench.api.routes import api
from workbench.errors import WorkbenchError
from workbench.ui.door import Door
from workbench.ui.session import closing_bench, is_student, shared_bench, shared_room, visitors_tenant
from workbench.ui.sharing import share_button
from workbench.ui.visitor import VisitorCookie


def main() -> None:
    # An emoji, since the browser would fetch a Material icon for its tab from Google.
    st.set_page_config("LLM serving workbench", "🔬", layout="wide")
    pages = [
        st.Page("pages/playground.py", title="Playground", icon=":material/forum:", default=True),
        st.Page("pages/interview.py", title="Interview", icon=":material/school:"),
        st.Page("pages/rules.py", title="Rules of thumb", icon=":material/thumb_up:"),
        st.Page("pages/handbook.py", title="Handbook", icon=":material/menu_book:"),
        st.Page("pages/batching.py", title="Batching", icon=":material/view_timeline:"),
        st.Page("pages/decoding.py", title="Decoding", icon=":material/speed:"),
        st.Page("pages/gateway.py", title="Gateway", icon=":material/traffic:"),
        st.Page("pages/credits.py", title="Credits", icon=":material/hourglass_bottom:"),
        st.Page("pages/safety.py", title="Safety", icon=":material/shield:"),
        st.Page("pages/privacy.py", title="Privacy", icon=":material/lock:"),
        st.Page("pages/cache.py", title="Cache", icon=":material/cached:"),
        st.Page("pages/rag.py", title="RAG", icon=":material/manage_search:"),
        st.Page("pages/estimator.py", title="Estimator", icon=":material/calculate:"),
        st.Page("pages/cluster.py", title="Cluster", icon=":material/dns:"),
        st.Page("pages/operations.py", title="Operations", icon=":material/monitor_heart:"),
        st.Page("pages/prompts.py", title="Prompts", icon=":material/history_edu:"),
        st.Page("pages/training.py", title="Training", icon=":material/model_training:"),
        st.Page("pages/classroom.py", title="Teach", icon=":material/groups:"),
    ]
    try:
        page = st.navigation(pages, expanded=True)
        if is_student():
            shared_room().seat(visitors_tenant())
        page.run()
        share_button()
    except WorkbenchError as error:
        st.error("The workbench cannot go on.")
        st.text(error)


routes = [api(shared_bench), *operations(shared_bench)]
# A callable, not a script: with a script, a first visit by deep link would skip this file.
app = st.App(
    main, routes=routes, lifespan=closing_bench, middleware=[Middleware(Door), Middleware(VisitorCookie)]
)

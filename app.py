"""The app's entry point: `workbench app`, or `streamlit run app.py`."""

import contextlib
from collections.abc import AsyncIterator

import streamlit as st
from starlette.middleware import Middleware
from starlette.routing import Mount, Route

from workbench.api.hosts import HostCheck, Hosts
from workbench.api.mount import LateApi
from workbench.api.operations import operations
from workbench.core.errors import WorkbenchError
from workbench.core.knobset import told_by_the_app
from workbench.course.classroom.auth import AuthMiddleware
from workbench.settings import Settings
from workbench.ui import launching
from workbench.ui.session import closing_bench, shared_bench
from workbench.ui.visitor import VisitorCookie, open_work
from workbench.workers.heap import keep_trimmed

# The browser would fetch a Material icon from Google, and Streamlit is slow to load its list of emoji.
_ICON = '<svg viewBox="0 0 20 20"><text y="16" font-size="16">&#x1F52C;</text></svg>'
_FIRST_PAGE = ("workbench.ui.frame", "workbench.labs.playground.view")

launching.skip_component_scan()
api = LateApi(shared_bench)


@contextlib.asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    launching.begin(_FIRST_PAGE)
    keep_trimmed()
    async with closing_bench(app):
        with told_by_the_app():
            yield


def main() -> None:
    launching.wait_for_imports()
    from workbench.ui import frame, hooks  # not at the top, where the browser would wait for them

    st.set_page_config("LLM serving workbench", _ICON, layout="wide", initial_sidebar_state=270)
    try:
        page = frame.menu()
        if classroom := hooks.classroom():
            classroom.seat_student()
        page.run()
        api.open()  # which also takes up the jobs that a restart left unfinished
    except WorkbenchError as error:
        st.error("The workbench cannot go on.")
        st.text(error)


routes = [
    Mount("/v1", api),
    *operations(shared_bench),
    Route("/visitor", open_work, methods=["POST"]),
    Route("/painted", launching.note_paint, methods=["POST"]),
]
hosts = Hosts(st.get_option("server.address") or "0.0.0.0", Settings())
# A callable, not a script: with a script, a first visit by deep link would skip this file.
app = st.App(
    main,
    routes=routes,
    lifespan=lifespan,
    middleware=[Middleware(HostCheck, hosts), Middleware(AuthMiddleware), Middleware(VisitorCookie)],
)

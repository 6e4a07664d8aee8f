"""What surrounds every lab: its question, tabs, notices and footer, and the menu. They read the manifests."""

import contextlib
import inspect
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from typing import ParamSpec

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from workbench.charts.markup import callout
from workbench.core.errors import WorkbenchError
from workbench.core.knobset import already_told
from workbench.core.notices import collecting
from workbench.core.resources import NOTEBOOKS
from workbench.experiments.export import as_json
from workbench.experiments.manifest import manifests
from workbench.ui import address, hooks
from workbench.ui.actions import notices
from workbench.ui.carrying import carry_button
from workbench.ui.display import display_button, dress_page
from workbench.ui.memory import keeping
from workbench.ui.onward import where_next
from workbench.ui.opening import show_opening
from workbench.ui.predictions import committed, predict_again_button, record_button
from workbench.ui.screen import Screen, screen
from workbench.ui.search import search_button
from workbench.ui.sharing import share_button
from workbench.ui.unused import tell_of_unknown_parameters, tell_of_unused_knobs

Arguments = ParamSpec("Arguments")


def menu() -> StreamlitPage:
    groups: dict[str, list[StreamlitPage]] = {}
    for name, lab in manifests().items():
        icon = f":material/{lab.menu.icon}:"
        page = st.Page(
            f"pages/{name}.py",
            title=lab.title,
            icon=icon,
            default=not groups,
            visibility="hidden" if lab.menu.under else "visible",
        )
        groups.setdefault(lab.menu.group, []).append(page)
    return st.navigation(groups, position="top")


@contextlib.contextmanager
def lab_page(name: str, *, heading: bool = True) -> Iterator[None]:
    address.arrive(name)
    st.session_state["screen"] = Screen(name)
    dress_page()
    if heading:
        with st.container(horizontal=True, vertical_alignment="top", gap="small"):
            st.subheader(screen().lab.question, anchor=False)
            _same_subject(name)
    above = st.container(key="notices")
    with above:
        if news := notices():
            st.html(news)
        tell_of_unknown_parameters()
    classroom = hooks.classroom()
    if classroom:
        classroom.above_page()
    with st.container(), already_told(), collecting() as passed_over:  # it explains its knobs beside them
        yield
    for text in passed_over:
        above.html(callout("Note.", text, "caution"))
    if classroom:
        classroom.below_page()
    _footer()
    with st.sidebar.container(key="unused-knobs"):
        tell_of_unused_knobs()
    with st.sidebar.container(key="tools", horizontal=True, gap="xsmall"):
        search_button()
        share_button()
        record_button()
        display_button()
        carry_button()


def _same_subject(name: str) -> None:
    subject = manifests()[name].menu.under or name
    pages = {other: lab for other, lab in manifests().items() if subject in (other, lab.menu.under)}
    for other, lab in pages.items() if len(pages) > 1 else ():
        st.page_link(f"pages/{other}.py", label=lab.title, icon=f":material/{lab.menu.icon}:")


def show_tabs(
    views: Mapping[str, Callable[Arguments, object]], *arguments: Arguments.args, **named: Arguments.kwargs
) -> None:
    """Only the open tab's view runs, and only once its prediction has been made."""
    page = screen()
    titles = list(screen().lab.tabs)
    place = st.container()
    topic = page.page
    if len(titles) > 1:
        tabs = place.tabs(titles, **address.choosing(page.tab_parameter, titles))
        place = tabs[titles.index(page.tab_title)]
        topic = f"{topic}?{page.tab_parameter}={page.tab_title}"

    def show_view() -> None:
        try:
            views[page.tab_title](*arguments, **named)
        except WorkbenchError as error:
            st.html(callout("It could not run.", str(error), "alarm"))

    # The opening stands first, but how much of it is drawn depends on whether a prediction is being asked.
    with place:
        opening = st.container(key="opening")
        if page.tab.predict is None:
            show_view()  # which may ask a question of its own
        is_due = page.tab.predict is not None and committed(topic, page.tab.predict)
        with opening:
            show_opening()
        if is_due:
            show_view()


def show_the_code(sources: Mapping[str, str]) -> None:
    """The running code itself, by title and "module:name"."""
    opened = keeping(address.widget_key("code"), False)
    expander = st.expander("Show the code", icon=":material/code:", **opened)
    if expander.open:
        part = keeping(address.widget_key("part"), next(iter(sources)), sources)
        source = sources[expander.pills("Part", list(sources), required=True, **part) or ""]
        expander.caption(f"`{source}`")
        expander.code(inspect.getsource(pkgutil.resolve_name(source)), language="python")


def _footer() -> None:
    page = screen()
    lab = screen().lab
    if lab.code:
        show_the_code(lab.code)
    with st.container(horizontal=True, gap="medium"):
        predict_again_button()
        if (data := page.data) is not None:
            name = "-".join([page.page, *page.tab_title.lower().replace(",", "").split()])
            _download("Download the data", lambda: as_json(data), f"{name}.json")
        if notebook := page.tab.notebook or lab.notebook:
            _download(f"Notebook: {notebook}", (NOTEBOOKS / notebook).read_bytes, notebook)
    where_next()


def _download(label: str, make: Callable[[], bytes], name: str) -> None:
    st.download_button(label, make, name, icon=":material/download:", type="tertiary", on_click="ignore")

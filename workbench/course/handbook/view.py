"""The articles that retrieval searches, to read."""

import re

import streamlit as st

from workbench.charts.markup import tag
from workbench.core.articles import handbook_articles
from workbench.course.handbook.articles import contents, diagrams
from workbench.experiments.manifest import manifests
from workbench.ui import address
from workbench.ui.pieces import escaped, lab_links, prose


def show() -> None:
    name = address.get("article")
    if name not in handbook_articles():
        st.subheader(manifests()["handbook"].question, anchor=False)
        with st.container(horizontal=True, gap="medium"):
            for group, names in contents().items():
                with st.container(width=215):
                    _list(group, names)
        return
    with st.sidebar:
        _turn_to(None, "Contents", "sidebar", icon=":material/arrow_back:")
        for group, names in contents().items():
            _list(group, names)
    with st.container(width=760):
        _article(name)


def _list(group: str, names: list[str]) -> None:
    st.caption(group)
    for name in names:
        title = escaped(handbook_articles()[name].title)
        _turn_to(name, f"**{title}**" if name == address.get("article") else title, "list")


def _article(name: str) -> None:
    article = handbook_articles()[name]
    order = [one for names in contents().values() for one in names]
    anchors = {heading: re.sub(r"\W+", "-", heading.lower()) for heading, _ in article.sections if heading}
    st.subheader(escaped(article.title), anchor=False)
    links = (
        part for heading, anchor in anchors.items() for part in (" · ", tag("a", heading, href=f"#{anchor}"))
    )
    st.html(tag("nav", "On this page", *links, class_="wb-quiet"))
    for index, (heading, text) in enumerate(article.sections):
        if heading:
            st.subheader(escaped(heading), anchor=anchors[heading])
        prose(text)
        if index == 1 and (diagram := diagrams().get(name)):
            st.mermaid_chart(diagram.mermaid, alt=diagram.caption)
            st.caption(diagram.caption)
    lab_links({f"Try it: {lab.title}": page for page, lab in manifests().items() if name in lab.articles})
    for following in order[order.index(name) + 1 :][:1]:
        _turn_to(following, f"Next: {escaped(handbook_articles()[following].title)}", "next")


def _turn_to(name: str | None, label: str, place: str, icon: str | None = None) -> None:
    turn = ({"article": name},)
    st.button(label, f"turn-{place}-{name}", on_click=address.update, args=turn, type="tertiary", icon=icon)

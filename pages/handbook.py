"""The articles that retrieval searches, to read."""

import streamlit as st

from workbench.study.handbook import handbook_articles
from workbench.ui.pieces import begin_page, prose

articles, linked = handbook_articles(), st.query_params.get("article", "")
names = list(articles)
begin_page("What would you like to read about?")
name = st.selectbox(
    "Article",
    names,
    names.index(linked if linked in names else "the-five-layers"),
    format_func=lambda name: articles[name].title,
    key="chosen article",
    on_change=lambda: st.query_params.update(article=st.session_state["chosen article"]),
    label_visibility="collapsed",
    width=760,
)
with st.container(width=760):
    prose(articles[name].body.replace("\n## ", "\n##### "))

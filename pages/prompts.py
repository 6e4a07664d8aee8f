"""A prompt's life: edit it, compare it, review it and release it."""

import streamlit as st

from workbench.charts import prompts
from workbench.charts.markup import tag
from workbench.study.prompts import ROLES, add_sample
from workbench.ui.pieces import begin_page, show_refusal, show_the_code
from workbench.ui.prompt_views import compare_versions, edit_view, new_prompt_view
from workbench.ui.session import remembered, shared_bench, tenant

begin_page("How does a changed prompt reach production safely?")
remembered("sample prompt", lambda: add_sample(shared_bench(), tenant()))
who = st.sidebar.pills(
    "Act as",
    ROLES,
    default="editor",
    required=True,
    wrap=True,
    help="Editors write, reviewers approve, viewers read, and the owner gives roles.",
)
registry = shared_bench().prompts(tenant=tenant(), who=who)
entries = {entry.name: entry for entry in registry.find()}
name = st.sidebar.selectbox("Prompt", entries, help="Those in which this person has a role.")
with st.container():
    show_refusal()
versions, compare, audit, new = st.tabs(
    ["Versions", "Compare", "Audit trail", "New prompt"], key="lab", on_change="rerun", bind="query-params"
)

if name and (entry := entries[name]):
    numbers = range(entry.latest, 0, -1)
    chosen = st.sidebar.selectbox("Version (B)", numbers, format_func="v{}".format)
    if versions.open:
        with versions:
            tags = ", ".join(entry.tags) or "none"
            about = f"Owned by {entry.owner}. Use case: {entry.use_case or 'none'}. Tags: {tags}."
            st.html(tag("div", about, class_="wb-quiet"))
            edit_view(registry, entry, chosen)
            st.html(prompts.versions(entry, registry.history(name)))
            st.caption(
                "A version never changes. A label points at one, so a rollback is just moving prod back."
            )
    if compare.open:
        prod = entry.labels.get("prod", chosen)
        usual = numbers.index(registry.get(name, chosen).parent or chosen if prod == chosen else prod)
        other = st.sidebar.selectbox("Against (A)", numbers, usual, format_func="v{}".format)
        with compare:
            compare_versions(registry, entry, other, chosen)
    if audit.open:
        audit.html(prompts.trail(registry.audit(name)))
if new.open:
    with new:
        new_prompt_view(registry, who)

show_the_code(
    {
        "Templates": "workbench.prompts.template",
        "The registry": "workbench.prompts.registry",
        "In the pipeline": "workbench.prompts.stage",
    }
)

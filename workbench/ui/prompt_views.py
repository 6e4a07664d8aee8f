"""The Prompts page's tabs. They leave every rule to the registry, and show its refusals."""

import streamlit as st

from workbench.charts import comparison
from workbench.charts.exchange import exchange
from workbench.charts.markup import tag
from workbench.prompts.entry import LABELS, Entry
from workbench.prompts.registry import Registry
from workbench.study.prompts import ASKING, QUESTION, VARIABLES, share
from workbench.study.takeaways import about_comparison
from workbench.ui.compare_view import stream_side
from workbench.ui.pieces import attempt, takeaway
from workbench.ui.session import shared_bench, tenant


def edit_view(registry: Registry, entry: Entry, number: int) -> None:
    left, right = st.columns([3, 2], gap="medium")
    with left.form(f"edit {entry.name} {number}", border=False):
        text = st.text_area(
            f"Template of v{number}",
            registry.get(entry.name, number).text,
            height=130,
            help="{{name}} is a variable. With {{input}}, the template wraps the question. Else it is the "
            "system prompt.",
        )
        with st.container(horizontal=True, vertical_alignment="bottom"):
            branch, note = st.text_input("Branch", "main"), st.text_input("Note")
            if st.form_submit_button("Save as new", type="primary"):
                attempt(lambda: registry.save(entry.name, text, base=number, branch=branch, note=note))
    with right:
        st.caption(f"Release v{number}. Try prod before it is approved, then act as the reviewer.")
        if st.button("Approve", icon=":material/verified:"):
            attempt(lambda: registry.approve(entry.name, number))
        with st.container(horizontal=True):
            for label in LABELS:
                if st.button(f"To {label}"):
                    attempt(lambda label=label: registry.label(entry.name, label, number))  # type: ignore[misc]


def new_prompt_view(registry: Registry, who: str) -> None:
    def create() -> None:
        registry.create(name, text, use_case=use_case, tags=[tag for tag in tags.split(",") if tag.strip()])
        share(shared_bench(), name, tenant(), who)

    with st.form("new prompt", border=False):
        name, text = st.text_input("Name"), st.text_area("Template")
        use_case, tags = st.text_input("Use case"), st.text_input("Tags, with commas between")
        if st.form_submit_button("Create"):
            attempt(create)


def compare_versions(registry: Registry, entry: Entry, a: int, b: int) -> None:
    st.code(registry.diff(entry.name, a, b) or "A and B have the same text.", "diff", wrap_lines=True)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        question, variables = (
            st.text_input("Question", QUESTION),
            st.text_input("Variables (JSON)", VARIABLES),
        )
        run = st.button("Run both", type="primary", icon=":material/play_arrow:")
    sides = [ASKING.replace(stored_prompt=f"{entry.name}@{number}", variables=variables) for number in (a, b)]
    slots = [column.container(border=True, height=170).empty() for column in st.columns(2, gap="medium")]
    titles = [tag("b", f"A: v{a}"), tag("b", f"B: v{b}")]
    asked, replies = st.session_state.get("compared versions", (None, []))
    if run or asked != (question, sides):
        replies = [
            stream_side(slot, title, question, knobs)
            for slot, title, knobs in zip(slots, titles, sides, strict=True)
        ]
        st.session_state["compared versions"] = (question, sides), replies
    for slot, title, reply in zip(slots, titles, replies, strict=True):
        tokens = f", {reply.usage.prompt_tokens:,} tokens in and {reply.usage.completion_tokens:,} out"
        slot.html(tag("div", title, tokens, exchange(None, reply)))
    takeaway(about_comparison(replies[0], replies[1]))
    st.html(comparison(replies[0], replies[1], ASKING.daily_requests))

"""The Prompts page's other tabs. They leave every rule to the registry, and show its refusals."""

import sys
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import streamlit as st

from workbench.charts import comparison
from workbench.charts.exchange import exchange
from workbench.charts.markup import callout, tag
from workbench.core.errors import InvalidInput
from workbench.labs.playground.compare_view import run_both
from workbench.labs.playground.takeaways import about_comparison
from workbench.labs.prompts import charts
from workbench.labs.prompts.sample import ASKING, QUESTION, SAMPLE, share
from workbench.labs.prompts.variables_view import variable_boxes
from workbench.prompts.entry import Entry
from workbench.prompts.registry import Registry
from workbench.ui import address
from workbench.ui.actions import action_button
from workbench.ui.memory import keeping, kept, memory
from workbench.ui.pieces import takeaway
from workbench.ui.screen import screen
from workbench.ui.session import shared_bench
from workbench.ui.text_box import text_box
from workbench.ui.versions import Versions
from workbench.ui.workspace import workspace_tenant

_NEW = ("new name", "new use case", "new tags")
_TEMPLATE = "new template"


def new_prompt_view(who: str) -> None:
    def edit(text: str, replaces: Collection[str]) -> None:
        memory()[_TEMPLATE] = kept(_TEMPLATE, Versions).with_current(text, replaces)

    def create() -> None:
        if who not in ("owner", "editor"):
            raise InvalidInput(f"The {who} does not write prompts. Act as the editor or the owner.")
        name, use_case, tags = (memory().get(key, "") for key in _NEW)
        text = st.session_state[_TEMPLATE]  # what this tab shows, whichever tab typed last
        owner = shared_bench().prompts(tenant=workspace_tenant())
        tags = tags.split(",")
        before = {entry.name for entry in owner.find()}
        owner.create(name, text, use_case=use_case, tags=[tag for tag in tags if tag.strip()])
        (created,) = {entry.name for entry in owner.find()} - before  # as the registry spells it
        share(shared_bench(), created, workspace_tenant())
        memory().update(dict.fromkeys(_NEW, ""))
        edit("", [text])
        address.update({"lab": "Versions", "name": created, "version": None, "against": None})

    st.text_input("Name", **keeping("new name", ""))
    text_box(_TEMPLATE, kept(_TEMPLATE, Versions), edit, partial(st.text_area, "Template"), room=sys.maxsize)
    st.text_input("Use case", **keeping("new use case", ""))
    st.text_input("Tags, with commas between", **keeping("new tags", ""))
    action_button(
        "Create",
        "prompt",
        create,
        "Created. The owner owns it, and the others have their roles.",
        type="primary",
    )


def compare_view(registry: Registry, entry: Entry) -> None:
    b = version_choice("Version (B)", "version", entry, entry.latest)
    prod = entry.labels.get("prod", b)
    tenant = workspace_tenant()
    a = version_choice(
        "Against (A)", "against", entry, registry.get(entry.name, b).parent or b if prod == b else prod
    )
    st.code(registry.diff(entry.name, a, b) or "A and B have the same text.", "diff", wrap_lines=True)
    versions = [f"{entry.name}@{number}" for number in (a, b)]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        question = st.text_input("Question", **keeping("prompt question", QUESTION))
        variables, missing = variable_boxes(tenant, versions)
        run = st.button("Run both", type="primary", icon=":material/play_arrow:")
    if missing:
        st.html(callout("Not yet.", f"Give a value for {', '.join(missing)}.", "caution"))
        return
    knobs_a, knobs_b = (ASKING.replace(stored_prompt=version, variables=variables) for version in versions)
    slots = [column.container(border=True, height=170).empty() for column in st.columns(2, gap="medium")]
    titles = [tag("b", f"A: v{a}"), tag("b", f"B: v{b}")]
    wanted = (tenant, question, knobs_a, knobs_b)
    asked, sides = memory().get("compared versions", (None, []))
    if run or asked != wanted:
        sides = run_both(slots, titles, question, (knobs_a, knobs_b), lambda knobs: tenant)
        memory()["compared versions"] = wanted, sides
    first, second = replies = [side.reply for side in sides]
    for slot, title, reply in zip(slots, titles, replies, strict=True):
        tokens = f", {reply.usage.prompt_tokens:,} tokens in and {reply.usage.completion_tokens:,} out"
        slot.html(tag("div", title, tokens, exchange(None, reply)))
    is_the_sample = versions == [f"{SAMPLE}@1", f"{SAMPLE}@2"] and first.cost
    said = replace(
        about_comparison(*sides),
        lesson="A prompt is code: its wording sets the cost and the latency, so version it, review it and "
        "test it.",
        answer=float(second.cost / first.cost) if is_the_sample else None,
    )
    takeaway(said, [reply.to_dict() for reply in replies])
    st.html(comparison(first, second, ASKING.daily_requests))


def audit_view(registry: Registry, entry: Entry) -> None:
    screen().data = records = registry.audit(entry.name)
    st.html(charts.trail(records))


def version_choice(label: str, parameter: str, entry: Entry, default: int) -> int:
    numbers = [str(number) for number in range(entry.latest, 0, -1)]
    if address.get(parameter, numbers[0]) not in numbers:
        missing = (
            f"{entry.name} has no version {address.get(parameter)} in this workspace, so this is v{default}."
        )
        st.html(callout("Not here.", missing, "caution"))
        address.update({parameter: None})
    choice = address.choosing(parameter, numbers, str(default))
    return int(st.sidebar.selectbox(label, numbers, format_func="v{}".format, **choice))

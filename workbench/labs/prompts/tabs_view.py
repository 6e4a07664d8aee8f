"""The Prompts page's other tabs. They leave every rule to the registry, and show its refusals."""

import sys
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import streamlit as st

from workbench.charts import comparison
from workbench.charts.markup import Html, callout, tag
from workbench.core.errors import InvalidInput
from workbench.labs.playground.compare import Compared, Matchup
from workbench.labs.playground.sides_view import run_and_stop, sides_view
from workbench.labs.playground.takeaways import about_comparison
from workbench.labs.prompts import charts
from workbench.labs.prompts.sample import ASKING, QUESTION, SAMPLE, share
from workbench.labs.prompts.variables_view import variable_boxes
from workbench.labs.tuning.names import ModelNames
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
        before = {entry.name for entry in owner.find()}
        owner.create(name, text, use_case=use_case, tags=[one for one in tags.split(",") if one.strip()])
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
    tenant = workspace_tenant()
    b = version_choice("Version (B)", "version", entry, entry.latest)
    a = version_choice("Against (A)", "against", entry, _rival_of(registry, entry, b))
    st.code(registry.diff(entry.name, a, b) or "A and B have the same text.", "diff", wrap_lines=True)
    versions = [f"{entry.name}@{number}" for number in (a, b)]
    controls = st.container(horizontal=True, vertical_alignment="bottom")
    with controls:
        question = st.text_input("Question", **keeping("prompt question", QUESTION))
        variables, missing = variable_boxes(tenant, versions)
    if missing:
        st.html(callout("Not yet.", f"Give a value for {', '.join(missing)}.", "caution"))
        return

    knobs_a, knobs_b = (ASKING.replace(stored_prompt=version, variables=variables) for version in versions)
    matchup = Matchup(question, (knobs_a, knobs_b), (tenant, tenant))
    with controls:
        slot = run_and_stop("compared versions", matchup)
    compared = sides_view(slot, matchup, _titles, ModelNames(shared_bench, [tenant]))
    if compared is None:
        return
    first, second = (side.reply for side in compared.sides)
    said = replace(
        about_comparison(*compared.sides),
        lesson="A prompt is code: its wording sets the cost and the latency, so version it, review it and "
        "test it.",
        answer=_cost_ratio_of_sample(compared),
    )
    takeaway(said, [first.to_dict(), second.to_dict()], final=compared.matchup == matchup)
    st.html(comparison(first, second, ASKING.daily_requests))


def _rival_of(registry: Registry, entry: Entry, number: int) -> int:
    """The version in production, or for that one itself, the version that it was made from."""
    prod = entry.labels.get("prod", number)
    if prod != number:
        return prod
    return registry.get(entry.name, number).parent or number


def _titles(matchup: Matchup) -> list[Html]:
    sides = zip("AB", matchup.knobs, strict=True)
    return [tag("p", tag("b", f"{side}: "), knobs.stored_prompt) for side, knobs in sides]


def _cost_ratio_of_sample(compared: Compared) -> float | None:
    """B's cost over A's, if this is the comparison that the prediction asks about."""
    versions = [knobs.stored_prompt for knobs in compared.matchup.knobs]
    if versions != [f"{SAMPLE}@1", f"{SAMPLE}@2"] or compared.matchup.prompt != QUESTION:
        return None
    first, second = (side.reply for side in compared.sides)
    if not (first.cost and second.cost):  # one of them was refused
        return None
    return float(second.cost / first.cost)


def audit_view(registry: Registry, entry: Entry) -> None:
    records = registry.audit(entry.name)
    screen().data = records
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

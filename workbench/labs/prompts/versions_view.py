"""The Versions tab. A version is shown from the registry alone, and an edit is a draft until it is saved."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

import streamlit as st

from workbench.charts.markup import callout, tag
from workbench.labs.prompts import charts
from workbench.labs.prompts.tabs_view import version_choice
from workbench.prompts.entry import LABELS, EditConflict, Entry, Version
from workbench.prompts.registry import Registry
from workbench.ui import address
from workbench.ui.actions import action_button, notify
from workbench.ui.memory import keeping, kept, memory
from workbench.ui.screen import screen
from workbench.ui.text_box import text_box
from workbench.ui.versions import Versions
from workbench.ui.workspace import workspace_tenant

_TEMPLATE_HELP = (
    "{{name}} is a variable. With {{input}}, the template wraps the question. Else it is the system prompt."
)


@dataclass
class Draft:
    text: str
    # The branches as the editor saw them on beginning. Only one that has moved since then is a conflict.
    heads: dict[str, int] = field(default_factory=dict)
    others: Sequence[str] = ()  # what other tabs made of the same version


def versions_view(registry: Registry, entry: Entry, who: str) -> None:
    number = version_choice("Version", "version", entry, entry.latest)
    version = registry.get(entry.name, number)
    about = (
        f"Owned by {entry.owner}. Use case: {entry.use_case or 'none'}. "
        f"Tags: {', '.join(entry.tags) or 'none'}."
    )
    st.html(tag("div", tag("b", f"{entry.name} v{number}"), " ", tag("span", about, class_="wb-quiet")))

    drafts = kept(f"drafts {workspace_tenant()} {entry.name}", dict[int, Draft])
    left, right = st.columns([3, 2], gap="medium")
    with left:
        st.html(charts.template(version))
        if entry.may_edit(who):
            _editor(registry, entry, version, drafts)
    with right:
        _release(registry, entry.name, number)
        if drafts:
            bases = ", ".join(f"v{base}" for base in sorted(drafts))
            advice = (
                f"An edit of {bases} is waiting for an editor to save it. Until then it is in no version."
            )
            st.html(callout("Unsaved draft.", advice, "caution"))

    history = registry.history(entry.name)
    screen().data = history
    st.html(charts.versions(entry, history))
    st.caption("A version never changes. A label points at one, so a rollback is just moving prod back.")


def _editor(registry: Registry, entry: Entry, base: Version, drafts: dict[int, Draft]) -> None:
    key = f"draft {workspace_tenant()} {entry.name} {base.number}"

    def current() -> Draft:
        return drafts.get(base.number, Draft(base.text, entry.branches))

    def versions() -> Versions:
        return Versions(current().text, current().others)

    def keep(texts: Sequence[str]) -> None:
        if texts:
            drafts[base.number] = Draft(texts[0], current().heads, texts[1:])
        else:
            drafts.pop(base.number, None)

    def edit(text: str, replaces: Collection[str]) -> None:
        others = versions().besides(text, base.text, *replaces)
        keep(others if text == base.text else [text, *others])
        if text != base.text:
            address.update({"version": str(base.number)})  # or a newer version would take the draft's place

    def save() -> None:
        text = st.session_state[key]  # what this tab shows, whichever tab typed last
        _save(registry, entry, base, Draft(text, current().heads))
        keep(versions().besides(text, base.text))

    # With no draft left, as when another tab has saved it, the version's own text is no rival to this tab's.
    stored = versions() if base.number in drafts or key not in st.session_state else Versions()
    widget = partial(st.text_area, f"Your draft, from v{base.number}", height=110, help=_TEMPLATE_HELP)
    text_box(key, stored, edit, widget, room=sys.maxsize)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_input("Branch", **keeping("branch", "main"))
        st.text_input("Note", **keeping("note", ""))
        action_button("Save as new", f"{entry.name} v{base.number}", save, type="primary")


def _save(registry: Registry, entry: Entry, base: Version, draft: Draft) -> None:
    branch = memory().get("branch", "main").strip().lower()
    if draft.text == base.text and branch in entry.branches:
        advice = f"This is the text of v{base.number}. For another version, change it or name a new branch."
        notify("Already saved.", advice, "")
        return
    note = memory().get("note", "")
    try:
        saved = registry.save(
            entry.name, draft.text, base=base.number, head=draft.heads.get(branch), branch=branch, note=note
        )
    except EditConflict as conflict:
        saved = conflict.saved
        notify("Saved on a branch of its own.", str(conflict), "caution")
    else:
        notify("Done.", f"Saved as {entry.name} v{saved.number}, on {branch}.")
    memory()["note"] = ""
    address.update({"version": str(saved.number)})


def _release(registry: Registry, name: str, number: int) -> None:
    it = f"{name} v{number}"
    st.caption(f"Release v{number}. Try prod before it is approved, then act as the reviewer.")
    approve = partial(registry.approve, name, number)
    action_button("Approve", it, approve, f"Approved {it}.", icon=":material/verified:")
    with st.container(horizontal=True):
        for label in LABELS:
            move = partial(registry.label, name, label, number)
            action_button(f"To {label}", it, move, f"{label} now serves {it}.")

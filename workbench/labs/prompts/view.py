"""A prompt's life: edit it, compare it, review it and release it."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from workbench.charts.markup import callout
from workbench.labs.prompts import tabs_view
from workbench.labs.prompts.sample import ROLES, SAMPLE, add_sample, stored_prompts
from workbench.labs.prompts.versions_view import versions_view
from workbench.prompts.entry import Entry
from workbench.prompts.registry import Registry
from workbench.ui import address
from workbench.ui.frame import show_tabs
from workbench.ui.memory import showing
from workbench.ui.session import remembered, shared_bench
from workbench.ui.workspace import workspace_switch, workspace_tenant


def show() -> None:
    bench = shared_bench()
    tenant = workspace_tenant()
    remembered(f"sample prompt of {tenant}", lambda: add_sample(bench, tenant))
    workspace_switch(then_forget=("name", "version", "against"))
    help = "Editors write, reviewers approve, viewers read, and the owner gives roles."
    who = st.sidebar.pills(
        "Act as", ROLES, required=True, wrap=True, help=help, **address.choosing("who", ROLES, "editor")
    )
    # The list is the same for every role, so that changing role never changes the prompt.
    names = list(stored_prompts(bench, tenant)) or [SAMPLE]
    name = address.chosen("name", names, SAMPLE if SAMPLE in names else None)
    if address.get("name", name) != name:
        missing = f"The link's prompt is not in this workspace, so this is {name}."
        st.html(callout("Not here.", f"{missing} A visitor's own prompts are private.", "caution"))
        address.update(dict.fromkeys(("name", "version", "against")))
    others = {"version": None, "against": None}
    st.sidebar.selectbox(
        "Prompt", names, **showing("prompt", name, lambda new: address.update({"name": new, **others}))
    )
    registry = bench.prompts(tenant=tenant, who=str(who))

    def of_the_prompt(view: Callable[[Registry, Entry], None]) -> Callable[[], None]:
        def draw() -> None:
            if entry := next((entry for entry in registry.find() if entry.name == name), None):
                view(registry, entry)
            else:
                st.html(
                    callout(
                        "Not allowed.", f"The {who} has no role in {name}. Act as someone else.", "caution"
                    )
                )

        return draw

    views: dict[str, Callable[[Registry, Entry], None]] = {
        "Versions": partial(versions_view, who=str(who)),
        "Compare": tabs_view.compare_view,
        "Audit trail": tabs_view.audit_view,
    }
    show_tabs(
        {title: of_the_prompt(view) for title, view in views.items()}
        | {"New prompt": lambda: tabs_view.new_prompt_view(str(who))}
    )

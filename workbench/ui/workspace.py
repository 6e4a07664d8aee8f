"""Whose prompts, tuned models and rollouts a page works on: the visitor's own, unless they ask otherwise."""

from collections.abc import Sequence

import streamlit as st

from workbench.ui import address
from workbench.ui.memory import memory, showing
from workbench.ui.screen import screen
from workbench.ui.session import is_student, visitors_tenant

SHARED_TENANT = "demo"
_MINE = "mine"
_SHARED = "shared"


def workspace_tenant() -> str:
    if linked := address.take("workspace").get("workspace"):
        memory()["workspace"] = linked[-1]
    return SHARED_TENANT if memory().get("workspace") == _SHARED and not is_student() else visitors_tenant()


def workspace_switch(then_forget: Sequence[str] = ()) -> None:
    """`then_forget` is the parameters that name things in a workspace."""

    def switch(chosen: str) -> None:
        memory()["workspace"] = chosen
        address.update(dict.fromkeys(then_forget))

    if not is_student():
        help = "Yours is private. The shared one is the tenant demo, which Python and the command line use."
        screen().workspace = _SHARED if workspace_tenant() == SHARED_TENANT else _MINE
        shown = showing("workspace", screen().workspace, switch)
        st.sidebar.pills("Workspace", (_MINE, _SHARED), required=True, help=help, **shown)


def use_shared() -> None:
    memory()["workspace"] = _SHARED

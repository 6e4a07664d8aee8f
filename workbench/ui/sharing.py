"""A link to what is on the screen: its knobs are in the URL already, and its text is added on request."""

from urllib.parse import urlencode, urlsplit

import streamlit as st

from workbench.settings import Settings
from workbench.ui.door import classroom_passes

_SHOWN = "prompt on screen"
_LONGEST_TEXT = 2_000  # servers refuse a very long URL


def linked_prompt(default: str = "") -> str:
    return st.query_params.get("prompt", "").strip() or default


def offer_prompt(text: str) -> None:
    """Kept out of the address bar, and so out of the browser's history, until the reader asks for a link."""
    st.session_state[_SHOWN] = text


def share_button() -> None:
    knobs = {name: st.query_params.get_all(name) for name in st.query_params if name != "attempt"}
    if 0 < len(text := st.session_state.pop(_SHOWN, "")) <= _LONGEST_TEXT and "example" not in knobs:
        knobs["prompt"] = [text]
    here = urlsplit(st.context.url or "")
    site = f"{here.scheme}://{here.netloc}"
    if passes := classroom_passes():
        site, knobs["join"] = Settings().classroom_url or site, [passes.codes["student"]]
    # Opening it reruns the page, since a fragment may have changed the prompt since this was drawn.
    with st.sidebar.popover(
        "Link to this", icon=":material/link:", type="tertiary", key="link", on_change="rerun"
    ):
        st.code(f"{site}{here.path}?{urlencode(knobs, doseq=True)}".removesuffix("?"), None, wrap_lines=True)
        st.caption(
            "It holds this page's knobs and prompt" + (", and the class's passcode." if passes else ".")
        )

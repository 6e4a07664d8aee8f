"""A link to what is on the screen. Its text stays out of the address bar, and so out of the history."""

from urllib.parse import urlencode, urlsplit

import streamlit as st

from workbench.settings import Settings
from workbench.ui import address, hooks
from workbench.ui.screen import screen

_LONGEST_TEXT = 7_000  # once encoded: proxies refuse a URL of over 8 kB


def share_button() -> None:
    # Opening it reruns the page, since a fragment may have changed the text since this was drawn.
    popover = st.popover(
        "Link to this", icon=":material/link:", type="tertiary", key="link", on_change="rerun"
    )
    if not popover.open:
        return
    parameters = address.public_parameters()
    if screen().workspace:
        parameters["workspace"] = [screen().workspace]
    holds = "It holds this page's tab and knobs"
    if "shape" in parameters:
        holds += ", your model's sizes"
    if "edits" in parameters:
        holds += ", your edits of models and GPUs"
    text = screen().shared
    if len(urlencode(text, doseq=True)) > _LONGEST_TEXT:
        holds += ", but the text is too long for a link"
    elif text:
        parameters = parameters | text
        holds = f"{holds}, and your {'conversation' if 'said' in text else 'prompt'}"
    here = urlsplit(st.context.url or "")
    site = f"{here.scheme}://{here.netloc}"
    if classroom := hooks.classroom():
        site = Settings().classroom_url or site
        parameters["join"] = [classroom.join_code]
        holds += ". It also holds the class's passcode"
    link = f"{site}{here.path}?{urlencode(parameters, doseq=True)}".removesuffix("?")
    popover.code(link, None, wrap_lines=True)
    popover.caption(f"{holds}. Your files and your own workspace stay private.")

"""A text box whose text another tab may also be editing. It shows the other version, and the reader chooses.

Only the reader's own click changes what is in the box. A browser ignores a new value while it is being typed
in, so after any other change the server could not know which text the next edit began from.
"""

import hashlib
import threading
from collections.abc import Callable, Collection

import streamlit as st

from workbench.charts.markup import callout, tag
from workbench.ui.versions import Versions, joined

Save = Callable[[str, Collection[str]], object]  # a text, and the versions that it replaces


class _Box:
    """What one tab last saved or began from."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._tried: set[str] = set()  # a save that was cut short may still have stored its text
        self._saving = threading.Lock()  # a run that is being replaced overlaps with the next

    def store(self, text: str, save: Save, also_replaces: Collection[str] = ()) -> None:
        with self._saving:
            self._tried.add(text)
            save(text, {self.text, *self._tried, *also_replaces})
            self.text = text
            self._tried.clear()


def text_box(
    key: str, stored: Versions, save: Save, widget: Callable[..., str | None], *, room: int | None = None
) -> str:
    """`widget` is a text input or area with its label. Versions are joined only if they fit in its `room`."""
    is_new = key not in st.session_state
    if is_new:
        st.session_state[f"{key} box"] = _Box(stored.current)
    box: _Box = st.session_state[f"{key} box"]

    def changed() -> None:
        if (typed := st.session_state[key]) != box.text:
            box.store(typed, save)

    def choose(other: str, choice: Callable[[str], str]) -> None:
        chosen = choice(st.session_state[key])
        st.session_state[key] = chosen
        box.store(chosen, save, [other])

    text = widget(value=box.text, key=key, on_change=changed) or ""
    if is_new:
        box.text = text  # a tab that has reconnected brings the text that it had
    elif text != box.text:  # a quick second click can end a run before its callback
        stored = stored.with_current(text, [box.text])
        box.store(text, save)
    # Always there, so that what follows keeps its place, and a box that is being typed in keeps the focus.
    with st.container():
        for other in stored.besides(text):
            _offer(key, other, choose, can_join=room is not None and len(joined(text, other)) <= room)
    return text


def _offer(
    key: str, other: str, choose: Callable[[str, Callable[[str], str]], None], *, can_join: bool
) -> None:
    choices: dict[str, Callable[[str], str]] = {}
    if can_join:
        choices["Join the two"] = lambda mine: joined(mine, other)
    choices["Use the other version"] = lambda mine: other
    choices["Discard the other version"] = lambda mine: mine
    # The keys name the version, so a late click cannot discard the next one.
    name = hashlib.sha256(other.encode(errors="replace")).hexdigest()[:12]
    with st.container(border=True):
        st.html(
            callout("Another tab saved a different version.", "Both are kept until you choose.", "caution")
        )
        st.html(tag("div", other, class_="wb-quote"))
        with st.container(horizontal=True):
            for label, choice in choices.items():
                st.button(label, f"{key} {label} {name}", on_click=choose, args=(other, choice))

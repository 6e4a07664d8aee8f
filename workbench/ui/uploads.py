"""Uploads that outlast their tab. A file that cannot be read says why, and leaves the last good one."""

import functools
import threading
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from workbench.charts.markup import callout, tag
from workbench.core.errors import WorkbenchError
from workbench.core.notices import collecting
from workbench.ui.memory import memory
from workbench.ui.session import remembered

Content = TypeVar("Content")


@dataclass(frozen=True, eq=False)
class File(Generic[Content]):
    """Equal only to itself, so the same file uploaded again is a new input."""

    name: str
    content: Content
    notices: Sequence[str] = ()
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


def kept_file(
    label: str, key: str, read: Callable[[str, bytes], Content], most_bytes: int, **options: Any
) -> File[Content] | None:
    """`read` is given the file's name and bytes."""
    arguments = emptying(key, functools.partial(keep_file, key, read))
    st.file_uploader(label, max_upload_size=most_bytes // 2**20, **arguments, **options)
    if problem := memory().get(f"{key} problem"):
        st.html(callout("That file was not read.", problem, "alarm"))
    file: File[Content] | None = memory().get(key)
    if file:
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            st.html(tag("span", "In use: ", tag("b", file.name), class_="wb-text"), width="content")
            forget = {key: None, f"{key} problem": ""}
            st.button(
                "Remove", f"remove {file.id}", on_click=memory().update, args=(forget,), type="tertiary"
            )
        for text in file.notices:
            st.html(callout("Note.", text, "caution"))
    return file


def sending_only_the_start(most_bytes: int) -> DeltaGenerator:
    """For an uploader of files whose header is all that is read. frame.js cuts them before they are sent."""
    return st.container(key=f"first-bytes-{most_bytes}")


def keep_file(key: str, read: Callable[[str, bytes], object], upload: Any) -> None:
    try:
        with collecting() as notices:
            content = read(upload.name, upload.getvalue())
        memory().update({key: File(upload.name, content, notices), f"{key} problem": ""})
    except WorkbenchError as error:
        problem = str(error)
        if upload.name not in problem:
            problem = f"{upload.name}: {problem}"
        memory()[f"{key} problem"] = problem


class _Uploader:
    """It is emptied by giving its widget a new key."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._taken = 0
        self._handing_over = threading.Lock()  # a run that is being replaced overlaps with the next

    @property
    def key(self) -> str:
        return f"{self._name} {self._taken}"

    def hand_over(self, take: Callable[[Any], object]) -> None:
        with self._handing_over:
            if uploaded := st.session_state.get(self.key):
                take(uploaded)
                self._taken += 1


def emptying(key: str, take: Callable[[Any], object]) -> dict[str, Any]:
    """The arguments for an uploader that hands over what it gets, and is then empty for the next."""
    uploader = remembered(f"{key} uploader", lambda: _Uploader(key))
    uploader.hand_over(take)  # a newer run can end a callback half-way, and Streamlit does not call it again
    return {"key": uploader.key, "on_change": lambda: uploader.hand_over(take)}

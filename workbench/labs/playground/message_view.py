"""The chat's message box. A photo goes with the next question, and any other file becomes a document."""

from typing import Any

import streamlit as st

from workbench.charts.markup import callout, picture, tag
from workbench.core.errors import WorkbenchError
from workbench.core.pictures import MAX_IMAGE_BYTES, MAX_IMAGES
from workbench.labs.playground.photos import Photo, is_photo, read_photo
from workbench.labs.playground.session_view import WAITING_PHOTOS
from workbench.labs.rag import uploads_view
from workbench.labs.rag.uploads import UPLOADS
from workbench.rag.readers import MAX_FILE_BYTES
from workbench.ui.memory import kept, memory

_BOX = "message"
_TYPED = "typed question"
_PROBLEM = "why a photo was not read"


def message_box() -> None:
    st.chat_input(
        "Ask anything, or drop in a photo or a document",
        key=_BOX,
        accept_file="multiple",
        max_upload_size=max(MAX_FILE_BYTES, MAX_IMAGE_BYTES) // 2**20,
        on_submit=_submitted,
    )
    uploads_view.take_in(then={"collection": UPLOADS, "rag": None})
    # These are always there, so that they are cleared at once, and what is below keeps its place.
    refusal = st.empty()
    attached = st.empty()
    if problem := memory().get(_PROBLEM):
        refusal.html(callout("That photo was not read.", problem, "alarm"))
    waiting = memory().get(WAITING_PHOTOS)
    if waiting and _TYPED not in memory():
        with attached:
            _show_waiting(waiting)


def take_message() -> tuple[str, list[Photo]]:
    """What the visitor has just sent, if anything. Photos wait until there is a question about them."""
    text = memory().pop(_TYPED, "")
    if not text:
        return "", []
    return text, memory().pop(WAITING_PHOTOS, [])


def receive(text: str, files: list[Any]) -> bool:
    """Returns whether the text will be sent. A question about a photo that was not read is held back."""
    photos = [file for file in files if is_photo(file.name, file.type)]
    uploads_view.receive([file for file in files if not is_photo(file.name, file.type)])

    waiting = kept(WAITING_PHOTOS, list[Photo])
    problems = []
    for file in photos:
        if len(waiting) >= MAX_IMAGES:
            problems.append(f"A message may have {MAX_IMAGES} photos at most.")
            break
        try:
            waiting.append(read_photo(file.name, file.getvalue()))
        except WorkbenchError as error:
            problems.append(str(error))
    memory()[_PROBLEM] = " ".join(problems)
    if text and not problems:
        memory()[_TYPED] = text
    return not problems


def _submitted() -> None:
    message = st.session_state[_BOX]
    if not receive(message.text, message.files):
        st.session_state[_BOX] = message.text  # back in the box, to be sent with another photo


def _show_waiting(waiting: list[Photo]) -> None:
    thumbnails = [picture(photo.thumbnail.url, "A photo that you attached", 48) for photo in waiting]
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.html(tag("div", *thumbnails), width="content")
        st.caption("Attached. Type your question about it.", width="content")
        st.button("Remove", "remove photos", on_click=waiting.clear, type="tertiary")

"""Take a visitor's documents in, from whichever page they were dropped on."""

from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st

from workbench.charts.markup import callout
from workbench.core.errors import Refused, WorkbenchError
from workbench.core.indexing import Indexing
from workbench.labs.rag.uploads import UPLOADS, Added, add_uploads
from workbench.rag.sources import Upload
from workbench.ui import address
from workbench.ui.actions import action_button, notify
from workbench.ui.memory import kept, memory
from workbench.ui.pieces import progress_bar
from workbench.ui.session import shared_bench, visitors_tenant

_WAITING = "waiting documents"
_REFUSED = "refused documents"
_REFUSAL = "why documents were refused"
_PROBLEMS = "documents left out"
_WARNINGS = "warnings about documents"
_MOST_IN_VIEW = 4  # more than these scroll
_TALLEST_PX = 260


def receive(files: Sequence[Any]) -> None:
    """They wait here until they are indexed, so that a click meanwhile does not lose them."""
    kept(_WAITING, list[Upload]).extend(Upload(file.name, file.getvalue()) for file in files)


def take_in(then: Mapping[str, str | None], indexing: Indexing | None = None) -> None:
    """`then` is the knobs that turn the page to them."""
    files = list(memory().get(_WAITING, ()))
    if not files:
        _offer_the_refused()
        return
    waiting = memory()[_WAITING]
    added = Added([], [], [], [])
    with progress_bar() as progress:
        try:
            added = add_uploads(shared_bench(), visitors_tenant(), files, progress, indexing)
        except Refused as refusal:
            kept(_REFUSED, list[Upload]).extend(files)
            memory()[_REFUSAL] = str(refusal)
        except WorkbenchError as error:
            added.problems.append(str(error))
        kept(_PROBLEMS, list[str]).extend(added.problems)
        kept(_WARNINGS, list[str]).extend(added.warnings)
        del waiting[: len(files)]
    if added.names:
        text = f"{', '.join(added.names)}. Only you can search your documents. {' '.join(added.notes)}"
        if added.warnings:
            notify("Added, with warnings.", text, "caution")
        else:
            notify("Added", text)
        address.update(then)
    st.rerun()


def show_what_was_lost() -> None:
    """It stays until it is dismissed, since it explains why a later question finds nothing."""
    problems = dict.fromkeys(memory().get(_PROBLEMS, ()))
    warnings = dict.fromkeys(memory().get(_WARNINGS, ()))
    if not problems and not warnings:
        return
    with st.container(height=_TALLEST_PX if len(problems) + len(warnings) > _MOST_IN_VIEW else "content"):
        for problem in problems:
            st.html(callout("Left out.", problem, "alarm"))
        for warning in warnings:
            st.html(callout("Not all of it was read.", warning, "caution"))
    action_button("Dismiss", _WARNINGS, lambda: memory().update({_PROBLEMS: [], _WARNINGS: []}))


def _offer_the_refused() -> None:
    """A limit passes and credit can be added, so the files are kept until the visitor gives up on them."""
    refused = memory().get(_REFUSED)
    if not refused:
        return
    names = ", ".join(dict.fromkeys(file.name for file in refused))
    st.html(callout("Not added yet.", f"{names}. {memory()[_REFUSAL]}", "alarm"))
    with st.container(horizontal=True):
        action_button("Try again", _REFUSED, _queue_the_refused)
        action_button("Discard", _REFUSED, refused.clear)


def _queue_the_refused() -> None:
    kept(_WAITING, list[Upload]).extend(memory().pop(_REFUSED, ()))


def has_documents() -> bool:
    return bool(shared_bench().instruments.library.digests(visitors_tenant(), UPLOADS))

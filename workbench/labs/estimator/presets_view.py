"""A visitor's models and edits in a page's address, and the notices of what a link brought or lacks.

A link's model joins its reader's list. A link's edits are only offered, since they would otherwise replace
the reader's own.
"""

from typing import Any

import streamlit as st

from workbench.charts.markup import callout
from workbench.core.errors import InvalidInput
from workbench.core.formatting import dollars
from workbench.experiments import carried
from workbench.experiments.carried import Edits
from workbench.labs.estimator.own_presets import (
    MOST_MODELS,
    PRICE,
    add_model,
    keep_edits,
    own_edits,
    own_models,
    presets,
    unedited_presets,
)
from workbench.sim.hardware import Hardware
from workbench.sim.knobs import ReplicaKnobs
from workbench.sim.model_files import is_hub_name
from workbench.ui import address
from workbench.ui.knobs import set_knobs
from workbench.ui.memory import kept, memory
from workbench.ui.screen import screen

_RELEASED_NAME = "your config.json"  # in links that were made before they carried the model


def page_presets() -> Hardware:
    """For a page to call once, before it draws its knobs. It says which presets are the visitor's own."""
    _forget_removed_upload()
    with st.container():  # so that a notice that comes or goes does not redraw the rest of the page
        _take_linked_models()
        _offer_linked_edits()
        _say_what_is_edited()
    return presets()


def _written() -> set[str]:
    """What this visitor's own pages have put in their addresses. Anything else came from a link."""
    return kept("presets in addresses", set[str])


def _forget_removed_upload() -> None:
    if memory().get("config") is None and (name := memory().pop("latest upload", None)):
        own_models().pop(name, None)
        if address.get("model") == name:
            address.update({"model": None, "shape": None})


def _take_linked_models() -> None:
    for text in address.parameters().get("shape", [])[:MOST_MODELS]:
        try:
            add_model(carried.unpack_model(text))
        except InvalidInput as error:
            st.html(callout("The link's model was not read.", str(error), "alarm"))

    models = own_models()
    chosen = {address.get(name) for name in address.parameters() if name.endswith("model")}
    own = sorted(chosen & {*models})
    address.update({"shape": [carried.pack_model(models[name]) for name in own] or None})

    # The name stays in the address, and so does this notice, until the reader picks a model.
    for name in sorted(chosen - {*models}):
        if name.startswith(carried.UPLOADED) or name == _RELEASED_NAME:
            missing = (
                f"This link names “{name}”, but does not carry its sizes. The figures below are of the model "
                "in the sidebar. Upload that config.json to see its own."
            )
            st.html(callout("This is not the link's model.", missing, "alarm"))
        elif is_hub_name(name) and name not in presets().models:
            not_fetched = (
                f"This link names “{name}”, but a page fetches nothing from Hugging Face. The figures below "
                "are of the model in the sidebar. Download the config.json from that model's Files tab, and "
                "upload it on the Estimator or the Planner."
            )
            st.html(callout("This is not the link's model.", not_fetched, "alarm"))


def _offer_linked_edits() -> None:
    own = carried.pack(own_edits()) if own_edits() else None
    text = address.get("edits")
    if not text or text == own or text in _written():
        address.update({"edits": own})
        _written().add(own or "")
        return

    def settle(edits: Edits) -> None:
        keep_edits(edits)
        address.update({"edits": None})

    try:
        theirs = carried.unpack_edits(text)
        merged = {kind: own_edits().get(kind, {}) | theirs.get(kind, {}) for kind in {*own_edits(), *theirs}}
        carried.with_edits(unedited_presets(), merged)
    except InvalidInput as error:
        st.html(callout("The link's edits were not read.", str(error), "alarm"))
        address.update({"edits": None})
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        changes = _in_words(theirs) or "They are of presets that this workbench does not have."
        st.html(
            callout("This link was made with edits that the figures below leave out.", changes, "caution")
        )
        st.button("Use them", on_click=settle, args=(merged,))
        st.button("Leave them out", on_click=settle, args=(own_edits(),), type="tertiary")


def _say_what_is_edited() -> None:
    if changes := _in_words(own_edits()):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.html(callout("Your edits are in use.", changes))
            st.button("Undo my edits", on_click=keep_edits, args=({},), type="tertiary")


def _in_words(edits: Edits) -> str:
    unedited = unedited_presets().model_dump()
    return " ".join(
        _edit_in_words(name, field, value, unedited[kind][name].get(field))
        for kind, named in edits.items()
        for name, values in named.items()
        for field, value in values.items()
        if name in unedited[kind]
    )


def _edit_in_words(name: str, field: str, value: Any, before: Any) -> str:
    if field == PRICE:
        return f"{name} costs {dollars(float(value))} per hour, in place of {dollars(before)}."
    return f"{name} has {field} {value}, in place of {before}."


def say_what_was_changed(asked: ReplicaKnobs, used: ReplicaKnobs) -> None:
    if changed := asked.differences(used):
        with st.container(horizontal=True, vertical_alignment="center"):
            instead = f"This is the nearest design that works: {used.describe(changed)}."
            st.html(callout(f"{asked.model} does not fit as set.", instead, "caution"))
            if not screen().is_embedded:  # a lesson's knobs are not in the address
                values = {name: getattr(used, name) for name in changed}
                st.button("Use these knobs", on_click=set_knobs, args=(values,))

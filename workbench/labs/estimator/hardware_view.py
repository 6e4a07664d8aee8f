"""The presets behind an estimate, which the reader can edit or add to.

Uploads and edits are in the visitor's memory, so every page that picks a model or prices a GPU has them.
Each such page also writes them into its address. A link's model joins its reader's list. A link's edits are
only offered, since they would otherwise replace the reader's own.
"""

import copy
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import streamlit as st

from workbench.charts.markup import callout
from workbench.core.errors import InvalidInput
from workbench.core.formatting import dollars
from workbench.experiments import carried
from workbench.experiments.carried import Edits, Kind
from workbench.labs.estimator.model_upload import shape_in_upload
from workbench.settings import Settings
from workbench.sim.hardware import Gpu, Hardware, current_hardware
from workbench.sim.knobs import ReplicaKnobs
from workbench.sim.model_config import MAX_CONFIG_BYTES
from workbench.sim.shape import Shape
from workbench.ui import address
from workbench.ui.knobs import set_knobs
from workbench.ui.memory import kept, memory
from workbench.ui.screen import screen
from workbench.ui.uploads import kept_file

Row = dict[str, Any]

_EDITS = "edited presets"
_PRICE = "dollars_per_hour"
_MOST_MODELS = 20  # of one visitor's own. Past that the oldest goes, and its link still brings it back.
_RELEASED_NAME = "your config.json"  # in links that were made before they carried the model


def presets() -> Hardware:
    """With this visitor's models and edits. A lesson quotes the presets' own figures, so it has neither."""
    if screen().is_embedded:
        return current_hardware(Settings().home)
    return carried.with_edits(_unedited(), _edits())


def page_presets() -> Hardware:
    """For a page to call once, before it draws its knobs. It says which presets are the visitor's own."""
    _forget_removed_upload()
    with st.container():  # so that a notice that comes or goes does not redraw the rest of the page
        _take_linked_models()
        _offer_linked_edits()
        _say_what_is_edited()
    return presets()


def is_edited(hardware: Hardware) -> bool:
    return hardware != _unedited() and not screen().is_embedded


def _edits() -> Edits:
    edits: Edits = memory().get(_EDITS, {})
    return edits


def _own_models() -> dict[str, Shape]:
    return kept("own models", dict[str, Shape])


def _add_model(shape: Shape) -> str:
    models = _own_models()
    name = carried.name_of(shape)
    models.setdefault(name, shape)
    while len(models) > _MOST_MODELS:
        del models[next(iter(models))]
    return name


def _unedited() -> Hardware:
    hardware = current_hardware(Settings().home)
    for name, shape in _own_models().items():
        hardware = hardware.with_model(name, shape)
    return hardware


def _written() -> set[str]:
    """What this visitor's own pages have put in their addresses. Anything else came from a link."""
    return kept("presets in addresses", set[str])


def _forget_removed_upload() -> None:
    if memory().get("config") is None and (name := memory().pop("latest upload", None)):
        _own_models().pop(name, None)
        if address.get("model") == name:
            address.update({"model": None, "shape": None})


def _take_linked_models() -> None:
    for text in address.parameters().get("shape", [])[:_MOST_MODELS]:
        try:
            _add_model(carried.unpack_model(text))
        except InvalidInput as error:
            st.html(callout("The link's model was not read.", str(error), "alarm"))

    models = _own_models()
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


def _offer_linked_edits() -> None:
    own = carried.pack(_edits()) if _edits() else None
    text = address.get("edits")
    if not text or text == own or text in _written():
        address.update({"edits": own})
        _written().add(own or "")
        return

    def settle(edits: Edits) -> None:
        memory()[_EDITS] = edits
        address.update({"edits": None})

    try:
        theirs = carried.unpack_edits(text)
        merged = {kind: _edits().get(kind, {}) | theirs.get(kind, {}) for kind in {*_edits(), *theirs}}
        carried.with_edits(_unedited(), merged)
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
        st.button("Leave them out", on_click=settle, args=(_edits(),), type="tertiary")


def _say_what_is_edited() -> None:
    if changes := _in_words(_edits()):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.html(callout("Your edits are in use.", changes))
            st.button("Undo my edits", on_click=memory().update, args=({_EDITS: {}},), type="tertiary")


def _in_words(edits: Edits) -> str:
    unedited = _unedited().model_dump()
    return " ".join(
        _edit_in_words(name, field, value, unedited[kind][name].get(field))
        for kind, named in edits.items()
        for name, values in named.items()
        for field, value in values.items()
        if name in unedited[kind]
    )


def _edit_in_words(name: str, field: str, value: Any, before: Any) -> str:
    if field == _PRICE:
        return f"{name} costs {dollars(float(value))} per hour, in place of {dollars(before)}."
    return f"{name} has {field} {value}, in place of {before}."


def edit_presets(knobs: ReplicaKnobs) -> None:
    with st.expander(
        "Edit this model and GPU, or upload a config.json", icon=":material/tune:", key="presets"
    ):
        unedited = _unedited()
        _edit("models", [knobs.model], _fields_in_use(unedited.model(knobs.model)))
        _edit("gpus", [knobs.gpu], _fields_in_use(unedited.gpu(knobs.gpu)))
        _how_edits_last()
        config_upload()


def _fields_in_use(preset: Shape | Gpu) -> list[str]:
    """The price comes first, since it is what people change, and the table is wider than the page."""
    fields = [field for field, value in preset.model_dump().items() if value]
    return sorted(fields, key=lambda field: field != _PRICE)


def edit_prices() -> None:
    _edit("gpus", list(presets().gpus), [_PRICE])
    _how_edits_last()
    config_upload()


def _how_edits_last() -> None:
    st.caption(
        "Your edits and uploads reach the Estimator, Planner, Cluster and Frontier pages, for you alone. To "
        "keep an edit when the app restarts, save a copy of `hardware.toml` in the workbench's home."
    )


@dataclass
class _Table:
    """An editor holds only changes to the rows that it began with, so other rows need a new editor."""

    began: list[Row]
    shown: list[Row]  # what it last returned
    stands_for: list[Row]  # the values in use then, which differ from those if an edit was refused
    key: str
    problem: str = ""


def _edit(kind: Kind, names: Sequence[str], fields: Collection[str]) -> None:
    place = f"table of {kind} {names} {fields}"
    rows = _rows(kind, names, fields)
    table: _Table | None = st.session_state.get(place)
    # Another page, an Undo or a link may have changed the values since.
    if table is None or table.key not in st.session_state or table.stands_for != rows:
        table = _Table(rows, rows, rows, f"presets {uuid.uuid4().hex}")
        st.session_state[place] = table
    width: Literal["content", "stretch"] = "content" if len(fields) == 1 else "stretch"
    edited = st.data_editor(table.began, key=table.key, disabled=["name", "source"], width=width)
    if repr(edited) != repr(table.shown):  # as text, since an empty cell can be a NaN, which equals nothing
        table.shown = edited
        table.problem = _keep_edits(kind, edited)
        table.stands_for = _rows(kind, names, fields)
        if table.stands_for != rows:
            st.rerun()  # the page so far was drawn with the old values
    if table.problem:
        st.html(callout("Ignored an edit.", table.problem, "alarm"))


def _rows(kind: Kind, names: Sequence[str], fields: Collection[str]) -> list[Row]:
    values = presets().model_dump()[kind]
    return [{"name": name} | {field: values[name][field] for field in fields} for name in names]


def _keep_edits(kind: Kind, rows: list[Row]) -> str:
    """Says what is wrong with them, if they cannot be kept."""
    unedited = _unedited().model_dump()[kind]
    edits = copy.deepcopy(_edits())
    named = edits.setdefault(kind, {})
    for row in rows:
        values = named.pop(row["name"], {}) | row
        name = values.pop("name")
        if changed := {field: value for field, value in values.items() if value != unedited[name][field]}:
            named[name] = changed
    if not named:
        del edits[kind]
    try:
        carried.with_edits(_unedited(), edits)
    except InvalidInput as error:
        return str(error)
    memory()[_EDITS] = edits
    return ""


def config_upload() -> None:
    help = (
        "If the checkpoint has an hf_quant_config.json or a quantize_config.json, upload that too. A whole "
        "GGUF file is too large to upload: give its path to `workbench estimate --model`."
    )
    kept_file(
        "A model's config.json", "config", _take_upload, MAX_CONFIG_BYTES, type=["json", "gguf"], help=help
    )


def _take_upload(name: str, data: bytes) -> Shape:
    shape = shape_in_upload(name, data)
    memory()["latest upload"] = _add_model(shape)
    set_knobs({"model": memory()["latest upload"]})
    return shape


def say_what_was_changed(asked: ReplicaKnobs, used: ReplicaKnobs) -> None:
    if changed := asked.differences(used):
        with st.container(horizontal=True, vertical_alignment="center"):
            instead = f"This is the nearest design that works: {used.describe(changed)}."
            st.html(callout(f"{asked.model} does not fit as set.", instead, "caution"))
            if not screen().is_embedded:  # a lesson's knobs are not in the address
                values = {name: getattr(used, name) for name in changed}
                st.button("Use these knobs", on_click=set_knobs, args=(values,))

"""Tables in which a reader edits a model, a GPU or the prices."""

import copy
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import streamlit as st

from workbench.charts.markup import callout
from workbench.core.errors import InvalidInput
from workbench.experiments import carried
from workbench.experiments.carried import Kind
from workbench.labs.estimator.own_presets import (
    PRICE,
    keep_edits,
    own_edits,
    presets,
    unedited_presets,
)
from workbench.labs.estimator.upload_view import config_upload
from workbench.sim.hardware import Gpu
from workbench.sim.knobs import ReplicaKnobs
from workbench.sim.shape import Shape

Row = dict[str, Any]


def edit_presets(knobs: ReplicaKnobs) -> None:
    with st.expander(
        "Edit this model and GPU, or upload your own model", icon=":material/tune:", key="presets"
    ):
        unedited = unedited_presets()
        _edit("models", [knobs.model], _fields_in_use(unedited.model(knobs.model)))
        _edit("gpus", [knobs.gpu], _fields_in_use(unedited.gpu(knobs.gpu)))
        _how_edits_last()
        config_upload()


def _fields_in_use(preset: Shape | Gpu) -> list[str]:
    """The price comes first, since it is what people change, and the table is wider than the page."""
    fields = [field for field, value in preset.model_dump().items() if value]
    return sorted(fields, key=lambda field: field != PRICE)


def edit_prices() -> None:
    _edit("gpus", list(presets().gpus), [PRICE])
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
        table.problem = _take_edits(kind, edited)
        table.stands_for = _rows(kind, names, fields)
        if table.stands_for != rows:
            st.rerun()  # the page so far was drawn with the old values
    if table.problem:
        st.html(callout("Ignored an edit.", table.problem, "alarm"))


def _rows(kind: Kind, names: Sequence[str], fields: Collection[str]) -> list[Row]:
    values = presets().model_dump()[kind]
    return [{"name": name} | {field: values[name][field] for field in fields} for name in names]


def _take_edits(kind: Kind, rows: list[Row]) -> str:
    """Says what is wrong with them, if they cannot be kept."""
    unedited = unedited_presets().model_dump()[kind]
    edits = copy.deepcopy(own_edits())
    named = edits.setdefault(kind, {})
    for row in rows:
        values = named.pop(row["name"], {}) | row
        name = values.pop("name")
        if changed := {field: value for field, value in values.items() if value != unedited[name][field]}:
            named[name] = changed
    if not named:
        del edits[kind]
    try:
        carried.with_edits(unedited_presets(), edits)
    except InvalidInput as error:
        return str(error)
    keep_edits(edits)
    return ""

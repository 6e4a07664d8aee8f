"""A box for each variable that some versions of a prompt need."""

import json
from collections.abc import Iterable

import streamlit as st

from workbench.labs.prompts.sample import VARIABLES, variables_of
from workbench.ui.memory import keeping
from workbench.ui.pieces import literal
from workbench.ui.session import shared_bench

_MOST_BOXES = 30


def variable_boxes(tenant: str, versions: Iterable[str]) -> tuple[str, list[str]]:
    """The values as JSON, and the names that still have none."""
    samples = json.loads(VARIABLES)
    values = {}
    for name in variables_of(shared_bench(), tenant, versions)[:_MOST_BOXES]:
        box = keeping(f"variable {name}", samples.get(name, ""))
        values[name] = st.text_input(f"Variable {literal(name)}", **box)
    missing = [name for name, value in values.items() if not value]
    as_json = json.dumps(values) if values else ""
    return as_json, missing

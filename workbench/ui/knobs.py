"""Widgets for knobs, made from their declarations and kept in the URL."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import streamlit as st

from workbench.charts.markup import callout
from workbench.errors import InvalidInput
from workbench.formatting import stage_title
from workbench.knobset import KnobSet, KnobSpec
from workbench.study.classroom.room import check_house_rules
from workbench.ui.session import is_student

Set = TypeVar("Set", bound=KnobSet)
Presets = Mapping[str, Iterable[str]]  # for knobs whose choices come from an editable file

SIDE_B = "b_"  # the prefix of side B's knobs in the URL
_WIDEST_SLIDER = 255  # past this many steps, typing is easier than dragging


def check_url(defaults: KnobSet, prefix: str = "", presets: Presets | None = None) -> None:
    """Read a link's knobs before their widgets do, since Streamlit drops a bad value in silence."""
    with st.container():
        for spec in _specs(defaults, presets).values():
            key, values = prefix + spec.name, st.query_params.get_all(prefix + spec.name)
            if key in st.session_state or not any(values):
                continue
            try:
                value = getattr(
                    defaults.replace(**{spec.name: values if _is_list(spec) else values[-1]}), spec.name
                )
                if spec.name in (presets or ()) and value not in spec.choices:
                    raise InvalidInput(f"{spec.name} must be {spec.allowed}.")
            except InvalidInput as error:
                st.html(callout("Ignored a knob in the link.", str(error), "alarm"))
                value = getattr(defaults, spec.name)
            st.session_state[key] = _widget_value(value)


def knob_panel(defaults: Set, featured: Sequence[str], presets: Presets | None = None) -> Set:
    """In the sidebar: a few knobs in view, and the rest folded away in their groups."""
    check_url(defaults, presets=presets)
    specs = _specs(defaults, presets)
    folded = [spec for spec in specs.values() if spec.name not in featured]

    def widgets(chosen: Iterable[KnobSpec]) -> dict[str, Any]:
        return {spec.name: knob_widget(spec, default=getattr(defaults, spec.name)) for spec in chosen}

    with st.sidebar:
        values = widgets(specs[name] for name in featured if name in specs)
        for group in dict.fromkeys(spec.group for spec in folded):
            with st.expander(stage_title(group), type="compact"):
                values |= widgets(spec for spec in folded if spec.group == group)
        st.button(
            "Default knobs",
            on_click=set_knobs,
            args=(dict(defaults),),
            icon=":material/undo:",
            type="tertiary",
        )
    with st.container():
        return valid_knobs(defaults, values)


def side_b(
    knobs: Set, starts: Mapping[str, Any], varied: Sequence[str], presets: Presets | None = None
) -> Set:
    """The knobs, with those that the reader picks from `starts` changed. `varied` are picked at first."""
    specs = _specs(knobs, presets)
    by_title = {specs[name].title: specs[name] for name in starts}
    label, first = "A uses the knobs in the sidebar. B changes:", [specs[name].title for name in varied]
    picked = [
        by_title[title]
        for title in st.multiselect(label, list(by_title), first, key="vary", bind="query-params")
    ]
    return valid_knobs(knobs, {spec.name: knob_widget(spec, SIDE_B, starts[spec.name]) for spec in picked})


def set_knobs(values: Mapping[str, Any], prefix: str = "") -> None:
    st.session_state.update({prefix + name: _widget_value(value) for name, value in values.items()})


def knobs_of_tab(kind: type[KnobSet], tabs: Sequence[str]) -> list[str]:
    """The knobs in the group that is named for the open tab."""
    return [name for name, spec in kind.specs().items() if spec.group == open_tab(tabs).lower()]


def open_tab(tabs: Sequence[str]) -> str:
    wanted = st.session_state.get("lab") or st.query_params.get("lab")
    return str(wanted) if wanted in tabs else tabs[0]


def valid_knobs(base: Set, changes: dict[str, Any]) -> Set:
    """Apply the changes that are valid, and say which are not."""
    for name, value in changes.items():
        if value != _widget_value(getattr(base, name)):
            try:
                changed = base.replace(**{name: value})
                if is_student():
                    check_house_rules(changed)
                base = changed
            except InvalidInput as error:
                st.html(callout("Ignored a knob.", str(error), "alarm"))
    return base


def knob_widget(
    spec: KnobSpec, prefix: str = "", default: Any = None, on_change: Callable[[], None] | None = None
) -> Any:
    """Its value is kept in the URL, unless `on_change` is given to keep it."""
    label = spec.title if spec.unit in ("", *spec.title.lower().split()) else f"{spec.title} ({spec.unit})"
    default = _widget_value(spec.default if default is None else default)
    common: dict[str, Any] = {"key": prefix + spec.name, "help": spec.help}
    common |= {"on_change": on_change} if on_change else {"bind": "query-params"}
    if isinstance(default, bool):
        return st.toggle(label, default, **common)
    if spec.choices and _is_list(spec):
        return st.pills(label, spec.choices, selection_mode="multi", default=default, **common)
    if spec.choices and spec.max_length:  # a preset's name
        return st.selectbox(
            label, spec.choices, spec.choices.index(default) if default in spec.choices else 0, **common
        )
    if spec.choices:
        return st.pills(label, spec.choices, default=default, required=True, wrap=True, **common)
    if _is_list(spec):
        return st.multiselect(label, [], accept_new_options=True, placeholder="Type one", **common)
    if isinstance(default, str):
        return (st.text_area if " " in spec.default else st.text_input)(label, default, **common)
    if spec.default is None:
        return st.number_input(label, value=None, step=1, placeholder="random", **common)
    number = type(default)
    low, high, step = (
        number(spec.low),
        number(spec.high),
        number(spec.step or (0.01 if number is float else 1)),
    )
    widget: Any = st.slider if (high - low) / step <= _WIDEST_SLIDER else st.number_input
    return widget(label, low, high, default, step, format="%.1f" if 0.1 <= step < 1 else None, **common)


def _is_list(spec: KnobSpec) -> bool:
    return isinstance(spec.default, tuple)


def _widget_value(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _specs(knobs: KnobSet, presets: Presets | None) -> dict[str, KnobSpec]:
    named = {
        name: replace(knobs.specs()[name], choices=tuple(names)) for name, names in (presets or {}).items()
    }
    return knobs.specs() | named

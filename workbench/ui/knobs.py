"""Widgets for knobs, made from their declarations. Their values are in the page's address."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import streamlit as st

from workbench.charts.markup import callout
from workbench.core.errors import InvalidInput
from workbench.core.formatting import counted, stage_title
from workbench.core.knobset import KnobSet, KnobSpec, Moot, no_effect
from workbench.ui import address, hooks
from workbench.ui.memory import keeping, memory, showing
from workbench.ui.screen import screen

Set = TypeVar("Set", bound=KnobSet)
Presets = Mapping[str, Iterable[str]]  # for knobs whose choices are known only when the page is drawn
Titles = Callable[[str], str]

SIDE_B = "b_"  # the prefix of side B's knobs in the URL
_MOST_GROUPS = 10  # more would bury the few knobs in view, so they go behind one switch
_WIDEST_SLIDER = 255  # past this many steps, typing is easier than dragging
_SLIDER_PX = 190


def knob_panel(
    defaults: Set,
    presets: Presets | None = None,
    featured: Sequence[str] = (),
    titles: Titles = str,
    moot: Callable[[Set], Iterable[Moot]] = lambda _: (),
) -> Set:
    """In the sidebar, the knobs that act on the open tab: a few in view, and the rest in their groups.

    `moot` adds what only the page knows, such as that an uploaded file takes the place of some knobs.
    """
    specs = with_presets(type(defaults), presets)
    tab = screen().tab
    acting = tab.acting(type(defaults))
    in_view = featured or tab.knobs
    screen().knobs_in_use.update(in_view, acting)
    with st.container():
        knobs = _applied(defaults, specs, address.parameters())
        rules = list(moot(knobs))
        ignored = knobs.ignored(*rules, base=defaults)
        tell_of_ignored(knobs, {name: why for name, why in ignored.items() if name in (*in_view, *acting)})
    reasons = knobs.why_moot(*rules)

    def draw(names: Iterable[str]) -> None:
        for name in names:
            _linked_widget(specs[name], getattr(knobs, name), getattr(defaults, name), titles=titles)
            if name in reasons and name in in_view:
                st.caption(f"No effect now, because {reasons[name]}.")

    with st.sidebar:
        draw(in_view)
        folded = [name for name in acting if name not in in_view]
        groups = list(dict.fromkeys(specs[name].group for name in folded))
        if len(groups) > _MOST_GROUPS:
            turned = {name: getattr(knobs, name) for name in knobs.differences(defaults) if name in folded}
            if not _all_knobs_switch(turned):
                groups = []
        for group in groups:
            with st.expander(stage_title(group), key=address.widget_key(f"group-{group}"), type="compact"):
                draw(name for name in folded if specs[name].group == group)
        if acting:
            clear = (dict.fromkeys(acting),)
            st.button(
                "Default knobs", on_click=address.update, args=clear, icon=":material/undo:", type="tertiary"
            )
    return knobs


def tell_of_ignored(knobs: KnobSet, reasons: Mapping[str, str], title: str = "Not used.") -> None:
    titled = {f"“{knobs.specs()[name].title}”": why for name, why in reasons.items()}
    if titled:
        st.html(callout(title, " ".join(no_effect(titled)), "caution"))


def _all_knobs_switch(turned: dict[str, Any]) -> bool:
    """Whether to draw the folded groups. `turned` are those of their knobs that are not at the default."""
    key = address.widget_key("all knobs")
    has_just_arrived = key not in st.session_state
    last_seen = memory().get(f"{key}, turned", {})
    if has_just_arrived and turned and turned != last_seen:  # a link set them, and this is no mere reload
        memory()[key] = True
    memory()[f"{key}, turned"] = turned

    help = "Every setting of every stage that a request passes through, grouped by stage."
    is_on = st.toggle("Show all knobs", help=help, **keeping(key, False))
    if turned and not is_on:
        st.caption(f"{counted(len(turned), 'hidden knob')} changed from the default.")
    return is_on


def inline_knobs(defaults: Set) -> Set:
    """All of a small set, where the page now is."""
    knobs = _applied(defaults, defaults.specs(), address.parameters())
    screen().knobs_in_use.update(defaults.specs())
    for name, spec in defaults.specs().items():
        _linked_widget(spec, getattr(knobs, name), getattr(defaults, name))
    return knobs


def knob_row(knobs: Set, names: Sequence[str], chosen: dict[str, Any], key: str) -> Set:
    """A few knobs side by side, for a page that has several sets. `chosen` keeps the reader's values."""
    specs = knobs.specs()
    for name in names:
        try:
            knobs = knobs.replace(**{name: chosen.get(name, getattr(knobs, name))})
        except InvalidInput:
            st.html(callout("Not used.", f"“{specs[name].title}” must be {specs[name].allowed}.", "caution"))
    if not names:
        return knobs

    reasons = knobs.why_moot()
    with st.container(horizontal=True, gap="medium", key=f"knob-row {key}"):
        for name in names:
            spec = specs[name]
            is_text = isinstance(spec.default, str) and not spec.choices
            is_slider = spec.low is not None
            with st.container(width="stretch" if is_text else _SLIDER_PX if is_slider else "content"):
                changed = functools.partial(chosen.__setitem__, name)
                if is_text:  # as it was typed, so that a text that was refused can be corrected
                    typed = showing(f"{key} {name}", chosen.get(name, getattr(knobs, name)), changed)
                    st.text_input(spec.title, help=spec.help, **typed)
                else:
                    knob_widget(spec, f"{key} {name}", getattr(knobs, name), changed)
                if name in reasons:
                    st.caption(f"No effect now, because {reasons[name]}.")
    return knobs


def side_b(
    knobs: Set, starts: Mapping[str, Any], varied: Sequence[str], presets: Presets | None = None
) -> Set:
    """The knobs, with those that the reader picks from `starts` changed. `varied` are picked at first."""
    specs = with_presets(type(knobs), presets)
    by_title = {specs[name].title: specs[name] for name in starts}
    titles = address.parameters().get("vary", [specs[name].title for name in varied])
    shown = [title for title in dict.fromkeys(titles) if title in by_title]
    arguments = showing(address.widget_key("vary"), shown, lambda new: address.update({"vary": new or ""}))
    st.multiselect("A uses the knobs in the sidebar. B changes:", list(by_title), **arguments)
    picked = [by_title[title] for title in shown]
    begins = {spec.name: _as_texts(starts[spec.name]) for spec in picked}
    linked = {spec.name: address.parameters().get(SIDE_B + spec.name) or begins[spec.name] for spec in picked}
    screen().knobs_in_use.update(SIDE_B + name for name in linked)
    changed = _applied(knobs, specs, linked)
    for spec in picked:
        _linked_widget(spec, getattr(changed, spec.name), None, SIDE_B)
    return changed


def set_knobs(values: Mapping[str, Any]) -> None:
    address.update({name: _as_texts(value) for name, value in values.items()})


def knob_widget(
    spec: KnobSpec, key: str, value: Any, changed: Callable[[Any], object], titles: Titles = str
) -> None:
    """The value is also the default, which a slow browser may report before it has shown the value."""
    label = spec.title if spec.unit in ("", *spec.title.lower().split()) else f"{spec.title} ({spec.unit})"
    common = showing(key, list(value) if isinstance(value, tuple) else value, changed)
    common["help"] = spec.help
    if isinstance(value, bool):
        st.toggle(label, value, **common)
    elif spec.choices and isinstance(value, tuple):
        picked = [one for one in value if one in spec.choices]
        st.pills(label, spec.choices, selection_mode="multi", default=picked, **common)
    elif spec.choices and spec.max_length:  # a preset's name
        names = list(dict.fromkeys([*spec.choices, value]))
        st.selectbox(label, names, names.index(value), format_func=titles, **common)
    elif spec.choices:
        common["default"] = value if value in spec.choices else None
        st.pills(label, spec.choices, required=True, wrap=True, format_func=titles, **common)
    elif isinstance(value, tuple):
        st.multiselect(label, value, list(value), accept_new_options=True, placeholder="Type one", **common)
    elif isinstance(value, str):
        (st.text_area if " " in spec.default else st.text_input)(label, value, **common)
    elif spec.default is None:
        st.number_input(label, value=None, step=1, placeholder="random", **common)
    else:
        number = type(spec.default)
        low, high, step = map(number, (spec.low, spec.high, spec.step or (0.01 if number is float else 1)))
        widget: Any = st.slider if (high - low) / step <= _WIDEST_SLIDER else st.number_input
        common["value"] = number(min(max(value, low), high))
        widget(label, low, high, step=step, format="%.1f" if 0.1 <= step < 1 else None, **common)


def _linked_widget(spec: KnobSpec, value: Any, default: Any, prefix: str = "", titles: Titles = str) -> None:
    def changed(new: Any) -> None:
        is_default = (tuple(new) if isinstance(new, list) else new) == default
        address.update({prefix + spec.name: None if is_default else _as_texts(new)})

    knob_widget(spec, address.widget_key(prefix + spec.name), value, changed, titles)


def _applied(knobs: Set, specs: Mapping[str, KnobSpec], given: Mapping[str, list[str] | None]) -> Set:
    """Apply the values that are valid, and say which are not."""
    for spec in specs.values():
        texts = given.get(spec.name)
        is_list = isinstance(spec.default, tuple)
        if not texts or not (any(texts) or is_list or (isinstance(spec.default, str) and not spec.choices)):
            continue
        try:
            changed = knobs.replace(**{spec.name: list(filter(None, texts)) if is_list else texts[-1]})
            if spec.choices and spec.max_length and not is_list and texts[-1] not in spec.choices:
                raise InvalidInput(f"{spec.name} must be {spec.allowed}.")
            classroom = hooks.classroom()
            if classroom and classroom.is_student():
                classroom.check_knobs(changed)
            knobs = changed
        except InvalidInput as error:
            st.html(callout("Ignored a knob.", str(error), "alarm"))
    return knobs


def _as_texts(value: Any) -> list[str] | None:
    if isinstance(value, list | tuple):
        return list(value) or [""]
    return None if value is None else [str(value).lower() if isinstance(value, bool) else str(value)]


def with_presets(knobs: type[KnobSet], presets: Presets | None) -> dict[str, KnobSpec]:
    named = {
        name: replace(knobs.specs()[name], choices=tuple(names)) for name, names in (presets or {}).items()
    }
    return knobs.specs() | named

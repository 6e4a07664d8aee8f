"""What a page's address holds, and the open tab does not use. A link must not seem to have set something."""

import difflib

import streamlit as st

from workbench.charts.markup import callout, tag
from workbench.core.knobset import KnobSpec
from workbench.experiments.links import OF_EVERY_PAGE
from workbench.ui import address
from workbench.ui.knobs import SIDE_B
from workbench.ui.screen import screen

_MOST_NAMED = 5
_ADDED_BY_OTHERS = ("utm_", "fbclid", "gclid", "embed")  # by mail and social sites, and for Streamlit itself


def tell_of_unknown_parameters() -> None:
    page = screen()
    given = address.public_parameters()
    others = [name for name in given if name not in (*OF_EVERY_PAGE, *page.lab.link_parameters)]
    known = _knobs() if others else {}  # a page with a bare address need not import its knobs yet
    unknown = [name for name in others if name not in known and not name.startswith(_ADDED_BY_OTHERS)]
    problems = {name: _no_such_knob(name, known) for name in unknown}
    tab = address.get(page.tab_parameter)
    if tab and page.lab.tabs and tab not in page.lab.tabs:
        problems[page.tab_parameter] = f"There is no tab named “{tab[:60]}”, so this is “{page.tab_title}”."
    if not problems:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        said = " ".join(list(problems.values())[:_MOST_NAMED])
        st.html(callout("Part of this link was not used.", said, "caution"))
        st.button("Dismiss", on_click=address.update, args=(dict.fromkeys(problems),), type="tertiary")


def tell_of_unused_knobs() -> None:
    """Call it once the tab has been drawn. The knobs stay set, for the tabs that do read them."""
    page = screen()
    unread = [name for name in address.parameters() if name not in page.knobs_in_use]
    if page.is_asking or not unread:
        return
    known = _knobs()
    titles = [_title(name, known[name]) for name in unread if name in known]
    if titles:
        said = f"Set, but not used on this tab: {', '.join(titles)}."
        st.html(tag("div", said, class_="wb-text wb-quiet"))


def _knobs() -> dict[str, KnobSpec]:
    """By their names in the address."""
    lab = screen().lab
    specs = {name: spec for kind in lab.knob_sets for name, spec in kind.specs().items()}
    has_two_sides = "vary" in lab.link_parameters
    return specs | {SIDE_B + name: spec for name, spec in specs.items() if has_two_sides}


def _no_such_knob(name: str, known: dict[str, KnobSpec]) -> str:
    near = difflib.get_close_matches(name.lower()[:60], known, n=1)
    guess = f" Did you mean {near[0]}?" if near else ""
    return f"This page has no knob named {name[:60]}.{guess}"


def _title(parameter: str, spec: KnobSpec) -> str:
    """With the tabs that use it, since two tabs may each have a knob of one title."""
    if parameter != spec.name:
        return f"side B's “{spec.title}”"
    lab = screen().lab
    users = [
        title
        for title, tab in lab.tabs.items()
        if any(spec.name in tab.acting(kind) for kind in lab.knob_sets)
    ]
    return f"“{spec.title}” (for {' and '.join(users)})" if 0 < len(users) <= 2 else f"“{spec.title}”"

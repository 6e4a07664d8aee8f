"""Small things that every page shows in the same way."""

import contextlib
import inspect
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import quote

import plotly.graph_objects as go
import streamlit as st

from workbench.charts.markup import STYLE, callout, explained, tag
from workbench.errors import WorkbenchError
from workbench.trace import Loading, Trace
from workbench.ui.sharing import linked_prompt, offer_prompt

# Streamlit's roomy defaults would push the pipeline off a 720-pixel projector.
_COMPACT = """<style>
[data-testid="stMainBlockContainer"] { padding: 2.3rem 1.6rem 2rem; }
[data-testid="stHeader"] { height: 2.5rem; min-height: 2.5rem; }
[data-testid="stMain"] [data-testid="stVerticalBlock"] { gap: 0.55rem; position: relative; }
[data-testid="stSidebar"] [data-testid="stVerticalBlock"] { gap: 0.4rem; }
[data-testid="stSidebarHeader"] { height: 2rem; margin-bottom: 0; }
[data-testid="stMain"] h3 { padding: 0.2rem 2rem 0.6rem 0; font-size: 1.35rem; }
[data-testid="stTabPanel"], [role="tabpanel"] { padding-top: 0.55rem; }
@media (min-width: 1100px) {
  div:has(> .st-key-ways) { position: absolute; top: 2.2rem; right: 0; width: auto; z-index: 1; }
}
</style>"""


def begin_page(question: str) -> None:
    st.html(STYLE + _COMPACT)
    st.subheader(question, anchor=False)


def chart(figure: go.Figure, key: str) -> None:
    st.plotly_chart(figure, key=key, config={"displayModeBar": False})


def takeaway(sentences: str) -> None:
    if sentences:
        st.html(callout("In an interview:", explained(sentences)))


def escaped(markdown: str) -> str:
    """Streamlit would read a pair of dollar signs as LaTeX."""
    return markdown.replace("$", r"\$")


def prose(markdown: str) -> None:
    """For what we or a teacher wrote, and never for a reader's or a model's text."""
    st.markdown(escaped(markdown))


def lab_links(links: Mapping[str, str]) -> None:
    """Each opens in a new tab, so that the reader keeps their place."""
    with st.container(horizontal=True, gap="xsmall"):
        for title, link in links.items():
            address = "./" + quote(link.removeprefix("playground"), safe="?&=+%:")
            st.link_button(escaped(title), address, icon=":material/open_in_new:")


def sample_buttons(samples: Mapping[str, str], key: str) -> None:
    """Each fills the widget of this key. It starts with the link's prompt, or else the first."""
    offer_prompt(st.session_state.setdefault(key, linked_prompt(next(iter(samples.values())))))
    with st.container(horizontal=True, gap="xsmall", vertical_alignment="center"):
        st.caption("Try", width="content")
        for name, sample in samples.items():
            st.button(name, on_click=st.session_state.update, kwargs={key: sample})


def sampled_input(samples: Mapping[str, str], key: str) -> str:
    sample_buttons(samples, key)
    return st.text_input("Your question", key=key, label_visibility="collapsed", persist_state="session")


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, float], object]]:
    place = st.empty()
    yield lambda doing, share: place.html(
        tag(
            "div",
            callout("Working.", f"{doing}…"),
            tag("progress", value=f"{share:.3f}", style="width: 100%"),
        )
    )
    place.empty()


def attempt(action: Callable[[], object]) -> None:
    """Do it and redraw. If it is refused, `show_refusal` then says why."""
    try:
        action()
    except WorkbenchError as error:
        st.session_state["refusal"] = str(error)
    st.rerun()


def show_refusal() -> None:
    if refusal := st.session_state.pop("refusal", ""):
        st.html(callout("Not done as asked.", refusal, "alarm"))


def loading_note(trace: Trace) -> str:
    """What a request is waiting for, where there is no diagram to show it."""
    latest = trace.events[-1] if trace.events else None
    return (
        callout("Please wait.", f"{latest.message}…")
        if isinstance(latest, Loading) and latest.message
        else ""
    )


def show_the_code(sources: Mapping[str, str]) -> None:
    """The running code itself, by title and "module:name"."""
    expander = st.expander("Show the code", key="code", icon=":material/code:", on_change="rerun")
    if expander.open:
        title = expander.pills("Part", list(sources), default=next(iter(sources)), required=True)
        expander.caption(f"`{sources[title]}`")
        expander.code(inspect.getsource(pkgutil.resolve_name(sources[title])), language="python")

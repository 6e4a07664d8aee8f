"""Build HTML in which every string is text unless it is already known to be markup."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from html import escape
from importlib.resources import files
from typing import Literal

from workbench.core.resources import DATA

Tone = Literal["", "good", "caution", "alarm"]  # no colour, green, amber and red
STYLE = f"<style>{files('workbench.charts').joinpath('style.css').read_text('utf-8')}</style>"
# Each cell of a notebook needs it. A page has it already, and would parse it again for every element.
style_sheet = ContextVar("style_sheet", default=STYLE)
_MEANINGS = {
    term.lower(): meaning
    for term, meaning in tomllib.loads((DATA / "glossary.toml").read_text("utf-8")).items()
}
_TERMS = re.compile(rf"\b({'|'.join(map(re.escape, _MEANINGS))})\b", re.IGNORECASE | re.ASCII)


class Html(str):
    """Markup that is safe to show. In a notebook it draws itself."""

    def _repr_html_(self) -> str:
        return style_sheet.get() + f'<div class="tex2jax_ignore mathjax_ignore">{self}</div>'


def tag(name: str, /, *children: object, **attributes: str | bool | None) -> Html:
    """`tag("p", user_text, class_="note")`. Children and attributes that are None are left out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value
    )
    inner = "".join(c if isinstance(c, Html) else escape(str(c)) for c in children if c is not None)
    return Html(f"<{name}{written}>{inner}</{name}>")


def explained(text: str) -> Html:
    """The first use of each term in the glossary gets its meaning, shown on hover."""
    unused = dict(_MEANINGS)
    parts = (
        tag("abbr", part, title=m) if (m := unused.pop(part.lower(), "")) else part
        for part in _TERMS.split(text)
    )
    return text if isinstance(text, Html) else tag("span", *parts)


def callout(title: str, text: str, tone: Tone = "") -> Html:
    return tag(
        "div",
        tag("b", title),
        " ",
        text,
        class_=f"wb-callout {tone}",
        role={"alarm": "alert", "good": "status"}.get(tone),
    )


def picture(url: str, title: str, width: int = 160) -> Html:
    """`url` is a data URL of our own making."""
    return tag("img", src=url, alt=title, width=str(width), class_="wb-picture")


def chip(text: str, tone: Tone = "") -> Html:
    return tag("span", text, class_=f"wb-chip {tone}")


def row(*values: object, cell: str = "td", marked: bool = False) -> Html:
    return tag("tr", *(tag(cell, value) for value in values), class_="differs" if marked else None)


def table(headings: Sequence[str], rows: Iterable[Html]) -> Html:
    return tag("table", row(*map(explained, headings), cell="th"), *rows, class_="wb-table")

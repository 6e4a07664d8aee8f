"""HTML as a browser shows it, without its menus, scripts and footnote marks.

turbohtml decodes and parses by the HTML standard. What a browser would then draw and the markup does not
spell out, such as an item's number or a field's value, is written into the tree before its text is taken.
"""

import codecs
import contextlib
import re
from collections.abc import Iterator
from datetime import date

import turbohtml
from turbohtml import Document, Element, Node, Text
from turbohtml.convert import css_specificity
from turbohtml.cssom import StyleDeclaration, StyleSheet, computed_style

from workbench.core.errors import InvalidInput
from workbench.rag.document import Block
from workbench.rag.readers import Contents, notice_struck
from workbench.rag.readers.grid import Cell, Tables, check_cells
from workbench.rag.readers.numerals import numeral

MAX_STRIKING_RULES = 500
MAX_STYLE_MATCHES = 200_000_000  # each numbered list is matched against each CSS rule
DEEPEST_TABLE = 500
_UNSEEN = (
    "head, script, style, noscript, template, svg, nav, footer, iframe, datalist, [hidden], "
    "[role=navigation], sup.reference, .mw-editsection, .noprint, .navbox, .sr-only, .dropdown, "
    ".cookie-banner, input[role=button]"
)
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_PARAGRAPHS = {
    *("p", "div", "section", "article", "header", "aside", "address", "figcaption", "summary", "legend"),
    *("ul", "ol", "dl", "table", "caption", "td", "th", "pre", "blockquote", "hr"),
}
_STARTS = {"br": "\n", "li": "\n", "dt": "\n", "dd": "\n", "button": " "}
_STARTS |= {"sup": "^"}  # or 10<sup>3</sup> would read as 103
_LIST_STYLES = {
    "decimal": "1", "decimal-leading-zero": "01", "lower-roman": "i", "upper-roman": "I",
    "lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A",
}  # fmt: skip
_NO_VALUE = {"hidden", "password", "submit", "reset", "button", "image", "file"}
_DATES = "meta[property='article:modified_time'], meta[property='article:published_time'], meta[name=date]"
_WIDEST_SPAN = 1_000  # the standard's own limit


def read_html(data: bytes) -> Contents:
    page = parse_html(data)
    title = page.select_one("head title")
    name = " ".join(title.text.split()) if title else None
    dated = _date_of(page)
    return Contents(blocks_of(page, Tables()), name, dated)


def parse_html(markup: str | bytes) -> Document:
    return turbohtml.parse(markup, detect_encoding=True, positions=False)


def in_utf8(data: bytes, charset: str) -> bytes:
    """A server's charset outranks the page's own. A byte-order mark outranks both, and so can record it."""
    try:
        return codecs.BOM_UTF8 + turbohtml.parse(data, encoding=charset).html.encode()
    except LookupError:  # a browser ignores a charset that it does not know
        return data


def text_of(markup: str, tables: Tables) -> str:
    """For HTML inside another kind of file."""
    return "\n\n".join(block.text for block in blocks_of(parse_html(markup), tables) if block.text)


def blocks_of(page: Document, tables: Tables) -> Iterator[Block]:
    content = page.select_one(":is(main, [role=main]):not([hidden])") or page.select_one("body")
    if content is None:
        return
    # Past 512 levels the parser stops nesting, as browsers do. Text survives that, but not a table.
    if page.select_one("* > " * DEEPEST_TABLE + "table"):
        raise InvalidInput(f"has a table that is nested more than {DEEPEST_TABLE} deep.")
    _check_styling(page)
    _number_items(content)  # first, since a struck-out item keeps its number
    _drop_struck(page)
    content.remove(_UNSEEN)
    _write_values(content)
    yield from _blocks(content, tables)


def _date_of(page: Document) -> date | None:
    for tag in page.select(_DATES):
        with contextlib.suppress(ValueError):
            return date.fromisoformat((tag.attr("content") or "").strip()[:10])
    return None


def _check_styling(page: Document) -> None:
    rules = sum(sheet.text.count("{") for sheet in page.select("style"))
    lists = len(page.select("ol"))
    if rules * lists > MAX_STYLE_MATCHES:
        raise InvalidInput(f"has too many CSS rules ({rules:,}) to apply to its {lists:,} numbered lists.")


def _number_items(content: Element) -> None:
    for listing in content.select("ol"):
        items = [item for item in _children(listing, "li") if "hidden" not in item.attrs]
        css_style = computed_style(listing).get("list-style-type") or ""
        style = _LIST_STYLES.get(css_style) or listing.attr("type") or "1"
        step = -1 if "reversed" in listing.attrs else 1
        number = _whole(listing, "start", default=len(items) if step < 0 else 1)
        for item in items:
            number = _whole(item, "value", default=number)
            item.attrs["data-marker"] = numeral(number, item.attr("type") or style) + "."
            number += step


def _drop_struck(page: Document) -> None:
    """The cascade, for one property. The weakest source comes first, so that a stronger one overrides it."""
    is_struck = dict.fromkeys(page.select("s, strike"), True)
    for selector, strikes in _rules_that_decorate(page):
        is_struck.update(dict.fromkeys(page.select(selector), strikes))
    for element in page.select("[style*=text-decoration i]"):
        strikes_here = _strikes(StyleDeclaration.parse(element.attr("style") or ""))
        if strikes_here is not None:
            is_struck[element] = strikes_here
    is_struck.update(dict.fromkeys(page.select("del"), True))  # deleted, however it is drawn
    for element, struck in is_struck.items():
        if not struck:
            continue
        if element.text.strip():
            notice_struck()
        # A cell stays, empty, or those after it would move to other columns.
        is_tabular = element.tag in ("tr", "tbody", "thead", "tfoot")
        for emptied in element.select("td, th") if is_tabular else [element]:
            emptied.clear()


def _rules_that_decorate(page: Document) -> list[tuple[str, bool]]:
    """Each selector, and whether it draws a line through the text, from the least specific to the most."""
    rules = []
    for sheet in page.select("style"):
        for rule in StyleSheet(sheet.text).rules:
            strikes = _strikes(rule.style)
            if strikes is None:
                continue
            for selector in re.split(r",(?![^(\[]{0,200}[)\]])", rule.selector_text):
                with contextlib.suppress(ValueError):  # a browser ignores what it cannot parse
                    rules.append((max(css_specificity(selector)), selector, strikes))
    if not any(strikes for _, _, strikes in rules):
        return []
    if len(rules) > MAX_STRIKING_RULES:
        raise InvalidInput(f"has more than the limit of {MAX_STRIKING_RULES} CSS rules for text-decoration.")
    rules.sort(key=lambda rule: rule[0])
    return [(selector, strikes) for _, selector, strikes in rules]


def _strikes(style: StyleDeclaration) -> bool | None:
    decoration = style.get("text-decoration-line") or style.get("text-decoration")
    return "line-through" in decoration.lower() if decoration else None


def _write_values(content: Element) -> None:
    for field in content.select("input, select"):
        kind = (field.attr("type") or "").lower()
        if field.tag == "select":
            value = ", ".join(option.text for option in field.select("option[selected]"))
        elif kind in ("checkbox", "radio"):
            value = "[x]" if field.checked else "[ ]"
        else:
            value = "" if kind in _NO_VALUE else field.attr("value") or ""
        field.replace_with(Text(f" {value} "))


def _blocks(content: Element, tables: Tables | None) -> Iterator[Block]:
    """With no `tables`, a table is read as running text."""
    pieces: list[str] = []
    marker = ""  # of an item whose text has not begun
    open_pre = 0
    waiting: list[tuple[Node, bool]] = [(child, True) for child in reversed(list(content))]
    while waiting:  # not by recursion, since a page can be nested hundreds deep
        node, starts = waiting.pop()
        if isinstance(node, Text):
            if marker and node.text.strip():
                pieces.append(f"{marker} ")
                marker = ""
            pieces.append(node.text if open_pre else re.sub(r"\s+", " ", node.text))
        if not isinstance(node, Element):
            continue
        if node.tag in _HEADINGS or node.tag in _PARAGRAPHS:
            yield _block(pieces, 0 if starts else _HEADINGS.get(node.tag, 0))
            pieces = []
        if node.tag == "pre":
            open_pre += 1 if starts else -1
        if node.tag == "li":
            marker = (node.attr("data-marker") or "-") if starts else ""
        if not starts:
            continue
        if tables and node.tag == "table" and not _is_for_layout(node):
            yield from (Block(_in_one_line(caption)) for caption in _children(node, "caption"))
            yield Block(tables.text(_cells(node)))
        else:
            pieces.append(_STARTS.get(node.tag, "") if len(node) or node.tag == "br" else "")
            waiting.append((node, False))
            waiting.extend((child, True) for child in reversed(list(node)))
    yield _block(pieces, 0)


def _block(pieces: list[str], level: int) -> Block:
    lines = (" ".join(line.split()) for line in "".join(pieces).split("\n"))
    return Block("\n".join(filter(None, lines)), level)


def _in_one_line(element: Element) -> str:
    return " ".join(block.text for block in _blocks(element, None))


def _is_for_layout(table: Element) -> bool:
    """Old pages and emails put whole articles in a table, to place them."""
    if table.attr("role") == "presentation":
        return True
    rows = [row for group in _row_groups(table) for row in group]
    if len(rows) == 1 and (len(_children(rows[0], "td", "th")) == 1 or table.select_one("table")):
        return True
    return table.select_one("td > :is(h1, h2, h3) ~ :is(p, div, table)") is not None


def _cells(table: Element) -> Iterator[Cell]:
    top = 0
    covered = 0
    for rows in _row_groups(table):
        free_from: dict[int, int] = {}  # for each column, the first row that no cell above reaches
        for number, row in enumerate(rows):
            column = 0
            for cell in _children(row, "td", "th"):
                while free_from.get(column, 0) > number:
                    column += 1
                width = min(max(1, _whole(cell, "colspan", default=1)), _WIDEST_SPAN)
                rest = len(rows) - number  # a span ends with its group of rows, and 0 means all of it
                height = min(max(0, _whole(cell, "rowspan", default=1)) or rest, rest)
                if height > 1:
                    covered += height * width
                    check_cells(covered)
                    free_from.update(dict.fromkeys(range(column, column + width), number + height))
                yield Cell(top + number, column, _in_one_line(cell), height, width)
                column += width
        top += len(rows)


def _row_groups(table: Element) -> list[list[Element]]:
    groups = (group for tag in ("thead", "tbody", "tfoot") for group in _children(table, tag))
    return [_children(group, "tr") for group in groups]


def _children(element: Element, *tags: str) -> list[Element]:
    return [child for child in element if isinstance(child, Element) and child.tag in tags]


def _whole(element: Element, attribute: str, default: int) -> int:
    found = re.match(r"\s*[-+]?[0-9]{1,9}", element.attr(attribute) or "")
    return int(found[0]) if found else default

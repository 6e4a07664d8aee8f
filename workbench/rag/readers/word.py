"""Word documents. Mammoth turns one into HTML, with notes and text boxes, and tracked changes accepted.

It knows nothing of clause numbers, page headers or formatting that comes from a style. So it is given a
copy in which those are spelt out as ordinary text.
"""

import io
import re
import zipfile
from typing import Any

import mammoth
from lxml import etree
from turbohtml import Document, Element, Text

from workbench.core.notices import notice
from workbench.rag.readers import SCAN_TEXT_CHARACTERS, Contents, notice_struck
from workbench.rag.readers.grid import Tables, check_cells
from workbench.rag.readers.office import is_xml, open_package, parse_xml, title_and_date
from workbench.rag.readers.web import blocks_of, parse_html
from workbench.rag.readers.word_numbering import Numbering, Styles, attribute, is_on, setting

_MARGINS = "PageMargins"  # the style of the heading that page headers and footers are put under
_STYLES = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        f"p.{_MARGINS} => h2:fresh",
        *(f"p[style-name='Heading {n}'] => h{min(6, n + 1)}:fresh" for n in range(1, 10)),
    ]
)
_WITH_TEXT = re.compile(r"word/(document|footnotes|endnotes|header|footer)\d*\.xml")
_PAGE_NUMBER = re.compile(r"(?i)\W*(page)?\W*\d*\W*(of\W*\d+\W*)?")
_HALF_A_PAGE = 8.5 * 11 / 2 * 914_400**2  # Office measures in 914,400ths of an inch


def read_docx(data: bytes) -> Contents:
    with open_package(data, ".docx") as archive:
        title, modified = title_and_date(archive)
        copy = _spelt_out(archive)
    converted = mammoth.convert_to_html(
        copy, style_map=_STYLES, include_embedded_style_map=False, convert_image=lambda image: []
    )
    for message in converted.messages:
        if ignored := re.search(r"element was ignored: .*?(\w+)$", message.message):
            notice(f"its {'equations' if 'Math' in ignored[1] else f'{ignored[1]} elements'} were left out.")
    page = parse_html(converted.value)
    _move_notes_up(page)
    return Contents(blocks_of(page, Tables()), title, modified)


def _spelt_out(archive: zipfile.ZipFile) -> io.BytesIO:
    parts = {name: archive.read(name) for name in archive.namelist() if is_xml(name)}
    styles = Styles(_parsed(parts, "word/styles.xml"))
    lists = _parsed(parts, "word/numbering.xml")
    if b"</w:t>" in parts.get("word/comments.xml", b""):
        notice("its comments were left out.")
    if any(name.startswith(("word/charts/", "word/diagrams/")) for name in parts):
        notice("its charts and diagrams were left out.")
    trees = {name: parse_xml(parts[name]) for name in parts if _WITH_TEXT.fullmatch(name)}
    for tree in trees.values():
        _notice_scans(tree)
        _simplify(tree)
        _drop_struck_and_hidden(tree, styles)
        _write_numbers(tree, Numbering(lists, styles))
        _write_choices(tree)
        _square_tables(tree)
    _append_margins(trees)
    parts |= {name: etree.tostring(tree) for name, tree in trees.items()}
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as package:
        for name, part in parts.items():
            package.writestr(name, part)
    return copy


def _parsed(parts: dict[str, bytes], name: str) -> Any:
    return parse_xml(parts[name]) if name in parts else None


def _notice_scans(tree: Any) -> None:
    areas = (int(size.get("cx", 0)) * int(size.get("cy", 0)) for size in tree.iter("{*}extent"))
    pages = sum(area > _HALF_A_PAGE for area in areas)
    if pages and len(_text(tree)) < pages * SCAN_TEXT_CHARACTERS:
        notice("it is mostly pictures, with little or no text. If they are scans, run them through OCR.")


def _simplify(tree: Any) -> None:
    # Pictures; the second copy of each text box; and bookmarks, which upset mammoth's merging of cells.
    unwanted = ("blip", "imagedata", "hlinkClick", "Choice", "bookmarkStart", "bookmarkEnd")
    etree.strip_elements(tree, *("{*}" + tag for tag in unwanted))
    # Mammoth would drop some of these with the text inside them, such as a cross-reference's.
    etree.strip_tags(tree, "{*}fldSimple", "{*}hyperlink", "{*}customXml", "{*}dir", "{*}bdo")
    for control in list(tree.iter("{*}sdt")):
        if is_on(setting(control, "sdtPr/showingPlcHdr")):  # "Click here to enter text" is no value
            etree.strip_elements(control, "{*}t")


def _drop_struck_and_hidden(tree: Any, styles: Styles) -> None:
    for paragraph in list(tree.iter("{*}p")):
        paragraph_style = setting(paragraph, "pPr/pStyle")
        for run in paragraph.findall(".//{*}r"):
            if next(run.iterancestors("{*}p"), None) is not paragraph:  # in a text box, or already dropped
                continue
            effects = _effects(run, paragraph_style, styles)
            if effects - {"vanish"} and _text(run).strip():
                notice_struck()
            if effects:
                for content in run.findall("*"):
                    if not content.tag.endswith("}fldChar"):  # a field's start and end must stay paired
                        run.remove(content)


def _effects(run: Any, paragraph_style: str | None, styles: Styles) -> set[str]:
    """Those that take the run out of the text. It can set them, or its style, or its paragraph's."""
    run_style = setting(run, "rPr/rStyle")
    found = set()
    for effect in ("strike", "dstrike", "vanish"):
        path = f"rPr/{effect}"
        if is_on(
            setting(run, path) or styles.setting(run_style, path) or styles.setting(paragraph_style, path)
        ):
            found.add(effect)
    return found


def _write_numbers(tree: Any, numbering: Numbering) -> None:
    for paragraph in list(tree.iter("{*}p")):
        if setting(paragraph, "pPr/rPr/del") or setting(paragraph, "pPr/rPr/moveFrom"):
            continue  # with the changes accepted, it is not there to be counted
        if any(setting(row, "trPr/del") for row in paragraph.iterancestors("{*}tr")):
            continue
        label = numbering.count(paragraph)
        if not label or not _text(paragraph).strip():
            continue
        properties = paragraph.find("{*}pPr")
        properties.addnext(_run(paragraph, f"{label} "))
        # List 0 is no list, so mammoth will not number it again.
        etree.strip_elements(properties, "{*}numPr")
        no_list = _add(properties, "numPr")
        _add(no_list, "ilvl", "0")
        _add(no_list, "numId", "0")


def _write_choices(tree: Any) -> None:
    """An old form's drop-down holds its entries and the number of the chosen one, but no text."""
    for choices in list(tree.iter("{*}ddList")):
        entries = [attribute(entry, "val") or "" for entry in choices.iterfind("{*}listEntry")]
        chosen = int(setting(choices, "result") or setting(choices, "default") or 0)
        if 0 <= chosen < len(entries):
            run = next(choices.iterancestors("{*}r"))
            run.addprevious(_run(run, entries[chosen]))


def _square_tables(tree: Any) -> None:
    """Two ways to place a cell that mammoth does not follow: a row's indent, and the old merge across."""
    for row in list(tree.iter("{*}tr")):
        cells = row.findall("{*}tc")
        if cells and (skipped := int(setting(row, "trPr/gridBefore") or 0)):
            check_cells(skipped)
            filler = _add(row, "tc")
            _add(_add(filler, "tcPr"), "gridSpan", str(skipped))
            cells[0].addprevious(filler)
        first = None
        for cell in cells:
            merge = setting(cell, "tcPr/hMerge")
            if merge == "restart":
                first = cell
            elif merge and first is not None:
                width = sum(int(setting(one, "tcPr/gridSpan") or 1) for one in (first, cell))
                properties = first.find("{*}tcPr")
                etree.strip_elements(properties, "{*}gridSpan")
                _add(properties, "gridSpan", str(width))
                row.remove(cell)


def _append_margins(trees: dict[str, Any]) -> None:
    """Each different page header and footer goes at the end of the text, once."""
    bodies = [tree.find("{*}body") for name, tree in trees.items() if name.startswith("word/document")]
    margins = [name for name in trees if name.startswith(("word/header", "word/footer"))]
    margins.sort(key=lambda name: "footer" in name)
    blocks = {_text(block): block for name in margins for block in trees[name]}
    kept = [block for text, block in blocks.items() if not _is_page_number(text)]
    if bodies and kept:
        heading = _add(bodies[0], "p")
        _add(_add(heading, "pPr"), "pStyle", _MARGINS)
        heading.append(_run(heading, "Page headers and footers"))
        bodies[0].extend(kept)


def _is_page_number(text: str) -> bool:
    return len(text) < 20 and bool(_PAGE_NUMBER.fullmatch(text)) and not re.search(r"\d{4}", text)


def _move_notes_up(page: Document) -> None:
    """A note joins the paragraph that refers to it, so that one passage holds a rule and its exception."""
    notes = {note.attr("id"): note for note in page.select("li[id*='note-']")}
    page.remove("li[id*='note-'] a[href*='note-ref-']")
    for link in page.select("sup > a[id*='note-ref-']"):
        mark = link.closest("sup")
        paragraph = link.closest("p, li, td, th, h1, h2, h3, h4, h5, h6")
        note = notes.pop((link.attr("href") or "").removeprefix("#"), None)
        if mark is None or paragraph is None or note is None:
            continue
        words = " ".join(part.text for part in note)
        moved = Element("span")
        moved.text = f" {link.text} {words}"
        if paragraph.tag.startswith("h"):
            paragraph.insert_after(moved)
        else:
            paragraph.append(moved)
        mark.insert_before(Text(link.text))
        link.extract()
        note.extract()


def _text(element: Any) -> str:
    return "".join(text.text or "" for text in element.iter("{*}t"))


def _add(parent: Any, tag: str, value: str | None = None) -> Any:
    namespace = etree.QName(parent).namespace
    attributes = {} if value is None else {f"{{{namespace}}}val": value}
    return etree.SubElement(parent, f"{{{namespace}}}{tag}", attributes)


def _run(beside: Any, text: str) -> Any:
    run = etree.Element(f"{{{etree.QName(beside).namespace}}}r")
    _add(run, "t").text = text
    return run

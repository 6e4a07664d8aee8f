"""PDF, a page at a time, through PDFium, which is Chrome's reader."""

import contextlib
import re
import threading
from collections.abc import Iterator
from datetime import date
from typing import Any

import pypdfium2
from pypdfium2 import raw as pdfium

from workbench.core.errors import InvalidInput
from workbench.core.notices import notice
from workbench.rag.document import Block
from workbench.rag.readers import SCAN_TEXT_CHARACTERS, Contents, listed, notice_scans, notice_struck
from workbench.rag.readers.pdf_marks import Drawing, annotated, field_values, struck_characters

MAX_PAGES = 10_000
_BROKEN_WORD = re.compile(r"(?<=[a-zß-ÿ])\ufffe(?=[a-zß-ÿ])")  # PDFium's sign for a hyphen at a line's end
_SIGNS = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\ufffe": "-"})
_SAMPLED_CHARACTERS = 20

# PDFium allows one thread at a time, even in different documents. So each object is also closed under this
# lock, and not left to the garbage collector, which can run on any thread.
_pdfium = threading.Lock()


def read_pdf(data: bytes) -> Contents:
    with _pdfium, contextlib.closing(_open(data)) as document:
        title = document.get_metadata_value("Title")
        dated = _date(document.get_metadata_value("ModDate") or document.get_metadata_value("CreationDate"))
    return Contents(_pages(data), title, dated)


def _open(data: bytes) -> Any:
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise InvalidInput("is encrypted. Save a copy without a password.") from None
        raise


def _date(written: str) -> date | None:
    with contextlib.suppress(ValueError):  # many programs write a date that is not one
        return date.fromisoformat(written.removeprefix("D:")[:8])
    return None


def _pages(data: bytes) -> Iterator[Block]:
    scans: list[int] = []
    garbled: list[int] = []
    with _pdfium:
        document = _open(data)
    try:
        with _pdfium:
            count = _prepare(document)
        for number in range(1, count + 1):
            # The lock is taken for each page, so that a long file does not hold up a short one.
            with _pdfium, contextlib.closing(document[number - 1]) as page:
                characters = page.get_textpage()
                drawing = Drawing(page)
                text = _text(page, characters, drawing)
                is_picture = drawing.is_mostly_pictures and len(text) < SCAN_TEXT_CHARACTERS
                if not text.strip() or (is_picture and not drawing.has_ocr_text):
                    scans.append(number)
                elif _has_unknown_letters(characters):
                    garbled.append(number)
            yield Block(text, page=number)
    finally:
        with _pdfium:
            document.close()
    notice_scans("pages", scans)
    if garbled:
        notice(
            f"the fonts of these pages do not say which letters they draw: {listed(garbled)}. "
            "If their text is gibberish, run the file through OCR."
        )


def _prepare(document: Any) -> int:
    """Returns the number of pages."""
    if document.get_formtype() == pdfium.FORMTYPE_XFA_FULL:
        notice("it is an XFA form, whose values were left out. Print it to a new PDF, and add that.")
    document.init_forms()
    if len(document) > MAX_PAGES:
        raise InvalidInput(f"has more than the limit of {MAX_PAGES:,} pages.")
    return len(document)


def _text(page: Any, characters: Any, drawing: Drawing) -> str:
    """The page's characters, less those struck out, and with each field's value beside its label."""
    with annotated(page) as annotations:
        struck = struck_characters(characters, drawing, annotations)
        values = field_values(page, characters, annotations)
    if struck:
        notice_struck()
    pieces = []
    done = 0
    for place in sorted({*struck, *values, characters.count_chars()}):
        if place > done:
            pieces.append(characters.get_text_range(done, place - done))
        pieces.extend(values.get(place, ()))
        done = place + 1 if place in struck else place
    text = _BROKEN_WORD.sub("", "".join(pieces)).translate(_SIGNS)
    return re.sub(" {2,}", " ", text)


def _has_unknown_letters(characters: Any) -> bool:
    count = characters.count_chars()
    sample = range(0, count, 1 + count // _SAMPLED_CHARACTERS)
    unknown = sum(pdfium.FPDFText_HasUnicodeMapError(characters, at) == 1 for at in sample)
    return unknown > len(sample) / 2

"""Read a file into a document. A reader's complaint is the rest of a sentence that begins with its name."""

import pkgutil
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import PurePath
from typing import NamedTuple

from workbench.core.errors import InvalidInput
from workbench.core.notices import notice
from workbench.rag.document import Block, Document, assemble

MAX_FILE_BYTES = 100 * 2**20
SCAN_TEXT_CHARACTERS = 400  # a picture of a page can have this much typed on it, as a stamp or a footer
_MOST_LISTED = 20
# By name, since their libraries are slow to import and the first page needs none of them.
READERS = {
    ".pdf": "pdf:read_pdf",
    ".docx": "word:read_docx",
    ".pptx": "slides:read_pptx",
    ".xlsx": "sheets:read_xlsx",
    ".xlsm": "sheets:read_xlsx",
    ".csv": "sheets:read_csv",
    ".tsv": "sheets:read_tsv",
    ".ipynb": "notebook:read_notebook",
    ".html": "web:read_html",
    ".htm": "web:read_html",
    ".md": "plain:read_markdown",
    ".markdown": "plain:read_markdown",
    ".txt": "plain:read_text",
}
_SAVE_AS = {
    **dict.fromkeys((".doc", ".odt", ".rtf", ".pages"), ".docx"),
    **dict.fromkeys((".ppt", ".odp"), ".pptx"),
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), ".xlsx"),
}


class Contents(NamedTuple):
    blocks: Iterable[Block]
    title: str | None = None
    dated: date | None = None


def why_unreadable(kind: str) -> str:
    why = f"{kind or 'one with no extension'} is not a kind of file that can be read"
    return f"{why}. Save it as {_SAVE_AS[kind]}" if kind in _SAVE_AS else why


def check_readable(name: str, kind: str, size: int) -> None:
    if kind not in READERS:
        raise InvalidInput(f"{name} is not a kind of file that can be read: use {', '.join(READERS)}.")
    if size > MAX_FILE_BYTES:
        raise InvalidInput(f"{name} is too large: the limit is {MAX_FILE_BYTES // 2**20} MB.")


def read_document(name: str, kind: str, data: bytes, modified: date) -> Document:
    check_readable(name, kind, len(data))
    if not data.strip():
        raise InvalidInput(f"{name} is empty.")
    reader = pkgutil.resolve_name(f"{__name__}.{READERS[kind]}")
    try:
        blocks, title, dated = reader(data)
        title = (title or "").strip() or PurePath(name).stem.replace("_", " ")
        return assemble(blocks, title, f"{dated or modified:%Y-%m-%d}")
    except InvalidInput as error:
        raise InvalidInput(f"{name} {error}") from None
    except RecursionError:
        raise InvalidInput(f"{name} is nested too deeply.") from None
    except Exception as error:  # a damaged file can fail anywhere in a parser
        raise InvalidInput(
            f"{name} is damaged, or is not a {kind} file: {str(error)[:200].rstrip('.')}."
        ) from None


def notice_struck() -> None:
    notice("its struck-out text was left out.")


def notice_scans(what: str, numbers: Sequence[int]) -> None:
    if numbers:
        notice(
            f"these {what} have no text, or little beside a picture: {listed(numbers)}. "
            "If they are scans, run the file through OCR."
        )


def listed(names: Sequence[object]) -> str:
    shown = ", ".join(map(str, names[:_MOST_LISTED]))
    return shown if len(names) <= _MOST_LISTED else f"{shown} and {len(names) - _MOST_LISTED:,} more"

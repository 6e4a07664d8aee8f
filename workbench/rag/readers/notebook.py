"""Jupyter notebooks: their prose, their code, and what the code printed. Nothing is run."""

import json
from collections.abc import Iterator
from typing import Any

from workbench.core.errors import InvalidInput
from workbench.core.notices import notice
from workbench.rag.document import Block
from workbench.rag.readers import Contents
from workbench.rag.readers.grid import Tables
from workbench.rag.readers.plain import decoded, markdown_blocks
from workbench.rag.readers.web import text_of

LONGEST_OUTPUT = 10_000  # characters; a training log would otherwise outweigh the notebook


def read_notebook(data: bytes) -> Contents:
    notebook = json.loads(decoded(data))
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise InvalidInput("is not a notebook in format 4. Open it in Jupyter, and save it again.")
    tables = Tables()
    blocks = [block for cell in notebook["cells"] for block in _blocks(cell, tables)]
    title = next((block.text for block in blocks if block.level == 1), None)
    return Contents(blocks, title)


def _blocks(cell: dict[str, Any], tables: Tables) -> Iterator[Block]:
    source = _joined(cell.get("source"))
    if cell.get("cell_type") == "markdown":
        yield from markdown_blocks(source, tables)
        return
    yield Block(source)
    printed = "\n".join(_output(output, tables) for output in cell.get("outputs") or ())
    if len(printed) > LONGEST_OUTPUT:
        notice(f"a cell's output is over {LONGEST_OUTPUT:,} characters, so its middle was left out.")
        printed = f"{printed[: LONGEST_OUTPUT // 2]}\n…\n{printed[-LONGEST_OUTPUT // 2 :]}"
    yield Block(printed)


def _output(output: dict[str, Any], tables: Tables) -> str:
    if output.get("output_type") == "error":
        return f"{output.get('ename')}: {output.get('evalue')}"
    if output.get("output_type") == "stream":
        lines = _joined(output.get("text")).split("\n")
        # A progress bar draws over its own line, and only the last drawing shows.
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines).rstrip()
    forms = output.get("data") or {}  # the same result in several forms, of which Jupyter shows the richest
    if "text/html" in forms:
        return text_of(_joined(forms["text/html"]), tables)
    if "text/markdown" in forms:
        return "\n\n".join(block.text for block in markdown_blocks(_joined(forms["text/markdown"]), tables))
    if any(form.startswith("image/") for form in forms):
        return ""
    return _joined(forms.get("text/plain"))


def _joined(text: str | list[str] | None) -> str:
    """The format allows a text whole, or as a list of its lines."""
    return "".join(text or "")

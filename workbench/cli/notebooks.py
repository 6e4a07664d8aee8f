"""A reader's own copies of the notebooks, which they can change without touching ours."""

import json
import re
from pathlib import Path

from workbench.core.resources import NOTEBOOKS, PACKAGE, ROOT

_LINK_OUT_OF_THE_FOLDER = re.compile(r"\[(?P<label>[^\]]+)\]\(\.\./(?P<path>[^)#]+)[^)]*\)")


def copy_notebooks(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for notebook in NOTEBOOKS.glob("*.ipynb"):
        if not (folder / notebook.name).exists():  # never overwrite the user's work
            (folder / notebook.name).write_text(_readers_copy(notebook), "utf-8")


def _readers_copy(path: Path) -> str:
    notebook = json.loads(path.read_bytes())
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":  # a saved result would give away the answer to the prediction above
            cell.update(outputs=[], execution_count=None)
        else:
            cell["source"] = _LINK_OUT_OF_THE_FOLDER.sub(_where_to_find, "".join(cell["source"]))
    return json.dumps(notebook, indent=1)


def _where_to_find(link: re.Match[str]) -> str:
    """Jupyter opens nothing outside its own folder, so the file's place is spelled out instead."""
    label = link["label"]
    path = link["path"]
    base = PACKAGE.parent if path.startswith("workbench/") else ROOT
    is_installed = (base / path).exists()  # a wheel has no docs
    place = f"`{base / path}`" if is_installed else f"`{path}` in the repository"
    names_the_file = path.endswith(label.strip("`"))
    return place if names_the_file else f"{label} ({place})"

"""The handbook's contents, and its diagrams."""

import functools
import tomllib
from typing import NamedTuple

from workbench.core.articles import handbook_articles
from workbench.core.resources import DATA
from workbench.experiments.manifest import manifests


class Diagram(NamedTuple):
    caption: str
    mermaid: str


@functools.cache
def diagrams() -> dict[str, Diagram]:
    """By their articles' names."""
    tables = tomllib.loads((DATA / "diagrams.toml").read_text("utf-8"))
    return {name: Diagram(**table) for name, table in tables.items()}


@functools.cache
def contents() -> dict[str, list[str]]:
    """The articles in reading order, each under the menu group of the first lab that refers to it."""
    groups: dict[str, str] = {}
    for lab in sorted(manifests().values(), key=lambda lab: lab.folder.parent.name != "labs"):
        groups |= {name: groups.get(name, lab.menu.group or "Start here") for name in lab.articles}
    groups |= {name: "More" for name in handbook_articles() if name not in groups}
    return {
        group: [name for name in groups if groups[name] == group and name in handbook_articles()]
        for group in dict.fromkeys(groups.values())
    }

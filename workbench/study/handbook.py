"""The handbook, as articles to read."""

import functools
from typing import NamedTuple

from workbench.resources import DATA


class Article(NamedTuple):
    title: str
    body: str


@functools.cache
def handbook_articles() -> dict[str, Article]:
    texts = {path.stem: path.read_text("utf-8") for path in sorted((DATA / "handbook").glob("*.md"))}
    return {name: Article(*text.removeprefix("# ").split("\n", 1)) for name, text in texts.items()}

"""The handbook's articles, as a reader sees them."""

import functools
import re
from typing import NamedTuple

from workbench.core.resources import DATA


class Article(NamedTuple):
    title: str
    body: str

    @property
    def sections(self) -> list[tuple[str, str]]:
        """Each heading and its text. The first has no heading."""
        parts = ["", *re.split(r"(?m)^## (.+)$", self.body)]
        return list(zip(parts[::2], parts[1::2], strict=True))


@functools.cache
def handbook_articles() -> dict[str, Article]:
    """By the name of each one's file."""
    articles = {}
    for path in sorted((DATA / "handbook").glob("*.md")):
        heading, body = path.read_text("utf-8").split("\n", 1)
        articles[path.stem] = Article(heading.removeprefix("# "), body)
    return articles

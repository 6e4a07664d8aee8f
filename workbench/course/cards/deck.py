"""Every shipped card, in the order of the course."""

import functools
import tomllib
from typing import NamedTuple

from workbench.core.resources import DATA
from workbench.course.cards.card import Card, CardFile


class Entry(NamedTuple):
    card: Card
    lesson: str = ""
    walkthrough: str = ""
    follows: str = ""  # the interviewer's question, if the card is a follow-up that leans on it

    @property
    def topic(self) -> str:
        return self.lesson or self.walkthrough


@functools.cache
def deck() -> dict[str, Entry]:
    """By id. A reader's history is stored under it, so a card's file and name must not change."""
    entries = {}
    for path in sorted((DATA / "cards").glob("*.toml")):
        file = CardFile.model_validate(tomllib.loads(path.read_text("utf-8")))
        for name, card in file.cards.items():
            entries[f"{path.stem}/{name}"] = Entry(card, file.lesson, file.walkthrough)
    return entries

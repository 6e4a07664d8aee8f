"""How the course joins the frame, which lies below it and so may not import it.

A manifest offers code under `[hooks]`. It is imported on first need, so it costs a first paint nothing.
"""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from workbench.core.knobset import KnobSet
from workbench.experiments.manifest import Prediction, manifests

if TYPE_CHECKING:
    from workbench.store.database import Database
    from workbench.workers.models import Embedder

Found = dict[str, dict[str, str]]  # for each kind of thing, the best few links by their titles


class Classroom(Protocol):
    """What the frame asks of a class in session."""

    join_code: str  # that lets a student in
    most_simulated: int  # requests, in one student's simulation

    def is_student(self) -> bool: ...

    def seat_student(self) -> None:
        """Count this visitor as present, unless they are the instructor."""

    def check_knobs(self, knobs: KnobSet) -> None:
        """Raises InvalidInput for a value that a student may not set."""

    def above_page(self) -> None: ...

    def below_page(self) -> None: ...

    def ask(self, topic: str, prediction: Prediction) -> None:
        """Put a prediction to the whole class."""

    def is_voting_on(self, topic: str) -> bool: ...

    def settle_poll(self, topic: str, result: str | None) -> None:
        """Note what the instructor's own run bore out."""


def classroom() -> Classroom | None:
    """None, unless the app was started for a class."""
    found: Classroom | None = _hook("classroom")()
    return found


def search(query: str, home: Path, embedder: "Embedder | None" = None) -> Found:
    """With no embedder, by keywords alone."""
    found: Found = _hook("search")(query, home, embedder)
    return found


def lessons(page: str, tab_title: str, home: Path) -> dict[str, str]:
    """Links to the lessons that teach a lab's tab, by their titles."""
    found: dict[str, str] = _hook("lessons")(page, tab_title, home)
    return found


def overview(database: "Database", tenant: str) -> str:
    """A few words on what a reader has stored."""
    return str(_hook("overview")(database, tenant))


@functools.cache  # every knob's widget asks whether there is a class
def _hook(name: str) -> Any:
    owner = next(page for page in manifests().values() if name in page.hooks)
    return owner.resolve(owner.hooks[name])

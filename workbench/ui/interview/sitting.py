"""An attempt that is on the screen, and the pieces that every step draws with."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import streamlit as st

from workbench.charts.markup import callout
from workbench.errors import InvalidInput
from workbench.study.interview.attempt import Attempt
from workbench.study.interview.interview import Interview
from workbench.study.interview.progress import Progress
from workbench.study.interview.walkthrough import Step
from workbench.ui.pieces import lab_links, prose


class Sitting:
    def __init__(self, progress: Progress, attempt: Attempt) -> None:
        self._progress, self.attempt = progress, attempt
        self.interview = Interview(attempt, time.time())
        self.walkthrough, self.fill = self.interview.walkthrough, self.interview.truth.fill

    def do(self, action: Callable[..., object], *arguments: Any) -> None:
        """Apply one of Interview's methods to the stored attempt. Widgets call this back."""
        with contextlib.suppress(InvalidInput), self._progress.editing(self.attempt.id) as stored:
            action(stored, *arguments)  # if another tab has deleted it, the page will say so

    def key(self, *parts: str) -> str:
        return " ".join((self.attempt.id, *parts))

    def saving(self, action: Callable[..., object], about: str, key: str) -> dict[str, Any]:
        """The arguments that make a widget store its value whenever it changes."""
        return {"key": key, "on_change": lambda: self.do(action, about, st.session_state[key])}

    def lessons(self, part: Step) -> None:
        if answer := getattr(part, "answer", ""):
            prose(f"**A strong answer.** {self.fill(answer)}")
        asides = {"Trade-off.": (part.tradeoff, ""), "Common mistake.": (part.mistake, "caution")}
        for column, (title, (text, tone)) in zip(st.columns(2), asides.items(), strict=True):
            if text:
                column.html(callout(title, self.fill(text), tone))
        lab_links(part.labs)

"""One set of knobs serves all of a lab's tabs, and each tab's experiment reads only some of them.

A page shows only the knobs that the manifest lists for the open tab. A program can pass any, so it is told.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from workbench.core.knobset import KnobSet, Moot
from workbench.experiments.manifest import manifests

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def for_tab(title: str, *also: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Mark a lab's call as the experiment of this tab. It reads that tab's knobs, and those in `also`."""

    def mark(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        _, _, lab, *_ = call.__module__.split(".")
        name = call.__qualname__.removesuffix(".__init__")

        @functools.wraps(call)
        def checked(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
            for knobs in (*arguments, *named.values()):
                if isinstance(knobs, KnobSet):
                    read = [*manifests()[lab].tabs[title].acting(type(knobs)), *also]
                    why = f"{name} reads only {', '.join(read)}" if read else f"{name} reads no knobs"
                    knobs.notice_ignored(Moot(knobs.all_but(read), why))
            return call(*arguments, **named)

        return checked

    return mark

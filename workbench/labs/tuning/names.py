"""Readable names for tuned models. An id is mostly a hash, which tells a reader nothing."""

import functools
import re
import time
from collections.abc import Callable, Iterable
from html import escape
from typing import TYPE_CHECKING

from workbench.charts.markup import Html
from workbench.core.knobs import Knobs, is_tuned

if TYPE_CHECKING:
    from workbench.bench import Workbench
    from workbench.tuning.versions import TunedModel

_ID_IN_TEXT = re.compile(r"ft:small:(?:[\w.-]+:)?[0-9a-f]{16}", re.ASCII)


def model_title(model: "TunedModel") -> str:
    return _title(model.id, model.at)


class ModelNames:
    """The names of some tenants' tuned models. It reads the database only once it meets such a model."""

    def __init__(self, bench: "Callable[[], Workbench]", tenants: Iterable[str]) -> None:
        self._bench = bench
        self._tenants = set(tenants)

    def title(self, version: str) -> str:
        """Anything but a tuned model's id is its own name. A deleted model is named by its id alone."""
        if not is_tuned(version):
            return version
        return _title(version, self._made_at.get(version))

    def in_markup(self, markup: Html) -> Html:
        """For what the platform wrote, such as a trace, which knows a model only by its id."""
        return Html(_ID_IN_TEXT.sub(lambda id: escape(f"“{self.title(id[0])}”"), markup))

    def describe(self, knobs: Knobs, names: Iterable[str]) -> str:
        """As `knobs.describe`, with a tuned model called by its name."""
        parts = []
        for name in names:
            if name == "model" and is_tuned(knobs.model):
                parts.append(f"Model “{self.title(knobs.model)}”")
            else:
                parts.append(knobs.describe([name]))
        return ", ".join(parts)

    @functools.cached_property
    def _made_at(self) -> dict[str, float]:
        tunings = [self._bench().tuning(tenant=tenant) for tenant in self._tenants]
        return {model.id: model.at for tuning in tunings for model in tuning.models()}


def _title(id: str, made_at: float | None) -> str:
    *suffix, digest = id.split(":")[2:]  # an id is ft:small:suffix:digest, and may have no suffix
    title = " ".join(suffix).replace("-", " ") or "tuned"
    if made_at is not None:
        title += time.strftime(", %d %b %H:%M", time.localtime(made_at))
    return f"{title} ({digest[:4]})"

"""Load models in the background, so that a page can show a recorded run meanwhile."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from workbench.study.background import Experiment
from workbench.voice.audio import has_voice
from workbench.workers.protocol import Progress

if TYPE_CHECKING:
    from workbench.bench import Workbench
    from workbench.workers.models import HostedModel

GUARDS = ("embedder", "guard's embedder")
SEARCH = ("embedder", "reranker")


def models_by_name(bench: "Workbench") -> "dict[str, HostedModel]":
    """Those that run on this machine."""
    from workbench.workers.models import HostedModel  # loaded by now, as there is a bench

    models = bench.internals.parts.models
    encoders = (models.embedder, models.guard_embedder, models.verifier, models.reranker)
    voice = (models.listener, models.speaker) if has_voice() else ()
    every = (
        *encoders,
        *models.chat.values(),
        models.harm,
        models.injection,
        models.entities,
        *voice,
    )
    return {model.name: model for model in every if isinstance(model, HostedModel)}


def not_loaded(bench: "Workbench", names: Sequence[str]) -> "list[HostedModel]":
    return [model for name, model in models_by_name(bench).items() if name in names and not model.loaded]


class WarmUp(Experiment[bool]):
    def __init__(self, bench: "Workbench", names: Sequence[str]) -> None:
        self._models = not_loaded(bench, names)
        super().__init__()

    def _work(self) -> None:
        for model in self._models:
            model.ready(self._note)
        self.latest = True

    def _note(self, progress: Progress) -> None:
        self.doing = progress.message


class IndexingHandbook(Experiment[bool]):
    def __init__(self, bench: "Workbench") -> None:
        self._library = bench.internals.parts.library
        super().__init__()
        self.wait(0.2)  # it is usually stored already, and the page then need not draw twice

    def _work(self) -> None:
        self._library.index(
            "demo", "handbook", lambda doing, share: self.report(f"Indexing the handbook: {share:.0%}")
        )
        self.latest = True

"""Load models in the background, so that a page can show a recorded run meanwhile."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from workbench.core.knobs import Knobs
from workbench.experiments.running import Experiment, note_progress, report
from workbench.experiments.traffic import ask_afresh
from workbench.workers.pool import keeping_models

if TYPE_CHECKING:
    from workbench.bench import Workbench
    from workbench.workers.models import HostedModel

GUARDS = ("embedder", "classifier's embedder", "guard's embedder")
SEARCH = ("embedder", "reranker")


def models_by_name(bench: "Workbench") -> "dict[str, HostedModel]":
    """Those that run on this machine."""
    # Not at the top, where the first page would wait for them. They are loaded by now, as there is a bench.
    from workbench.voice.audio import has_voice
    from workbench.workers.models import HostedModel

    models = bench.instruments.models
    every: list[object] = [
        *models.encoders,
        *models.chat.values(),
        models.harm,
        models.injection,
        models.entities,
    ]
    if bench.settings.image_model:  # ours needs no download
        every.append(models.painter)
    if bench.instruments.marker.is_local:
        every.append(models.marker)
    if has_voice():
        every += [models.listener, models.speaker]
    return {model.name: model for model in every if isinstance(model, HostedModel)}


def named(bench: "Workbench", names: Sequence[str]) -> "list[HostedModel]":
    """The loaded ones first."""
    models = [model for name, model in models_by_name(bench).items() if name in names]
    return sorted(models, key=lambda model: not model.loaded)


def not_loaded(bench: "Workbench", names: Sequence[str]) -> "list[HostedModel]":
    return [model for model in named(bench, names) if not model.loaded]


def warm_up(bench: "Workbench", names: Sequence[str]) -> Experiment[bool]:
    def load() -> bool:
        with keeping_models():  # or under a small budget, one would evict another
            for model in named(bench, names):
                model.ready(lambda progress: note_progress(progress.message))  # never left half done
        return True

    return Experiment(load)


def index_handbook(bench: "Workbench") -> Experiment[bool]:
    def note(doing: str, share: float) -> None:
        report(f"Indexing the handbook: {share:.0%}")

    def index() -> bool:
        bench.instruments.library.index("demo", "handbook", note)
        return True

    indexing = Experiment(index)
    indexing.wait(0.2)  # it is usually stored already, and the page then need not draw twice
    return indexing


def warm_all(bench: "Workbench") -> None:
    """So that no recording holds a cold start."""
    warm_up(bench, (*GUARDS, *SEARCH, "guard's second reader", "verifier", "small", "large")).result()
    ask_afresh(bench, "What is prefill?", Knobs())

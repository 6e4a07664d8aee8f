"""The presets as one visitor has them, with their own models and their edits.

These are in the visitor's memory, so every page that picks a model or prices a GPU has them.
"""

from workbench.experiments import carried
from workbench.experiments.carried import Edits
from workbench.settings import Settings
from workbench.sim.hardware import Hardware, current_hardware
from workbench.sim.shape import Shape
from workbench.ui.memory import kept, memory
from workbench.ui.screen import screen

PRICE = "dollars_per_hour"

_EDITS = "edited presets"
MOST_MODELS = 20  # of one visitor's own. Past that the oldest goes, and its link still brings it back.


def presets() -> Hardware:
    """With this visitor's models and edits. A lesson quotes the presets' own figures, so it has neither."""
    if screen().is_embedded:
        return current_hardware(Settings().home)
    return carried.with_edits(unedited_presets(), own_edits())


def is_edited(hardware: Hardware) -> bool:
    return hardware != unedited_presets() and not screen().is_embedded


def own_edits() -> Edits:
    edits: Edits = memory().get(_EDITS, {})
    return edits


def keep_edits(edits: Edits) -> None:
    memory()[_EDITS] = edits


def own_models() -> dict[str, Shape]:
    return kept("own models", dict[str, Shape])


def add_model(shape: Shape) -> str:
    models = own_models()
    name = carried.name_of(shape)
    models.setdefault(name, shape)
    while len(models) > MOST_MODELS:
        del models[next(iter(models))]
    return name


def unedited_presets() -> Hardware:
    hardware = current_hardware(Settings().home)
    for name, shape in own_models().items():
        hardware = hardware.with_model(name, shape)
    return hardware

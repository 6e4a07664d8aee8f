"""The presets in hardware.toml: the shapes of models, and the specifications of GPUs."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, ValidationError

from workbench.core.errors import InvalidInput, explain
from workbench.core.resources import DATA
from workbench.gateway.editable import Table, read_editable
from workbench.sim.shape import Shape

_Rate = Annotated[float, Field(ge=0.001, le=10**7)]
Preset = TypeVar("Preset", bound=Table)


class Gpu(Table):
    source: str = "your own"
    memory_gib: _Rate  # as the driver reports it
    sold_as_gb: _Rate | None = None  # what its data sheet calls that. No estimate uses it.
    memory_gb_per_s: _Rate
    teraflops: _Rate  # at 16 bits
    fp8_teraflops: _Rate | None = None
    fp4_teraflops: _Rate | None = None
    link_gb_per_s: _Rate  # one way, to the other GPUs of its machine
    dollars_per_hour: _Rate

    @property
    def memory_bytes(self) -> float:
        return self.memory_gib * 2**30


class Hardware(Table):
    models: dict[str, Shape] = Field(min_length=1)
    gpus: dict[str, Gpu] = Field(min_length=1)

    def model(self, name: str) -> Shape:
        return _named(self.models, "model", name)

    def gpu(self, name: str) -> Gpu:
        return _named(self.gpus, "GPU", name)

    def with_model(self, name: str, shape: Shape) -> "Hardware":
        return Hardware(models=self.models | {name: shape}, gpus=self.gpus)

    def with_gpu(self, name: str, gpu: Gpu) -> "Hardware":
        return Hardware(models=self.models, gpus=self.gpus | {name: gpu})


def current_hardware(home: Path) -> Hardware:
    """The home's presets, and those shipped that it does not name."""
    shipped, own = (read_editable(Hardware, folder, "hardware.toml") for folder in (DATA, home))
    return Hardware(models=shipped.models | own.models, gpus=shipped.gpus | own.gpus)


def checked(kind: type[Preset], values: dict[str, Any]) -> Preset:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InvalidInput(f"The {kind.__name__.lower()} cannot be used: {explain(error)}.") from None


def _named(presets: dict[str, Preset], kind: str, name: str) -> Preset:
    for key, preset in presets.items():
        if key.lower() == name.strip().lower():
            return preset
    raise InvalidInput(f"There is no {kind} named {name!r}. The presets are {', '.join(presets)}.")

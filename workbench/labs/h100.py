"""The production replica that an experiment on this machine is held against. All of it is estimated."""

import functools

from workbench.core.formatting import duration, quantity
from workbench.core.resources import DATA
from workbench.core.takeaway import Twin
from workbench.engine.work import Work
from workbench.sim.hardware import current_hardware
from workbench.sim.precision import Precision
from workbench.sim.roofline import Deployment

MODEL = "Llama 3.1 8B"
_DOWNLOAD_BYTES_PER_S = 1e9  # assumed
_ENGINE_START_S = 60  # assumed


@functools.cache
def replica(precision: Precision = "bf16", model: str = "llama-3.1-8b", gpus: int = 1) -> Deployment:
    hardware = current_hardware(DATA)
    return Deployment(hardware.model(model), hardware.gpu("h100-80gb"), gpus, precision)


def decode_s(batch: int = 1, context: int = 100, precision: Precision = "bf16") -> float:
    return replica(precision).step_s(Work.decode(batch, context))


def prefill_s(tokens: int, reused: int = 0, precision: Precision = "bf16") -> float:
    """Only the tokens after a reused prefix pass through the model, but they attend to all of it."""
    return replica(precision).step_s(Work.prefill(1, tokens, reused))


def cold_start(here_s: float) -> Twin:
    weights = {"8B": replica().weight_bytes, "70B": replica(model="llama-3.3-70b", gpus=4).weight_bytes}
    minutes = {size: (held / _DOWNLOAD_BYTES_PER_S + _ENGINE_START_S) / 60 for size, held in weights.items()}
    there = ", ".join(f"{taken:.1f} minutes for {size}" for size, taken in minutes.items())
    return Twin(
        {"A replica loads in": (duration(here_s), there)},
        f"Ours reads a small file from its own disk. A 70B model fetches {quantity(weights['70B'], 'B')}, at "
        f"an assumed 1 GB/s, and its engine takes an assumed {_ENGINE_START_S} s to start.",
    )

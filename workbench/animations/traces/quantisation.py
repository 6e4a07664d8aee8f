"""Round a real model's weights to fewer and fewer bits, and let it write after each rounding.

The engine has kernels for 8 and 4 bits only. So here each weight is rounded by its 4-bit rule, and is
then stored as a float again. That saves no memory, but the model writes what a quantised one would.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from workbench.animations.traces.results import Quantisation, Rounding
from workbench.animations.traces.tokens import encode, model_name
from workbench.core.errors import ModelUnavailable
from workbench.engine.config import ModelConfig, read_config
from workbench.engine.devices import choose_device
from workbench.engine.harness import Harness, time_steps
from workbench.engine.kernels.linear import Linear
from workbench.engine.kernels.portable import TorchKernels
from workbench.engine.kernels.quantise import GROUP
from workbench.engine.messages import Piece, Sampling, Submit
from workbench.engine.model import Llama

ANSWER_TOKENS = 14
_UNROUNDED_BITS = 16


def round_to_grid(weight: torch.Tensor, bits: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Levels (rows, groups, GROUP) and scales (rows, groups, 1). The largest weight sets the scale."""
    groups = weight.float().unflatten(1, (-1, GROUP))
    lowest_level = -(2 ** (bits - 1))
    highest_level = 2 ** (bits - 1) - 1
    largest = groups.gather(-1, groups.abs().argmax(dim=-1, keepdim=True))
    scales = largest / lowest_level
    scales[scales == 0] = 1  # a group of zeros
    levels = (groups / scales).round().clamp(lowest_level, highest_level)
    return levels, scales


class _RoundingKernels(TorchKernels):
    """Every layer's weights pass through `linear` as the model loads, so that is where they are rounded."""

    def __init__(self, config: ModelConfig, device: torch.device, bits: int) -> None:
        super().__init__(config, device, torch.float32)
        self._bits = bits
        self._first_groups: list[torch.Tensor] = []

    def linear(self, weight: torch.Tensor, bits: int | None) -> Linear:
        is_head = len(weight) == self.config.vocabulary  # no later layer would absorb its errors
        self._first_groups.append(weight[:1, :GROUP].to(torch.float32, copy=True))
        if self._bits < _UNROUNDED_BITS and not is_head:
            levels, scales = round_to_grid(weight, self._bits)
            weight = (levels * scales).flatten(1)
        return super().linear(weight, None)

    def middle_group(self) -> torch.Tensor:
        """One group of weights from the middle of the model, before any rounding: (1, GROUP)."""
        return self._first_groups[len(self._first_groups) // 2]


def quantise(harness: Harness, text: str, bit_widths: Sequence[int]) -> Iterator[Quantisation | str]:
    yield "Loading the model"
    folder = harness.folder("small")
    config = read_config(folder)
    if not config.divides_into(GROUP):
        raise ModelUnavailable(f"Quantisation needs a model whose widths are multiples of {GROUP}.")
    device = choose_device(harness.settings)
    kernels = _RoundingKernels(config, device, _UNROUNDED_BITS)
    unrounded = _continuation(folder, kernels, text)
    group = kernels.middle_group()

    roundings = []
    for bits in bit_widths:
        yield f"Rounding the model to {bits} bits"
        continuation = _continuation(folder, _RoundingKernels(config, device, bits), text)
        levels, scale = round_to_grid(group, bits)
        roundings.append(Rounding(bits, float(scale), tuple(levels.int().flatten().tolist()), continuation))

    weights = tuple(group.flatten().tolist())
    yield Quantisation(model_name(harness, "small"), text, weights, unrounded, tuple(roundings))


def _continuation(folder: Path, kernels: TorchKernels, text: str) -> str:
    model = Llama(folder, kernels, "float32")
    steps = time_steps(model, [Submit(encode(model, text), Sampling(ANSWER_TOKENS))])
    outputs = [output for timed in steps for _, output in timed.step.outputs]
    return "".join(output.text for output in outputs if isinstance(output, Piece))

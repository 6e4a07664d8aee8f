"""The weights of a text encoder, turned into the steps of its forward pass."""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import safe_open
from torch.nn import functional

from workbench.engine.embedding_table import EmbeddingTable
from workbench.engine.kernels.jit.compiler import Compiler
from workbench.engine.kernels.linear import float_linear
from workbench.engine.kernels.native import integer_linear

Step = Callable[[torch.Tensor], torch.Tensor]
Read = Callable[[str], torch.Tensor]  # a tensor, by its name in the checkpoint

_FILE = "model.safetensors"


def reading_from(folder: Path) -> Read:
    """A tensor stays mapped from disk, and takes memory only where it is read.

    The file is opened again for each, so that the pages of a weight are let go once it has been rounded.
    """
    return lambda name: safe_open(folder / _FILE, "pt").get_tensor(name)


def word_table(folder: Path, prefix: str) -> EmbeddingTable:
    return EmbeddingTable(folder / _FILE, f"{prefix}embeddings.word_embeddings.weight")


class EncoderWeights:
    """With a compiler, the multiplications are rounded to int8. Without one they are float32."""

    def __init__(self, read: Read, epsilon: float, device: torch.device, compiler: Compiler | None) -> None:
        self._read = read
        self._epsilon = epsilon
        self._device = device
        self._compiler = compiler

    def floats(self, name: str) -> torch.Tensor:
        return self._read(name).to(self._device, torch.float32, copy=True)

    def linear(self, *names: str, exact: bool = False) -> Step:
        """Several names make one multiplication, with their outputs side by side."""
        weight = torch.cat([self.floats(f"{name}.weight") for name in names])
        bias = torch.cat([self.floats(f"{name}.bias") for name in names])
        if exact:
            return lambda x: functional.linear(x, weight, bias)
        if self._compiler:
            return integer_linear(self._compiler, weight, 8, bias).multiply
        return float_linear(weight, bias).multiply

    def norm(self, name: str) -> Step:
        weight = self.floats(f"{name}.weight")
        bias = self.floats(f"{name}.bias")
        epsilon = self._epsilon
        return lambda x: functional.layer_norm(x, weight.shape, weight, bias, epsilon)

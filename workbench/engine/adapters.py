"""Serve fine-tuned models as LoRA adapters on the one base model.

LoRA leaves a weight W of shape (out, in) as it is, and learns two thin matrices beside it:

    y = W x + B A x        A is (rank, in), and B is (out, rank)

With a rank of 8 and a W of 4,096 by 4,096, the pair has 0.4% as many numbers as W.

Merging it in, as W + BA, would make it free to run, but would need a copy of the model for each customer.
Kept apart, requests for different adapters still share a step: all rows go through the base weights together,
and each adapter then adds its thin correction to its own rows. Here that is a loop over the adapters. On a
GPU, Punica and S-LoRA do it in one kernel.
"""

from collections.abc import Sequence

import torch
from safetensors.torch import load


def pair_names(projection: str) -> tuple[str, str]:
    """As the PEFT library names them. Alpha equals the rank, so no scale is needed."""
    return f"base_model.model.{projection}.lora_A.weight", f"base_model.model.{projection}.lora_B.weight"


class Adapter:
    def __init__(self, weights: bytes, device: torch.device, dtype: torch.dtype) -> None:
        self._tensors = {name: tensor.to(device, dtype) for name, tensor in load(weights).items()}
        self._stacked: dict[Sequence[str], tuple[torch.Tensor, torch.Tensor] | None] = {}

    def correct(self, out: torch.Tensor, x: torch.Tensor, projections: Sequence[str]) -> None:
        """Add BAx to the output of these projections, which the model has stacked into one."""
        if projections not in self._stacked:
            self._stacked[projections] = self._stack(projections)
        pair = self._stacked[projections]
        if pair:
            down, up = pair
            out += x @ down @ up  # left to right, so that nothing as large as W is ever made

    def _stack(self, projections: Sequence[str]) -> tuple[torch.Tensor, torch.Tensor] | None:
        """Their pairs as one pair, transposed. None if this adapter leaves these projections alone."""
        a_names, b_names = zip(*map(pair_names, projections), strict=True)
        if a_names[0] not in self._tensors:
            return None
        # Every A reads the same input. Each B reads only its own A's output, so they go on a diagonal.
        a = torch.cat([self._tensors.pop(name) for name in a_names])
        b = torch.block_diag(*(self._tensors.pop(name) for name in b_names))
        return a.T, b.T

"""Serve fine-tuned models as LoRA adapters on the one base model.

Merging an adapter into the weights would need a copy of the model for each. Kept apart, requests for
different adapters still share a step: all rows go through the base weights together, and each adapter then
adds its thin correction to its own rows.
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
        if pair := self._stacked[projections]:
            out += x @ pair[0] @ pair[1]

    def _stack(self, projections: Sequence[str]) -> tuple[torch.Tensor, torch.Tensor] | None:
        names = [pair_names(projection) for projection in projections]
        if names[0][0] not in self._tensors:
            return None
        a, b = ([self._tensors.pop(name) for name in side] for side in zip(*names, strict=True))
        return torch.cat(a).T, torch.block_diag(*b).T

"""Round weights to 8 or 4 bits, with one scale for each group of neighbours."""

import torch

from workbench.engine.kernels.jit.matmul import GROUP as GROUP

BITS = {"int8": 8, "int4": 4}


def quantise(weight: torch.Tensor, bits: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Levels (rows, groups, GROUP) and scales (rows, groups), whose product is near the weight."""
    groups = weight.to(torch.float32, copy=True).unflatten(1, (-1, GROUP))
    lowest = groups.amin(dim=-1)
    highest = groups.amax(dim=-1)
    # With 4 bits every level counts: the largest weight, whatever its sign, takes the spare one at -8.
    floor, ceiling = (-8, 7) if bits == 4 else (-127, 127)
    scales = torch.where(-lowest > highest, lowest, highest) / floor
    scales[scales == 0] = 1
    return groups.div_(scales[..., None]).round_().clamp_(floor, ceiling).to(torch.int8), scales


def pack_nibbles(low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
    return (low + 8).to(torch.uint8) | (high + 8).to(torch.uint8) << 4

"""Round weights to 8 or 4 bits, with one scale for each group of neighbours.

A decode step waits for the weights to arrive from memory, so smaller weights make a quicker step, and leave
more room for the KV cache. Each weight is stored as a small integer, its level, and stands for level * scale:

    weights    0.80   -0.33    0.06    0.41       the largest takes the furthest level, so the scale is -0.1
    levels       -8       3      -1      -4       at 4 bits, they run from -8 to 7
    restored   0.80   -0.30    0.10    0.40

The error is about half a scale at worst, and the largest weight sets the scale. With one scale for a whole
row, a single outlier would round all the rest to zero. So each 64 neighbours have their own, which as a
float32 costs half a bit more per weight.

This is plain round-to-nearest. GPTQ and AWQ also look at sample text, to put the error where it hurts least.
"""

import torch

from workbench.engine.kernels.jit.matmul import GROUP as GROUP

BITS = {"int8": 8, "int4": 4}


def quantise(weight: torch.Tensor, bits: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Levels (rows, groups, GROUP) and scales (rows, groups), whose product is near the weight."""
    groups = weight.to(torch.float32, copy=True).unflatten(1, (-1, GROUP))
    lowest = groups.amin(dim=-1)
    highest = groups.amax(dim=-1)
    extreme = torch.where(-lowest > highest, lowest, highest)

    # With 4 bits every level counts: the largest weight, whatever its sign, takes the spare one at -8.
    floor, ceiling = (-8, 7) if bits == 4 else (-127, 127)
    scales = extreme / floor
    scales[scales == 0] = 1  # a group of zeros

    # In place, since a weight can be hundreds of megabytes.
    levels = groups.div_(scales[..., None]).round_().clamp_(floor, ceiling)
    return levels.to(torch.int8), scales


def pack_nibbles(low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
    """Two 4-bit levels to a byte, each shifted up by 8 so that it has no sign."""
    low_bits = (low + 8).to(torch.uint8)
    high_bits = (high + 8).to(torch.uint8)
    return low_bits | (high_bits << 4)


def unpack_nibbles(packed: torch.Tensor) -> torch.Tensor:
    """The low levels, followed along the last dimension by the high ones."""
    return torch.cat([packed & 15, packed >> 4], dim=-1).to(torch.int8) - 8

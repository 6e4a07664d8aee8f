"""The layer's arithmetic in plain torch: the path for CUDA, and the reference for the compiled kernels.

A step's tokens lie end to end in one matrix, with no padding, so the weights are read once for all.
Only attention must know where one request ends and the next begins: each token stores its key and
value in its request's blocks, then looks back through those blocks alone.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch.nn import functional

from workbench.engine.blocks import BLOCK_SIZE
from workbench.engine.config import ModelConfig
from workbench.engine.job import Slice
from workbench.engine.kernels.linear import (
    GroupedLinear,
    Linear,
    dequantising_linear,
    float_linear,
    one_by_one,
)

# Given a layer's queries, keys and values for the step, and that layer's cache.
Attention = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class _Group:
    """Requests of like shape, which can share one attention call with little padding."""

    rows: torch.Tensor  # (requests, new tokens): their rows in the step's matrix
    slots: torch.Tensor  # (requests, context): where their keys and values lie
    visible: torch.Tensor  # (requests, 1, queries, context)


class TorchKernels:
    name = "torch"

    def __init__(self, config: ModelConfig, device: torch.device, dtype: torch.dtype) -> None:
        self.config = config
        self.device = device
        self.weight_dtype = self.activation_dtype = self.cache_dtype = dtype

    def linear(self, weight: torch.Tensor, bits: int | None) -> Linear:
        weight = weight.to(self.device, self.weight_dtype)
        return dequantising_linear(weight, bits) if bits else float_linear(weight)

    def grouped_linear(self, weights: torch.Tensor, bits: int | None) -> GroupedLinear:
        return one_by_one([self.linear(weight, bits) for weight in weights], weights.shape[1])

    def rms_norm(self, x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
        return functional.rms_norm(x, gain.shape, gain, self.config.norm_eps)

    def gated_silu(self, gate_up: torch.Tensor) -> torch.Tensor:
        gate, up = gate_up.chunk(2, dim=-1)
        return functional.silu(gate) * up

    def attention(self, slices: Sequence[Slice], cos: torch.Tensor, sin: torch.Tensor) -> Attention:
        """Work out once where the step's tokens sit, for use by every layer."""
        heads = self.config.heads
        kv_heads = self.config.kv_heads
        size = self.config.head_size
        cos, sin = (
            torch.cat(halves, -1)[:, None].to(self.activation_dtype) for halves in ((cos, cos), (-sin, sin))
        )
        slots: list[int] = []
        alike: dict[tuple[int, int], list[tuple[int, Slice]]] = defaultdict(list)
        for piece in slices:
            alike[piece.tokens, max(piece.end, 128).bit_length()].append((len(slots), piece))
            places = (divmod(position, BLOCK_SIZE) for position in range(piece.start, piece.end))
            slots += [piece.job.blocks[block] * BLOCK_SIZE + offset for block, offset in places]
        new_slots = torch.tensor(slots, device=self.device)
        groups = [self._group(members) for members in alike.values()]

        def attend(qkv: torch.Tensor, cache: torch.Tensor) -> torch.Tensor:
            qkv = qkv.view(len(qkv), -1, size)
            cache = cache.view(-1, 2, kv_heads, size)
            # Rotary positions: turn each pair of a head's numbers by an angle that grows with position.
            turned = qkv[:, : heads + kv_heads]
            turned.copy_(turned * cos + turned.roll(size // 2, dims=-1) * sin)
            cache.index_copy_(0, new_slots, qkv[:, heads:].unflatten(1, (2, kv_heads)))
            output = qkv.new_empty(len(qkv), heads, size)
            for group in groups:
                output[group.rows] = _look_back(qkv[group.rows, :heads], cache, group)
            return output.flatten(1)

        return attend

    def _group(self, members: list[tuple[int, Slice]]) -> _Group:
        width = max(len(piece.job.blocks) for _, piece in members)
        rows, positions, tables = (
            torch.tensor(values, device=self.device)
            for values in (
                [range(row, row + piece.tokens) for row, piece in members],
                [range(piece.start, piece.end) for _, piece in members],
                [piece.job.blocks + [0] * (width - len(piece.job.blocks)) for _, piece in members],
            )
        )
        context = torch.arange(max(piece.end for _, piece in members), device=self.device)
        # Padding repeats a request's last token. Unwritten memory may hold NaN, which no mask removes.
        held = torch.minimum(context, positions[:, -1:])
        slots = tables.gather(1, held // BLOCK_SIZE) * BLOCK_SIZE + held % BLOCK_SIZE
        sharing = self.config.heads // self.config.kv_heads
        return _Group(rows, slots, context <= positions.repeat(1, sharing)[:, None, :, None])


def _look_back(queries: torch.Tensor, cache: torch.Tensor, group: _Group) -> torch.Tensor:
    requests, new_tokens, heads, size = queries.shape
    context = cache.index_select(0, group.slots.flatten()).unflatten(0, group.slots.shape)
    keys, values = context.permute(2, 0, 3, 1, 4)
    # Heads that share a KV head are laid end to end as if they were more tokens. Its keys are then
    # read once, and CUDA's fused kernel, which takes a mask only with equal head counts, applies.
    stacked = queries.transpose(1, 2).reshape(requests, keys.shape[1], -1, size)
    mixed = functional.scaled_dot_product_attention(stacked, keys, values, group.visible)
    return mixed.reshape(requests, heads, new_tokens, size).transpose(1, 2)

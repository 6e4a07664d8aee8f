"""The layer's arithmetic in plain torch: the path for CUDA, and the reference for the compiled kernels.

A step's tokens lie end to end in one matrix, with no padding, so the weights are read once for all.
Only attention must know where one sequence ends and the next begins. In each layer it does three things:

    rotate    turn each query and key by its position
    store     write each token's key and value to its slot in the cache, (slots, 2, KV heads, head size)
    attend    softmax(q k / sqrt(head size)) v, over the slots of that token's sequence up to itself

A position's slot is block_table[position // BLOCK_SIZE] * BLOCK_SIZE + position % BLOCK_SIZE. The list of a
step's slots is what vLLM calls the slot mapping.

Torch's attention wants each sequence's keys in one piece, so this version first gathers them into a copy.
A paged attention kernel, such as the one in jit/layer.py, follows the block table itself and copies nothing.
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
    """Sequences of like shape, which can share one attention call with little padding."""

    rows: torch.Tensor  # (sequences, new tokens): their rows in the step's matrix
    slots: torch.Tensor  # (sequences, context): where their keys and values lie
    visible: torch.Tensor  # (sequences, 1, queries, context): the causal mask


class TorchKernels:
    name = "torch"

    def __init__(self, config: ModelConfig, device: torch.device, dtype: torch.dtype) -> None:
        self.config = config
        self.device = device
        self.weight_dtype = dtype
        self.activation_dtype = dtype
        self.cache_dtype = dtype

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
        # A head's number i is paired with number i + size / 2. These are (tokens, 1, size).
        cos = torch.cat([cos, cos], -1)[:, None].to(self.activation_dtype)
        sin = torch.cat([-sin, sin], -1)[:, None].to(self.activation_dtype)

        slots: list[int] = []
        alike: dict[tuple[int, int], list[tuple[int, Slice]]] = defaultdict(list)
        for piece in slices:
            # Alike means as many new tokens, and contexts that are short or within a factor of two.
            context_class = max(piece.end, 128).bit_length()
            first_row = len(slots)
            alike[piece.tokens, context_class].append((first_row, piece))
            for position in range(piece.start, piece.end):
                index, offset = divmod(position, BLOCK_SIZE)
                slots.append(piece.job.block_table[index] * BLOCK_SIZE + offset)
        slot_mapping = torch.tensor(slots, device=self.device)
        groups = [self._group(members) for members in alike.values()]

        def attend(qkv: torch.Tensor, cache: torch.Tensor) -> torch.Tensor:
            qkv = qkv.view(len(qkv), -1, size)  # (tokens, heads + 2 * KV heads, size)
            cache = cache.view(-1, 2, kv_heads, size)

            # rotate: turn each pair of a head's numbers by an angle that grows with position
            queries_and_keys = qkv[:, : heads + kv_heads]
            partners = queries_and_keys.roll(size // 2, dims=-1)
            queries_and_keys.copy_(queries_and_keys * cos + partners * sin)

            # store
            keys_and_values = qkv[:, heads:].unflatten(1, (2, kv_heads))
            cache.index_copy_(0, slot_mapping, keys_and_values)

            # attend
            output = qkv.new_empty(len(qkv), heads, size)
            for group in groups:
                output[group.rows] = _look_back(qkv[group.rows, :heads], cache, group)
            return output.flatten(1)

        return attend

    def _group(self, members: list[tuple[int, Slice]]) -> _Group:
        """From each member's first row, and its slice."""
        device = self.device
        pieces = [piece for _, piece in members]
        rows = torch.tensor([range(row, row + piece.tokens) for row, piece in members], device=device)
        positions = torch.tensor([range(piece.start, piece.end) for piece in pieces], device=device)
        tables = [piece.job.block_table for piece in pieces]
        longest = max(map(len, tables))
        block_tables = torch.tensor([table + [0] * (longest - len(table)) for table in tables], device=device)

        context = torch.arange(max(piece.end for piece in pieces), device=device)
        # Padding repeats a sequence's last token. Unwritten memory may hold NaN, which no mask removes.
        held = torch.minimum(context, positions[:, -1:])  # (sequences, context)
        slots = block_tables.gather(1, held // BLOCK_SIZE) * BLOCK_SIZE + held % BLOCK_SIZE

        # A query sees the positions up to its own.
        heads_per_kv_head = self.config.heads // self.config.kv_heads
        query_positions = positions.repeat(1, heads_per_kv_head)[:, None, :, None]
        return _Group(rows, slots, visible=context <= query_positions)


def _look_back(queries: torch.Tensor, cache: torch.Tensor, group: _Group) -> torch.Tensor:
    sequences, new_tokens, heads, size = queries.shape
    context = cache.index_select(0, group.slots.flatten()).unflatten(0, group.slots.shape)
    keys, values = context.permute(2, 0, 3, 1, 4)  # each is (sequences, KV heads, context, size)
    # Heads that share a KV head are laid end to end as if they were more tokens. Its keys are then
    # read once, and CUDA's fused kernel, which takes a mask only with equal head counts, applies.
    stacked = queries.transpose(1, 2).reshape(sequences, keys.shape[1], -1, size)
    mixed = functional.scaled_dot_product_attention(stacked, keys, values, group.visible)
    return mixed.reshape(sequences, heads, new_tokens, size).transpose(1, 2)

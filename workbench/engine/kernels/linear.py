"""Multiplication by a fixed weight, in torch. This is where nearly all of a model's time goes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch

from workbench.engine.kernels.quantise import pack_nibbles, quantise, unpack_nibbles


@dataclass(frozen=True)
class Linear:
    multiply: Callable[[torch.Tensor], torch.Tensor]  # from (tokens, in) to (tokens, out)
    bytes: int  # what each call reads from memory


class Picks(NamedTuple):
    """A step's picks of experts, numbered row by row, then sorted so that each expert is read once.

    chosen    [[2, 0], [0, 1]]    two tokens pick two experts each: these are picks 0, 1, 2 and 3
    order     [1, 2, 3, 0]        expert 0's picks, then expert 1's, then expert 2's
    ends      [0, 2, 3, 4]
    """

    order: torch.Tensor
    ends: torch.Tensor  # of each expert's stretch of `order`, after a first 0

    @classmethod
    def of(cls, chosen: torch.Tensor, experts: int) -> "Picks":
        expert_of_pick = chosen.flatten()
        counts = torch.bincount(expert_of_pick + 1, minlength=experts + 1)  # shifted, to make the first 0
        return cls(order=expert_of_pick.argsort().int(), ends=counts.cumsum(0).int())


@dataclass(frozen=True)
class GroupedLinear:
    """A weight for each expert. It takes a row for each token or each pick, and gives one for each pick."""

    multiply: Callable[[torch.Tensor, Picks], torch.Tensor]
    bytes: int  # of all the experts


def one_by_one(linears: Sequence[Linear], outputs: int) -> GroupedLinear:
    """Each expert in turn gathers its rows, multiplies them, and scatters the results back."""

    def multiply(x: torch.Tensor, picks: Picks) -> torch.Tensor:
        out = x.new_empty(len(picks.order), outputs)
        per_row = len(picks.order) // len(x)
        for linear, (start, end) in zip(linears, pairwise(picks.ends.tolist()), strict=True):
            if start < end:
                own = picks.order[start:end]
                out[own] = linear.multiply(x[own // per_row])
        return out

    return GroupedLinear(multiply, sum(linear.bytes for linear in linears))


def float_linear(weight: torch.Tensor, bias: torch.Tensor | None = None) -> Linear:
    if not _has_onednn(weight):
        return Linear(lambda x: torch.nn.functional.linear(x, weight, bias), weight.nbytes)
    # Laid out once in the order that oneDNN's kernel reads it, rather than at every call.
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 32)
    return Linear(
        lambda x: torch.ops.mkldnn._linear_pointwise(x, packed, bias, "none", [], ""), weight.nbytes
    )


def dequantising_linear(weight: torch.Tensor, bits: int) -> Linear:
    """Stores few bits but widens them at every call, so it saves memory and costs time."""
    levels, scales = quantise(weight, bits)
    stored = pack_nibbles(*levels.chunk(2, dim=-1)) if bits == 4 else levels
    scales = scales.to(weight.dtype)

    def multiply(x: torch.Tensor) -> torch.Tensor:
        levels = unpack_nibbles(stored) if bits == 4 else stored
        restored = (levels * scales[..., None]).flatten(1)
        return torch.nn.functional.linear(x, restored)

    return Linear(multiply, stored.nbytes + scales.nbytes)


def cpu_multiplies_bfloat16() -> bool:
    uncapped = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return bool(uncapped and torch.cpu.get_capabilities().get("avx512_bf16"))


def _has_onednn(weight: torch.Tensor) -> bool:
    is_enabled = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    if weight.device.type != "cpu" or not is_enabled:
        return False
    if weight.dtype == torch.bfloat16:
        return cpu_multiplies_bfloat16() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return weight.dtype == torch.float32 and "AVX" in torch.backends.cpu.get_cpu_capability()

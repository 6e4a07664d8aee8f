"""The layer's arithmetic through our own kernels, which jit/ compiles for this CPU.

At a batch of one, a torch operation can take longer to call than to do, so each kernel here fuses several.
A kernel is handed bare addresses, and so every activation that it is given must be contiguous float32.
"""

import ctypes
import functools
import logging
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from workbench.engine.config import ModelConfig
from workbench.engine.job import Slice
from workbench.engine.kernels.jit import layer, matmul
from workbench.engine.kernels.jit.compiler import Compiler
from workbench.engine.kernels.jit.cpus import Cpu, usable_cpus
from workbench.engine.kernels.linear import GroupedLinear, Linear, Picks
from workbench.engine.kernels.portable import Attention, TorchKernels
from workbench.engine.kernels.quantise import GROUP, pack_nibbles, quantise

_FEW_ROWS = 8  # light work on so few is done before another thread could wake


class NativeKernels(TorchKernels):
    def __init__(
        self, config: ModelConfig, dtype: torch.dtype, exact_cache: bool, compiler: Compiler
    ) -> None:
        super().__init__(config, torch.device("cpu"), dtype)
        self.activation_dtype = torch.float32
        self.cache_dtype = torch.float32 if exact_cache else torch.float16
        self.name = f"LLVM, {compiler.cpu.name}"
        if not compiler.fork:
            self.name += ", on one thread"
        heads = layer.Heads(config.head_size, config.kv_heads, config.heads // config.kv_heads, exact_cache)
        self._compiler = compiler
        self._rms_norm = compiler.kernel(layer.rms_norm, width=config.width, epsilon=config.norm_eps)
        self._gated_silu = compiler.kernel(layer.gated_silu)
        self._store = compiler.kernel(layer.rotate_and_store, heads=heads)
        self._attend = compiler.kernel(layer.paged_attention, heads=heads, lanes=compiler.cpu.lanes)

    def linear(self, weight: torch.Tensor, bits: int | None) -> Linear:
        if bits:
            return integer_linear(self._compiler, weight, bits)
        # Torch's own library is hard to beat at floats.
        inner = super().linear(weight, None)
        dtype = self.weight_dtype
        return Linear(lambda x: inner.multiply(x.to(dtype)).float(), inner.bytes)

    def grouped_linear(self, weights: torch.Tensor, bits: int | None) -> GroupedLinear:
        if bits:
            return _grouped_integer_linear(self._compiler, weights, bits)
        return super().grouped_linear(weights, None)

    def rms_norm(self, x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x)
        rows = x.shape[0]
        self._rms_norm(_threads_for(rows), x.data_ptr(), gain.data_ptr(), out.data_ptr(), rows)
        return out

    def gated_silu(self, gate_up: torch.Tensor) -> torch.Tensor:
        rows, width = gate_up.shape
        out = torch.empty(rows, width // 2)
        self._gated_silu(_threads_for(rows), gate_up.data_ptr(), out.data_ptr(), rows, width // 2)
        return out

    def attention(self, slices: Sequence[Slice], cos: torch.Tensor, sin: torch.Tensor) -> Attention:
        positions: list[int] = []
        table_at: list[int] = []  # for each token, where in `tables` its sequence's block table begins
        tables: list[int] = []  # every block table, end to end
        for piece in slices:
            positions += range(piece.start, piece.end)
            table_at += [len(tables)] * piece.tokens
            tables += piece.job.block_table
        layout = [torch.tensor(values, dtype=torch.int32) for values in (positions, table_at, tables)]
        rows = len(positions)
        width = self.config.heads * self.config.head_size

        def attend(qkv: torch.Tensor, cache: torch.Tensor) -> torch.Tensor:
            out = torch.empty(rows, width)
            shared = [tensor.data_ptr() for tensor in (qkv, cache, *layout)]
            self._store(_threads_for(rows), *shared, rows, cos.data_ptr(), sin.data_ptr())
            self._attend(torch.get_num_threads(), *shared, rows, out.data_ptr())
            return out

        return attend


def integer_linear(
    compiler: Compiler, weight: torch.Tensor, bits: int, bias: torch.Tensor | None = None
) -> Linear:
    """For a contiguous matrix of float32 rows."""
    outputs, inputs = weight.shape
    cpu = compiler.cpu
    stored, scales = _packed(weight, bits, cpu)
    panels = len(stored)
    columns = panels * cpu.panel  # the outputs, padded to whole panels
    biases = torch.zeros(columns)
    biases[:outputs] = 0 if bias is None else bias
    rounded = _rounding(compiler, bits)
    product = compiler.kernel(matmul.matmul, cpu=cpu, bits=bits)

    def multiply(x: torch.Tensor) -> torch.Tensor:
        levels = rounded(x)
        out = torch.empty(x.shape[0], columns)
        arrays = [tensor.data_ptr() for tensor in (levels, stored, scales, biases, out)]
        product(torch.get_num_threads(), *arrays, x.shape[0], inputs // GROUP, panels)
        return out if columns == outputs else out[:, :outputs].contiguous()

    return Linear(multiply, stored.nbytes + scales.nbytes)


def _grouped_integer_linear(compiler: Compiler, weights: torch.Tensor, bits: int) -> GroupedLinear:
    """An expert's outputs are whole groups, and so whole panels."""
    experts, outputs, inputs = weights.shape
    cpu = compiler.cpu
    stored, scales = _packed(weights.flatten(0, 1), bits, cpu)
    rounded = _rounding(compiler, bits)
    product = compiler.kernel(matmul.grouped_matmul, cpu=cpu, bits=bits)

    def multiply(x: torch.Tensor, picks: Picks) -> torch.Tensor:
        levels = rounded(x)
        out = torch.empty(picks.order.shape[0], outputs)
        arrays = [tensor.data_ptr() for tensor in (levels, stored, scales, *picks, out)]
        picks_per_row = out.shape[0] // x.shape[0]
        panels = outputs // cpu.panel
        product(torch.get_num_threads(), *arrays, picks_per_row, inputs // GROUP, panels, experts)
        return out

    return GroupedLinear(multiply, stored.nbytes + scales.nbytes)


def _packed(weight: torch.Tensor, bits: int, cpu: Cpu) -> tuple[torch.Tensor, torch.Tensor]:
    """Its levels and scales, panel by panel."""
    outputs, inputs = weight.shape
    offset = matmul.weight_offset(cpu, bits)
    panels = math.ceil(outputs / cpu.panel)
    stored = torch.empty(panels, inputs * bits // 32, cpu.panel, dtype=torch.int32)
    scales = torch.empty(panels, inputs // GROUP, cpu.panel)
    for first in range(0, panels, 32):  # a little at a time, so that the floats stay in cache
        some = weight[first * cpu.panel : (first + 32) * cpu.panel]
        levels, scale = quantise(torch.nn.functional.pad(some, (0, 0, 0, -len(some) % cpu.panel)), bits)
        if bits == 4:
            levels = pack_nibbles(*levels.unflatten(-1, (-1, 2, 4)).unbind(-2))
        else:
            levels = levels.view(torch.uint8) + offset
        for whole, part in ((stored, levels.flatten(1).view(torch.int32)), (scales, scale)):
            whole[first : first + 32] = part.unflatten(0, (-1, cpu.panel)).transpose(1, 2)
    return stored, scales


def _rounding(compiler: Compiler, bits: int) -> Callable[[torch.Tensor], torch.Tensor]:
    kernel = compiler.kernel(matmul.quantise_activations, offset=matmul.weight_offset(compiler.cpu, bits))

    def rounded(x: torch.Tensor) -> torch.Tensor:
        groups = x.numel() // GROUP
        levels = torch.empty(groups * matmul.GROUP_WORDS)
        kernel(_threads_for(x.shape[0]), x.data_ptr(), levels.data_ptr(), groups)
        return levels

    return rounded


def native_kernels(
    config: ModelConfig, dtype: torch.dtype, exact_cache: bool, folder: Path
) -> NativeKernels | None:
    """None if this model's sizes, or this CPU, do not suit them."""
    if config.head_size % 16 or not config.divides_into(GROUP):
        return None
    compiler = compiler_for_this_cpu(folder)
    return NativeKernels(config, dtype, exact_cache, compiler) if compiler else None


def compiler_for_this_cpu(folder: Path) -> Compiler | None:
    level = torch.backends.cpu.get_cpu_capability()  # obeys ATEN_CPU_CAPABILITY
    allowed = {"AVX512": ("AVX", "NEON"), "AVX2": ("AVX2", "AVX-VNNI")}.get(level, ("NEON",))
    cpu = next(
        (cpu for cpu in usable_cpus(torch.cpu.get_capabilities()) if cpu.name.startswith(allowed)), None
    )
    try:
        return _compiler(cpu, folder) if cpu else None
    except OSError as error:
        logging.getLogger("workbench").warning("Using plain torch, as no kernel can be compiled: %s", error)
        return None


@functools.cache
def _compiler(cpu: Cpu, folder: Path) -> Compiler:
    return Compiler(cpu, torchs_openmp(), folder)


@functools.cache
def torchs_openmp() -> ctypes.CDLL | None:
    """Unix finds OpenMP among the libraries that torch has loaded. Windows must be told which one it is."""
    if sys.platform == "win32":
        library = Path(torch.__file__).parent / "lib" / "libiomp5md.dll"
    else:
        library = Path(torch._C.__file__)
    return ctypes.CDLL(str(library)) if library.exists() else None


def _threads_for(rows: int) -> int:
    return torch.get_num_threads() if rows > _FEW_ROWS else 1

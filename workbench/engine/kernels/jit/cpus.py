"""All that differs between CPUs: the size of their registers, and how they multiply 8-bit integers."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from workbench.engine.kernels.jit.language import I8, I16, I32, Value, vector

# To each 32-bit lane of a sum, add the dot product of that lane's four weights and four inputs.
Dot4 = Callable[[Value, Value, Value], Value]


def _as_bytes(register: Value) -> Value:
    return register.bits_as(vector(I8, 4 * register.lanes))


def _vnni(sums: Value, weights: Value, inputs: Value) -> Value:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.lanes}"
    return sums.code.call(name, sums.type, sums, _as_bytes(weights), _as_bytes(inputs))


def _avx2(sums: Value, weights: Value, inputs: Value) -> Value:
    """Its instruction wants unsigned weights, so their signs move to the inputs. Pairs then fit 16 bits."""
    call = sums.code.call
    weights = _as_bytes(weights)
    sizes, signed = (
        call("llvm.x86.avx2.psign.b", weights.type, x, weights) for x in (weights, _as_bytes(inputs))
    )
    pairs = call("llvm.x86.avx2.pmadd.ub.sw", vector(I16, 16), sizes, signed)
    return sums + call("llvm.x86.avx2.pmadd.wd", vector(I32, 8), pairs, pairs.like(1))


def _neon(sums: Value, weights: Value, inputs: Value) -> Value:
    name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
    return sums.code.call(name, sums.type, sums, _as_bytes(weights), _as_bytes(inputs))


class Cpu(NamedTuple):
    name: str
    needs: str  # as torch.cpu.get_capabilities() names them
    features: str  # as LLVM does
    lanes: int  # 32-bit numbers in a register
    tile_rows: int  # a tile of sums must fit the registers
    tile_registers: int  # across
    dot4: Dot4
    weight_offset: int = 0  # makes int8 weights unsigned, where the instruction needs that

    @property
    def panel(self) -> int:
        return self.lanes * self.tile_registers


_AVX2 = "+avx2,+fma,+f16c"
_AVX512 = f"{_AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512vnni"
CPUS = (  # the fastest first
    Cpu("AVX-512 VNNI", "avx512_vnni avx512_bw avx512_dq avx512_vl", _AVX512, 16, 8, 2, _vnni, 128),
    Cpu("AVX-VNNI", "avx_vnni avx2 fma3 f16c", f"{_AVX2},+avxvnni", 8, 4, 2, _vnni, 128),
    Cpu("AVX2", "avx2 fma3 f16c", _AVX2, 8, 4, 2, _avx2),
    Cpu("NEON", "neon dot", "+neon,+dotprod", 4, 4, 4, _neon),
)


def usable_cpus(capabilities: Mapping[str, object]) -> list[Cpu]:
    return [cpu for cpu in CPUS if all(capabilities.get(name) for name in cpu.needs.split())]

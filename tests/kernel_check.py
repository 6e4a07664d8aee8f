"""Check the compiled kernels against NumPy: python tests/kernel_check.py CPU [OPENMP_LIBRARY]

It needs only NumPy and llvmlite, so it also runs under qemu and wine, where torch would take too long.
"""

import ctypes
import platform
import sys
import tempfile
from pathlib import Path

import numpy as np

from workbench.engine.blocks import BLOCK_SIZE
from workbench.engine.kernels.jit import layer, matmul
from workbench.engine.kernels.jit.compiler import Compiler
from workbench.engine.kernels.jit.cpus import CPUS

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape, np.float32)


def call(kernel, *arguments):
    kernel(2, *(one.ctypes.data if isinstance(one, np.ndarray) else one for one in arguments))


def check_matmul(compiler, bits):
    cpu = compiler.cpu
    (rows, groups, panels) = (19, 3, 5)
    most = 2 ** (bits - 1) - 1
    levels = RNG.integers(-most, most, (panels * cpu.panel, groups, matmul.GROUP), endpoint=True)
    scales = floats(len(levels), groups)
    bias = floats(len(levels))
    x = floats(rows, groups, matmul.GROUP)
    x[2] = 0
    x[5] = -1
    x[6, 0, 9] = 500
    levels[3] = -most
    stored = (
        (levels + (offset := matmul.weight_offset(cpu, bits))).astype(np.uint8).reshape(len(levels), -1, 2, 4)
    )
    stored = stored[:, :, 0] | stored[:, :, 1] << 4 if bits == 4 else stored
    stored = stored.reshape(panels, cpu.panel, -1, 4).transpose(0, 2, 1, 3).copy()
    step = np.abs(x).max(axis=2, keepdims=True).clip(1e-30) / np.float32(127)
    expected = np.einsum("rgi,cgi->rc", np.rint(x * (1 / step)) * step, levels * scales[..., None]) + bias
    rounded = np.empty((rows, groups, matmul.GROUP_WORDS), np.int32)
    call(compiler.kernel(matmul.quantise_activations, offset=offset), x, rounded, rows * groups)
    for count in range(rows + 1):
        out = np.zeros((rows, len(levels)), np.float32)
        by_panel = scales.reshape(panels, -1, groups).swapaxes(1, 2)
        product = compiler.kernel(matmul.matmul, cpu=cpu, bits=bits)
        call(product, rounded, stored, by_panel.copy(), bias, out, count, groups, panels)
        np.testing.assert_allclose(out[:count], expected[:count], rtol=1e-3, atol=2e-2)
        assert not out[count:].any()


def check_norm_and_gate(compiler):
    x = floats(5, 128) * 30
    gain = floats(128)
    out = np.empty((5, 128), np.float32)
    call(compiler.kernel(layer.rms_norm, width=128, epsilon=1e-5), x, gain, out, 5)
    np.testing.assert_allclose(out, x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-5) * gain, rtol=1e-4)
    call(compiler.kernel(layer.gated_silu), x, out := np.empty((5, 64), np.float32), 5, 64)
    gate, up = np.split(x.astype(float), 2, axis=1)
    np.testing.assert_allclose(out, gate / (1 + np.exp(-gate)) * up, rtol=1e-4, atol=1e-6)


def check_attention(compiler, heads, tokens=150):
    queries = heads.kv * heads.sharing
    angles = floats(tokens, heads.size // 2)
    qkv = floats(tokens, queries + 2 * heads.kv, heads.size)
    cos = np.cos(angles)
    sin = np.sin(angles)
    a, b = np.split(qkv, 2, axis=2)
    turned = np.concatenate(
        [a * cos[:, None] - b * sin[:, None], b * cos[:, None] + a * sin[:, None]], axis=2
    )
    keys, values = (
        one.repeat(heads.sharing, 1) for one in (turned[:, queries : -heads.kv], qkv[:, -heads.kv :])
    )
    weights = np.exp(np.einsum("thd,shd->hts", turned[:, :queries], keys) / heads.size**0.5) * np.tri(tokens)
    expected = np.einsum("hts,shd->thd", weights / weights.sum(axis=2, keepdims=True), values)
    cache = np.full(
        (20, heads.kv, 2 * heads.size * BLOCK_SIZE), np.nan, np.float32 if heads.exact else np.float16
    )
    layout = [one.astype(np.int32) for one in (np.arange(tokens), np.zeros(tokens), RNG.permutation(20))]
    call(compiler.kernel(layer.rotate_and_store, heads=heads), qkv, cache, *layout, tokens, cos, sin)
    attend = compiler.kernel(layer.paged_attention, heads=heads, lanes=compiler.cpu.lanes)
    out = floats(*expected.shape)
    call(attend, qkv, cache, *layout, tokens, out)
    np.testing.assert_allclose(out, expected, atol=1e-4 if heads.exact else 5e-3)


def check_all(compiler):
    check_matmul(compiler, 8)
    check_matmul(compiler, 4)
    check_norm_and_gate(compiler)
    check_attention(compiler, layer.Heads(64, 3, 3, exact=False))
    check_attention(compiler, layer.Heads(128, 1, 8, exact=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cpu = next(cpu for cpu in CPUS if cpu.name == sys.argv[1])
        check_all(compiler := Compiler(cpu, ctypes.CDLL(sys.argv[2]) if sys.argv[2:] else None, Path(folder)))
    print(
        f"{cpu.name} is right on {sys.platform} {platform.machine()}, with {compiler.fork or 'one thread'}."
    )

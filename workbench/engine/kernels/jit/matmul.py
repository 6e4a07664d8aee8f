"""Multiply by int8 or int4 weights.

Decoding reads every weight once a step, so fewer bytes mean more tokens a second. The activations are
rounded to int8 too, because a CPU multiplies 8-bit integers four times as fast as floats. Both get a scale
for every GROUP numbers: an outlier then spoils one group, not a whole row.

Weights lie in the order in which they are read: [panel of columns][input / 4][column][4].
"""

from collections.abc import Iterator

from workbench.engine.kernels.jit.cpus import Cpu
from workbench.engine.kernels.jit.language import (
    F32,
    I8,
    I32,
    I64,
    Array,
    Floats,
    Integers,
    Kernel,
    Operand,
    Value,
)

GROUP = 64
# A group of activations, in 32-bit words: its levels, its scale, and where a dot product with it starts.
_SCALE = GROUP // 4
_START = GROUP // 4 + 1
GROUP_WORDS = GROUP // 4 + 2
_CACHE_LINE = 64
_PREFETCH_BYTES = 2048


def weight_offset(cpu: Cpu, bits: int) -> int:
    """What is added to each level as it is stored."""
    return 8 if bits == 4 else cpu.weight_offset


def quantise_activations(code: Kernel, x: Floats, out: Integers, groups: Value, *, offset: int) -> None:
    for at in code.shared(groups):
        values = x.of(F32, GROUP)[at]
        group = out.after(at * GROUP_WORDS)
        scale = values.apply("fabs").largest().at_least(1e-30) / 127
        levels = (values * (scale.like(1) / scale)).apply("rint")
        group.of(I8, GROUP)[0] = levels.to(I32).to(I8)
        group.of(F32)[_SCALE] = scale
        group[_START] = (levels.sum() * -offset).to(I32)  # which takes the weights' offset back


def matmul(
    code: Kernel,
    x: Integers,
    weights: Integers,
    scales: Floats,
    bias: Floats,
    out: Floats,
    rows: Value,
    groups: Value,
    panels: Value,
    *,
    cpu: Cpu,
    bits: int,
) -> None:
    for panel in code.shared(panels):
        one = _Panel(code, cpu, bits, weights, scales, groups, panel)
        for tile in _tiles(code, cpu, 0, rows):
            totals = one.times(x, tile, bias.of(F32, cpu.panel)[panel])
            for r, row in enumerate(tile):
                out.of(F32, cpu.panel)[row * panels + panel] = totals[r]


def grouped_matmul(
    code: Kernel,
    x: Integers,
    weights: Integers,
    scales: Floats,
    order: Integers,
    ends: Integers,
    out: Floats,
    picks_per_row: Value,
    groups: Value,
    panels: Value,
    experts: Value,
    *,
    cpu: Cpu,
    bits: int,
) -> None:
    """Every expert in one launch, where a loop over the experts would pay for a launch each.

    `order` lists the picks expert by expert, and `ends` says where each expert's stretch of it ends. The work
    is cut into turns, each one panel of one expert's columns, and the threads share them out. An expert that
    nobody picked has an empty stretch, so its weights are never read.

        x      (tokens, inputs), rounded to int8
        out    (picks, outputs)
    """
    for turn in code.shared(experts * panels):
        one = _Panel(code, cpu, bits, weights, scales, groups, turn)
        expert = turn // panels
        first = ends[expert].to(I64)
        end = ends[expert + 1].to(I64)
        for tile in _tiles(code, cpu, first, end):
            # gather the rows of a few picks, multiply, and scatter the results
            picks = [order[at].to(I64) for at in tile]
            rows = [pick // picks_per_row for pick in picks]
            totals = one.times(x, rows, 0)
            for r, pick in enumerate(picks):
                out.of(F32, cpu.panel)[pick * panels + turn % panels] = totals[r]


def _tiles(code: Kernel, cpu: Cpu, start: Operand, end: Value) -> Iterator[list[Value]]:
    """Full tiles of rows, then ever smaller ones for the rest."""
    row = code.variables(1, I64, start=start)
    height = cpu.tile_rows
    while height:
        for _ in code.repeat(lambda: row[0] + height < end + 1):  # noqa: B023
            yield [row[0] + r for r in range(height)]
            row[0] += height
        height //= 2


class _Panel:
    """A few neighbouring output columns, whose running sums fit in the registers."""

    def __init__(
        self, code: Kernel, cpu: Cpu, bits: int, weights: Array, scales: Array, groups: Value, number: Value
    ) -> None:
        self._code = code
        self._cpu = cpu
        self._bits = bits
        self._groups = groups
        self._group_words = cpu.panel * GROUP * bits // 32
        self._weights = weights.after(number * groups * self._group_words)
        self._scales = scales.of(F32, cpu.panel).after(number * groups)

    def times(self, x: Array, rows: list[Value], start: Operand) -> Array:
        code = self._code
        totals = self._code.variables(len(rows), F32, self._cpu.panel, start)
        inputs = [x.after(row * self._groups * GROUP_WORDS) for row in rows]
        for at in code.loop(self._groups):
            group = [one.after(at * GROUP_WORDS) for one in inputs]
            sums = _dot(code, self._cpu, self._bits, group, self._weights.after(at * self._group_words))
            for r in range(len(rows)):
                totals[r] += sums[r].to(F32) * (self._scales[at] * group[r].of(F32)[_SCALE])
        return totals


def _dot(code: Kernel, cpu: Cpu, bits: int, rows: list[Array], weights: Array) -> Array:
    """One group of a few rows, times a panel. A weight is loaded once for all the rows: that is batching."""
    across = cpu.tile_registers
    sums = code.variables(len(rows), I32, cpu.panel)
    registers = sums.of(I32, cpu.lanes)
    weights = weights.of(I32, cpu.lanes)
    for r, row in enumerate(rows):
        sums[r] = row[_START]
    for pair in code.loop(GROUP // 8):  # of quads of inputs. At 4 bits, the two share their bytes.
        stored = weights.after(pair * (across * bits // 4))
        for line in range(0, cpu.panel * bits, _CACHE_LINE):
            stored.prefetch(_PREFETCH_BYTES + line)
        for quad in (0, 1):
            for column in range(across):
                if bits == 8:
                    levels = stored[quad * across + column]
                else:
                    levels = (stored[column] >> (4 * quad)) & 0x0F0F0F0F
                for r, row in enumerate(rows):
                    at = r * across + column
                    registers[at] = cpu.dot4(registers[at], levels, levels.like(row[pair * 2 + quad]))
    return sums

"""The rest of a decoder layer. Each kernel does in one pass what takes torch several calls."""

import math
from typing import NamedTuple

from workbench.engine.blocks import BLOCK_SIZE
from workbench.engine.kernels.jit.language import (
    F16,
    F32,
    I32,
    I64,
    Array,
    Floats,
    Integers,
    Kernel,
    Type,
    Value,
    vector,
)

_LANES = 16
_SPAN = 8 * BLOCK_SIZE  # tokens that are scored at a time


class Heads(NamedTuple):
    """A token's row is its queries, its keys, then its values.

    A page is one KV head's share of a block: keys, then values. Keys lie token-last, so that one vector
    scores all of a block's tokens.
    """

    size: int
    kv: int
    sharing: int  # query heads for each KV head
    exact: bool  # the cache holds float32, and not float16

    @property
    def stored(self) -> Type:
        return F32 if self.exact else F16

    def head(self, tokens: Array, row: Value, number: Value) -> Array:
        return tokens.after((row * (self.kv * (self.sharing + 2)) + number) * self.size)

    def page(self, cache: Array, table: Array, position: Value, kv: Value) -> Array:
        block = table[position // BLOCK_SIZE].to(I64)
        return cache.of(self.stored).after((block * self.kv + kv) * (2 * self.size * BLOCK_SIZE))


def rms_norm(
    code: Kernel, x: Floats, gain: Floats, out: Floats, rows: Value, *, width: int, epsilon: float
) -> None:
    """Divide each row by its root mean square, and multiply it by the gains."""
    for row in code.shared(rows):
        source = x.after(row * width).of(F32, _LANES)
        target = out.after(row * width).of(F32, _LANES)
        squares = code.variables(1, F32, _LANES)
        for at in code.loop(width // _LANES):
            squares[0] += source[at] * source[at]
        size = (squares[0].sum() / width + epsilon).apply("sqrt")
        for at in code.loop(width // _LANES):
            target[at] = source[at] * (size.like(1) / size) * gain.of(F32, _LANES)[at]


def gated_silu(code: Kernel, gate_up: Floats, out: Floats, rows: Value, width: Value) -> None:
    """silu(gate) * up, where a row is its gates and then its ups, and silu(g) is g / (1 + e^-g)."""
    for row in code.shared(rows):
        gates, ups = (gate_up.after((row * 2 + half) * width).of(F32, _LANES) for half in (0, 1))
        for at in code.loop(width // _LANES):
            out.after(row * width).of(F32, _LANES)[at] = gates[at] / (_exp(gates[at] * -1) + 1) * ups[at]


def rotate_and_store(
    code: Kernel,
    tokens: Floats,
    cache: Floats,
    positions: Integers,
    table_at: Integers,
    tables: Integers,
    rows: Value,
    cos: Floats,
    sin: Floats,
    *,
    heads: Heads,
) -> None:
    """Row r is at positions[r], in a sequence whose block table begins at tables[table_at[r]]."""
    half = heads.size // 2
    queries = heads.kv * heads.sharing
    for row in code.shared(rows):
        # rotate
        cosines = cos.of(F32, half)[row]
        sines = sin.of(F32, half)[row]
        for number in code.loop(queries + heads.kv):  # turn each pair by an angle that grows with position
            pairs = heads.head(tokens, row, number).of(F32, half)
            first_half = pairs[0] * cosines - pairs[1] * sines
            second_half = pairs[1] * cosines + pairs[0] * sines
            pairs[0] = first_half
            pairs[1] = second_half

        # store
        position = positions[row].to(I64)
        for kv in code.loop(heads.kv):
            page = heads.page(cache, tables.after(table_at[row].to(I64)), position, kv)
            slot = position % BLOCK_SIZE
            key = heads.head(tokens, row, kv + queries)
            value = heads.head(tokens, row, kv + (queries + heads.kv))
            for i in code.loop(heads.size):
                page[i * BLOCK_SIZE + slot] = key[i].to(heads.stored)
            values = page.of(heads.stored, heads.size)
            values[slot + BLOCK_SIZE] = value.of(F32, heads.size)[0].to(heads.stored)


def paged_attention(
    code: Kernel,
    tokens: Floats,
    cache: Floats,
    positions: Integers,
    table_at: Integers,
    tables: Integers,
    rows: Value,
    out: Floats,
    *,
    heads: Heads,
    lanes: int,
) -> None:
    """Each token looks back through its own blocks, where they lie.

    The query heads that share a KV head go together, so each key and value is read once. The softmax is
    FlashAttention's: it takes a span at a time, and scales down what it has when a higher score turns up.
    """
    sharing = range(heads.sharing)
    for turn in code.shared(rows * heads.kv):
        kv = turn // rows
        row = turn % rows
        queries = heads.head(tokens, row, kv * heads.sharing)
        length = positions[row].to(I64) + 1
        table = tables.after(table_at[row].to(I64))

        # For each query head: this span's weights, and so far the highest score, the sum of the weights,
        # and the weighted sum of the values.
        weights = code.variables(heads.sharing * _SPAN, F32, start=None)
        best = code.variables(heads.sharing, F32, start=-1e30)
        totals = code.variables(heads.sharing, F32, BLOCK_SIZE)
        mixed = code.variables(heads.sharing, F32, heads.size)
        for first in code.loop(length, step=_SPAN):
            count = (length - first).at_most(_SPAN)

            # score the span's keys
            highest = code.variables(heads.sharing, F32, BLOCK_SIZE, -1e30)
            for t in code.loop(count, step=BLOCK_SIZE):
                scores = _scores(code, heads, queries, heads.page(cache, table, first + t, kv), lanes // 4)
                offsets = code.constant(vector(I32, BLOCK_SIZE), [*range(BLOCK_SIZE)])
                is_written = offsets < (count - t).to(I32)
                for h in sharing:
                    score = scores[h].where(is_written, -1e30)
                    weights.after(t + h * _SPAN).of(F32, BLOCK_SIZE)[0] = score
                    highest[h] = highest[h].at_least(score)

            # turn the scores into weights, and fade the earlier spans' to match
            for h in sharing:
                shift = highest[h].largest().at_least(best[h])
                fade = _exp(best[h] - shift)
                best[h] = shift
                totals[h] = totals[h] * fade
                mixed[h] = mixed[h] * fade
                for t in code.loop(count, step=BLOCK_SIZE):
                    block = weights.after(t + h * _SPAN).of(F32, BLOCK_SIZE)
                    block[0] = _exp(block[0] - shift)
                    totals[h] += block[0]

            # mix the span's values
            for t in code.loop(count, step=BLOCK_SIZE):
                page = heads.page(cache, table, first + t, kv)
                values = page.of(heads.stored, heads.size).after(BLOCK_SIZE)
                for slot in code.loop((count - t).at_most(BLOCK_SIZE)):
                    value = values[slot].to(F32)
                    for h in sharing:
                        mixed[h] += value * weights[t + slot + h * _SPAN]

        # normalise, once the sum of all the weights is known
        for h in sharing:
            out.of(F32, heads.size)[(row * heads.kv + kv) * heads.sharing + h] = mixed[h] / totals[h].sum()


def _scores(code: Kernel, heads: Heads, queries: Array, page: Array, parts: int) -> list[Value]:
    """Each query against a block's keys, in several partial sums, so that no addition waits for another."""
    sums = [code.variables(parts, F32, BLOCK_SIZE) for _ in range(heads.sharing)]
    keys = page.of(heads.stored, BLOCK_SIZE)
    for i in code.loop(heads.size, step=parts):
        for part in range(parts):
            keys.after(i + (part + heads.size)).prefetch(0)  # the values, which come next
            key = keys[i + part].to(F32)
            for h, partial in enumerate(sums):
                partial[part] += key * queries[i + (part + h * heads.size)]
    return [sum((one[part] for part in range(1, parts)), one[0]) * heads.size**-0.5 for one in sums]


def _exp(x: Value) -> Value:
    """e^x = 2^n e^r. The power of two is written straight into the exponent, and r suits a short series."""
    x = x.at_least(-80).at_most(80)
    n = (x * (1 / math.log(2))).apply("rint")
    r = x - n * math.log(2)
    series = x.like(1)
    for term in range(7, 0, -1):
        series = series * (r * (1 / term)) + 1
    return series * (n.to(I32) + 127 << 23).bits_as(x.type)

"""A vector index too large for one machine. Memory sets the shards, and traffic sets the replicas.

The nearest neighbours may be in any shard, so every search visits them all. More shards therefore add
memory, and hardly any searches per second. For those, each shard is replicated:

    shards   = vectors * bytes per vector / usable memory of a machine
    replicas = searches per second / (memory bandwidth / bytes compared in one search)

The kinds of index differ in both of the numbers that matter, for a shard of N vectors:

- Flat keeps every vector whole and compares all N. It is exact.
- HNSW also keeps each vector's links in a graph, and walks them. It compares a number that grows as log N.
- IVF-PQ sorts the vectors into about sqrt(N) lists and scans only the nearest few. It keeps each vector as a
  short code, a thirty-second of its size here, and pays for that in recall.
"""

import math

from workbench.core.formatting import counted
from workbench.core.formatting import quantity as q
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.printing import precisely, round_up
from workbench.sim.estimator.sheet import Sheet

# All assumed.
_LINKS = 32  # HNSW's M. The graph's bottom layer has twice as many for each vector.
_ID_BYTES = 8
_FILL = 0.7  # of a machine's memory
_BYTES_PER_S = {"flat": 100e9, "HNSW": 20e9, "IVF-PQ": 20e9}  # only a plain scan reads at memory's full speed
_VISITED_PER_DOUBLING = 150
_LISTS_PROBED = 64


def estimate_index(knobs: EstimatorKnobs) -> Sheet:
    knobs.notice_ignored(*knobs.unused_by("index"))
    sheet = Sheet()
    count = knobs.million_vectors * 1e6

    # Memory sets the shards.
    formula, stored = _vector_bytes(knobs.index, knobs.dimensions)
    each = stored + _ID_BYTES
    sheet.add("vector_bytes", "A vector", f"{formula} + {_ID_BYTES} for its id", each, "B")
    total = sheet.add("index_bytes", "The index", f"{q(count)} × {q(each, 'B')}", count * each, "B")

    def shards_for(size: float) -> int:
        return round_up(size / (knobs.machine_gb * 1e9 * _FILL))

    (size,) = precisely(shards_for, (total, "B"))
    formula = f"⌈{size} ÷ ({knobs.machine_gb:,} GB × {_FILL:.0%})⌉"
    shards = sheet.add("shards", "Shards", formula, shards_for(total))

    # Traffic sets the replicas.
    formula, compared = _vectors_compared(knobs.index, count / shards)
    sheet.add("compared", "Compared per search, in each shard", formula, compared, "vectors")
    speed = _BYTES_PER_S[knobs.index]
    rate = speed / (compared * each)
    formula = f"{q(speed, 'B')}/s ÷ ({q(compared)} × {q(each, 'B')})"
    sheet.add("machine_queries_per_s", "A machine serves", formula, rate, "searches/s")

    def replicas_at(rate: float) -> int:
        return round_up(knobs.queries_per_s / rate)

    (served,) = precisely(replicas_at, (rate, ""))
    replicas = replicas_at(rate) + 1
    formula = f"⌈{knobs.queries_per_s:,} ÷ {served}⌉ + 1 spare"
    sheet.add("replicas", "Replicas of each shard", formula, replicas)

    formula = f"{counted(shards, 'shard')} × {counted(replicas, 'replica')}"
    sheet.add("machines", "Machines", formula, shards * replicas)
    return sheet


def _vector_bytes(index: str, dimensions: int) -> tuple[str, float]:
    if index == "flat":
        return f"{dimensions:,} × 4 bytes", 4 * dimensions
    if index == "HNSW":
        return f"{dimensions:,} × 4 bytes + 2 × {_LINKS} links × 4 bytes", 4 * dimensions + 2 * _LINKS * 4
    return f"{dimensions:,} ÷ 8 dimensions per byte", dimensions / 8


def _vectors_compared(index: str, held: float) -> tuple[str, float]:
    visited = _VISITED_PER_DOUBLING * math.log2(held)
    scanned = _LISTS_PROBED * math.sqrt(held)
    if index == "HNSW" and visited < held:
        return f"{_VISITED_PER_DOUBLING} × log₂({q(held)})", visited
    if index == "IVF-PQ" and scanned < held:
        return f"{_LISTS_PROBED} lists × √({q(held)})", scanned
    return f"{q(held)} in the shard", held  # no search compares more than there are

"""A vector index too large for one machine. Memory sets the shards, and traffic sets the replicas."""

import math

from workbench.core.formatting import counted
from workbench.core.formatting import quantity as q
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.sheet import Sheet

# All assumed.
_LINKS = 32
_ID_BYTES = 8
_FILL = 0.7
_BYTES_PER_S = {"flat": 100e9, "HNSW": 20e9, "IVF-PQ": 20e9}  # only a plain scan reads at memory's full speed
_VISITED_A_DOUBLING = 150
_LISTS_PROBED = 64


def estimate_index(knobs: EstimatorKnobs) -> Sheet:
    sheet = Sheet()
    count = knobs.million_vectors * 1e6
    size = knobs.dimensions
    formula, each = {
        "flat": (f"{size:,} × 4 bytes", 4 * size),
        "HNSW": (f"{size:,} × 4 bytes + 2 × {_LINKS} links × 4 bytes", 4 * size + 8 * _LINKS),
        "IVF-PQ": (f"{size:,} ÷ 8 dimensions a byte", size / 8),
    }[knobs.index]
    each = sheet.add("vector_bytes", "A vector", f"{formula} + {_ID_BYTES} for its id", each + _ID_BYTES, "B")
    total = sheet.add("index_bytes", "The index", f"{q(count)} × {q(each, 'B')}", count * each, "B")
    formula = f"⌈{q(total, 'B')} ÷ ({knobs.machine_gb:,} GB × {_FILL:.0%})⌉"
    shards = sheet.add("shards", "Shards", formula, math.ceil(total / (knobs.machine_gb * 1e9 * _FILL)))

    held = count / shards
    formula, compared = {
        "flat": (f"{q(held)} in the shard", held),
        "HNSW": (f"{_VISITED_A_DOUBLING} × log₂({q(held)})", _VISITED_A_DOUBLING * math.log2(held)),
        "IVF-PQ": (f"{_LISTS_PROBED} lists × √({q(held)})", _LISTS_PROBED * math.sqrt(held)),
    }[knobs.index]
    sheet.add("compared", "Compared in a shard", formula, compared, "vectors")
    speed = _BYTES_PER_S[knobs.index]
    formula = f"{q(speed, 'B')}/s ÷ ({q(compared)} × {q(each, 'B')})"
    rate = sheet.add(
        "machine_queries_per_s", "A machine serves", formula, speed / (compared * each), "searches/s"
    )
    formula = f"⌈{knobs.queries_per_s:,} ÷ {q(rate)}⌉ + 1 spare"
    replicas = sheet.add(
        "replicas", "Replicas of each shard", formula, math.ceil(knobs.queries_per_s / rate) + 1
    )
    sheet.add(
        "machines",
        "Machines",
        f"{counted(shards, 'shard')} × {counted(replicas, 'replica')}",
        shards * replicas,
    )
    return sheet

"""KV cache in tiers. What a replica's GPUs have computed is also written to its machine's memory and disks.

GPU memory (HBM) is needed for the running batch, so a prefix that nobody has used for a minute is often gone,
as when an agent waits for a tool. DRAM is larger and slower, and an SSD more so. Each is a least recently
used cache of blocks, and what one evicts goes down to the next.

A prefix that has left the GPUs can then be loaded, where that is quicker than computing it again. Per token:

    loading    KV bytes / the tier's bandwidth
    computing  2 * active parameters / FLOPs per second

So tiers suit a large model with a small cache. A block's keys and values depend on all the text before it,
so only an unbroken run of blocks from the prompt's start is of any use.
"""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.workloads import PREFIX_BLOCK
from workbench.sim.machine import Machine

PCIE_BYTES_PER_S = 25e9  # assumed, from a machine's memory to each GPU


class Tier(NamedTuple):
    capacity: int  # in blocks
    block_s: float  # to load one
    blocks: OrderedDict[int, None]  # least recently used first


class KvTiers:
    def __init__(self, machine: Machine, knobs: ClusterKnobs) -> None:
        self._tiers: list[Tier] = []
        fastest_first = ((knobs.dram_gb, PCIE_BYTES_PER_S), (knobs.ssd_gb, knobs.ssd_gb_per_s * 1e9))
        for gigabytes, bytes_per_s in fastest_first:
            if gigabytes:
                # Sizes and speeds are for each GPU, which keeps and moves its own part of a block.
                block_bytes = machine.transfer_bytes(PREFIX_BLOCK) / machine.gpus
                capacity = int(gigabytes * 1e9 // block_bytes)
                self._tiers.append(Tier(capacity, block_bytes / bytes_per_s, OrderedDict()))

    def __bool__(self) -> bool:
        return bool(self._tiers)

    def find(self, prefix: Sequence[int]) -> tuple[int, float]:
        """How many of these blocks are here, from the first, and the time to load them."""
        seconds = 0.0
        for found, block in enumerate(prefix):
            tier = next((tier for tier in self._tiers if block in tier.blocks), None)
            if tier is None:
                return found, seconds
            seconds += tier.block_s
        return len(prefix), seconds

    def keep(self, prefix: Sequence[int]) -> None:
        """Into the fastest tier. What that pushes out goes down to the next."""
        arriving = list(reversed(prefix))  # so that the tail leaves first: it is no use without the head
        for tier in self._tiers:
            for block in prefix:
                tier.blocks.pop(block, None)
        for tier in self._tiers:
            tier.blocks.update(dict.fromkeys(arriving))
            excess = len(tier.blocks) - tier.capacity
            arriving = [tier.blocks.popitem(last=False)[0] for _ in range(excess)]

    def clear(self) -> None:
        for tier in self._tiers:
            tier.blocks.clear()

"""Paged KV memory and prefix caching, as in vLLM's PagedAttention.

To write a token, attention reads a key and a value for every earlier token, in every layer. Those never
change, so they are kept in the KV cache. It is large (128 KiB per token for Llama 3 8B in 16 bits), and it
is what limits how many sequences fit in a batch.

Nobody knows how long an answer will be, and reserving the longest in one piece would leave most of the
memory idle. So the cache is cut into equal blocks, as an operating system cuts memory into pages, and a
sequence takes them one at a time. Its block table says where its tokens are:

    positions      0-15   16-31   32-47
    block table  [   7,      2,     40  ]      position 35 is in block 40, at offset 3

Any free block will do, so there are no unusable holes, and a sequence wastes at most one part-filled block.

Blocks can also be shared. A token's keys and values depend on every token before it, so a full block is known
by a block hash of its own tokens and of its parent's hash:

    hash[i] = sha256(hash[i - 1], tokens of block i)

Equal hashes mean equal prefixes. A new sequence points its table at the blocks whose hashes it shares, and
skips their prefill. Only full blocks are shared and nobody writes to them, so nothing is ever copied.

A block is in one of three states:

    held      its reference count is above zero
    cached    nobody holds it, but it keeps its hash and contents until its memory is needed
    empty     nobody holds it, and it has no hash

This module deals only in block numbers. The tensor itself is made by `Llama.new_cache`.
"""

import hashlib
import math
from collections import OrderedDict
from collections.abc import Hashable, Sequence

BLOCK_SIZE = 16  # tokens


def hash_full_blocks(block_hashes: list[Hashable], tokens: Sequence[int], salt: str) -> None:
    """Extend `block_hashes` to every full block of `tokens`.

    The chain starts from the salt, which names the owner. Were two tenants to share blocks, one could learn
    from a quick first token what the other had asked.
    """
    for index in range(len(block_hashes), len(tokens) // BLOCK_SIZE):
        parent = block_hashes[-1] if block_hashes else salt
        own_tokens = tokens[index * BLOCK_SIZE : (index + 1) * BLOCK_SIZE]
        block_hashes.append(hashlib.sha256(ascii((parent, own_tokens)).encode()).digest())


class BlockAllocator:
    def __init__(self, block_count: int, block_size: int = BLOCK_SIZE) -> None:
        self.block_count = block_count
        self.block_size = block_size
        self._ref_counts: list[int] = []  # of each block that has ever been used
        self._empty: list[int] = []  # a stack, so that memory which is never needed is never touched
        self._cached: OrderedDict[int, None] = OrderedDict()  # least recently used first
        self._block_by_hash: dict[Hashable, int] = {}
        self._hash_by_block: dict[int, Hashable] = {}

    @property
    def capacity_tokens(self) -> int:
        return self.block_count * self.block_size

    @property
    def free_blocks(self) -> int:
        """Cached blocks count as free, so the prefix cache takes no memory from running sequences."""
        never_used = self.block_count - len(self._ref_counts)
        return never_used + len(self._empty) + len(self._cached)

    @property
    def held_share(self) -> float:
        return 1 - self.free_blocks / max(1, self.block_count)

    def has(self, block_hash: Hashable) -> bool:
        return block_hash in self._block_by_hash

    def allocate(self, block_table: list[int], tokens: int, block_hashes: Sequence[Hashable]) -> int | None:
        """Fill a new sequence's table. Returns how many tokens were cached, or None if there is no room."""
        # Find the longest cached prefix. The last token is always computed, since its logits are needed.
        shareable = (tokens - 1) // self.block_size
        shared = []
        for block_hash in block_hashes[:shareable]:
            if block_hash not in self._block_by_hash:
                break
            shared.append(self._block_by_hash[block_hash])

        # A block that another sequence holds costs nothing. Any other comes out of the free ones.
        already_held = sum(block not in self._cached for block in shared)
        needed = math.ceil(tokens / self.block_size) - already_held
        if needed > self.free_blocks:
            return None

        for block in shared:
            self._cached.pop(block, None)
            self._ref_counts[block] += 1
        block_table.extend(shared)
        self.grow(block_table, tokens)
        return len(shared) * self.block_size

    def grow(self, block_table: list[int], tokens: int) -> bool:
        """Extend a table to hold `tokens`, wholly or not at all. Says whether it now does."""
        if tokens <= len(block_table) * self.block_size:
            return True
        needed = math.ceil(tokens / self.block_size) - len(block_table)
        if needed > self.free_blocks:
            return False
        for _ in range(needed):
            block_table.append(self._take_free_block())
        return True

    def publish(self, block: int, block_hash: Hashable) -> None:
        """Offer a full block for reuse. If two sequences computed the same one, the first stands."""
        if block_hash not in self._block_by_hash and block not in self._hash_by_block:
            self._block_by_hash[block_hash] = block
            self._hash_by_block[block] = block_hash

    def release(self, block_table: list[int]) -> None:
        # The tail goes first and so is evicted first, since it is of no use without the head.
        for block in reversed(block_table):
            self._ref_counts[block] -= 1
            if self._ref_counts[block] > 0:
                continue
            if block in self._hash_by_block:
                self._cached[block] = None
            else:
                self._empty.append(block)
        block_table.clear()

    def _take_free_block(self) -> int:
        if self._empty:
            block = self._empty.pop()
        elif len(self._ref_counts) < self.block_count:  # one that was never used
            block = len(self._ref_counts)
            self._ref_counts.append(0)
        else:  # evict the least recently used prefix
            block, _ = self._cached.popitem(last=False)
            block_hash = self._hash_by_block.pop(block)
            del self._block_by_hash[block_hash]
        self._ref_counts[block] = 1
        return block

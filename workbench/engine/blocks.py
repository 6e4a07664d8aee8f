"""Paged KV memory: the cache is cut into equal blocks, and a request holds only those it has filled.

Reserving each request's longest possible answer in one piece would leave most of the memory idle.
With blocks, the waste is at most one part-filled block a request.

Blocks also make prefix reuse cheap. A full block is named by a hash of its tokens and all before them.
A later request with the same names shares those blocks, and need not compute them. A named block that
nobody holds is kept for as long as its memory is not needed.
"""

import hashlib
import math
from collections import OrderedDict
from collections.abc import Hashable, Sequence

BLOCK_SIZE = 16


def name_blocks(names: list[Hashable], tokens: Sequence[int], owner: str) -> None:
    """Extend `names` to every full block. The chain starts from the owner, so owners never share."""
    for start in range(len(names) * BLOCK_SIZE, len(tokens) - BLOCK_SIZE + 1, BLOCK_SIZE):
        chained = (names[-1] if names else owner, tokens[start : start + BLOCK_SIZE])
        names.append(hashlib.sha256(ascii(chained).encode()).digest())


class BlockAllocator:
    def __init__(self, block_count: int, block_size: int = BLOCK_SIZE) -> None:
        self.block_count = block_count
        self.block_size = block_size
        # A stack: the block freed last is used next, so memory never needed is never touched.
        self._empty: list[int] = []
        self._idle: OrderedDict[int, None] = OrderedDict()  # named but unheld, least recently used first
        self._holders: list[int] = []  # of each block that has ever been used
        self._block_named: dict[Hashable, int] = {}
        self._name_of: dict[int, Hashable] = {}

    @property
    def capacity_tokens(self) -> int:
        return self.block_count * self.block_size

    @property
    def free_blocks(self) -> int:
        return len(self._empty) + len(self._idle) + self.block_count - len(self._holders)

    @property
    def held_share(self) -> float:
        return 1 - self.free_blocks / max(1, self.block_count)

    def has(self, name: Hashable) -> bool:
        return name in self._block_named

    def start(self, table: list[int], tokens: int, names: Sequence[Hashable]) -> int | None:
        """Fill an empty table, sharing what prefix there is. Returns the tokens reused; None if no room."""
        shared = []
        for name in names[: (tokens - 1) // self.block_size]:  # the last token must be read, for its logits
            if name not in self._block_named:
                break
            shared.append(self._block_named[name])
        already_held = sum(block not in self._idle for block in shared)
        if math.ceil(tokens / self.block_size) - already_held > self.free_blocks:
            return None
        for block in shared:
            self._idle.pop(block, None)
            self._holders[block] += 1
        table += shared
        self.grow(table, tokens)
        return len(shared) * self.block_size

    def grow(self, table: list[int], tokens: int) -> bool:
        """Extend a request's block table to hold `tokens`, wholly or not at all."""
        if tokens > len(table) * self.block_size:
            needed = math.ceil(tokens / self.block_size) - len(table)
            if needed > self.free_blocks:
                return False
            table.extend(self._take() for _ in range(needed))
        return True

    def publish(self, block: int, name: Hashable) -> None:
        """Offer a block for reuse, once all its tokens have been computed."""
        if name not in self._block_named and block not in self._name_of:
            self._block_named[name] = block
            self._name_of[block] = name

    def release(self, table: list[int]) -> None:
        for block in reversed(table):  # the tail is evicted first: it is no use without the head
            self._holders[block] -= 1
            if not self._holders[block] and block in self._name_of:
                self._idle[block] = None
            elif not self._holders[block]:
                self._empty.append(block)
        table.clear()

    def _take(self) -> int:
        if self._empty:
            block = self._empty.pop()
        elif (block := len(self._holders)) < self.block_count:
            self._holders.append(0)
        else:
            block, _ = self._idle.popitem(last=False)
            del self._block_named[self._name_of.pop(block)]
        self._holders[block] = 1
        return block

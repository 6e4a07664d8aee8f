"""Who may reuse whose prompt prefixes.

The engine keeps the KV cache of recent prompts, and skips the prefill of any prefix that it has met. That
makes the first token come sooner, which a caller can measure. If everyone shared one pool of prefixes, one
tenant could guess at another's prompt, and learn from the timing whether the guess was right.

So each owner has a random name that goes into the hashes of its blocks, and equal prompts of two owners never
match. vLLM's `cache_salt` does the same.
"""

import threading
import uuid
from collections.abc import Callable

from cachetools import LRUCache

from workbench.pipeline.request import Request


class PrefixOwners:
    """An owner is a tenant and a scope."""

    def __init__(self) -> None:
        self._owners: LRUCache[tuple[str, str], str] = LRUCache(maxsize=100_000)
        self._lock = threading.Lock()

    def of(self, request: Request) -> str:
        with self._lock:
            return self._owners.setdefault((request.tenant, request.caller.scope), uuid.uuid4().hex)

    def clear(self, belongs: Callable[[str, str], bool]) -> None:
        """Under a new name, an owner finds none of its old blocks."""
        with self._lock:
            for tenant, scope in list(self._owners):
                if belongs(tenant, scope):
                    del self._owners[tenant, scope]

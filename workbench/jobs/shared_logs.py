"""Event logs in Redis: a list of events, and their writer's lease."""

from typing import Any

from workbench.jobs.event_log import Page
from workbench.store.redis import connect, reaching


class SharedLogs:
    def __init__(self, url: str, lease_s: float) -> None:
        self._redis: Any = connect(url)
        self._lease_ms = round(1000 * lease_s)

    def append(self, name: str, events: list[str], keep_s: float) -> None:
        log, lease = _keys(name)
        with reaching(), self._redis.pipeline() as together:
            if events:
                together.rpush(log, *events)
            together.pexpire(log, max(1, round(1000 * keep_s)))
            together.set(lease, 1, px=self._lease_ms)
            together.execute()

    def release(self, name: str) -> None:
        _, lease = _keys(name)
        with reaching():
            self._redis.delete(lease)

    def read(self, name: str, start: int) -> Page | None:
        log, lease = _keys(name)
        with reaching(), self._redis.pipeline() as together:
            exists, events, has_writer = together.exists(log).lrange(log, start, -1).exists(lease).execute()
        return Page(events, bool(has_writer)) if exists else None

    def delete(self, name: str) -> None:
        with reaching():
            self._redis.delete(*_keys(name))

    def delete_all(self, prefix: str) -> None:
        with reaching():
            for key in self._redis.scan_iter(f"workbench:stream:{{{prefix}*", 1_000):
                self._redis.delete(key)


def _keys(name: str) -> list[str]:
    return [f"workbench:stream:{{{name}}}:{part}" for part in ("events", "lease")]

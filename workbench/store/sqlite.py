"""Connections to SQLite, and a wait for its write lock that tells a busy database from a locked one."""

import math
import sqlite3
import time
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from workbench.core.errors import StoreUnavailable

LOCKED_AFTER_S = 10.0  # long enough for another process to store the largest file
_POLL_S = 0.002
_WATCHED_WITHIN_S = 2


def sqlite_engine(path: Path, connections: int, busy_timeout_s: float) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)), pool_size=connections, max_overflow=0
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA synchronous = NORMAL")  # with a write-ahead log, safe from corruption
        connection.execute(f"PRAGMA busy_timeout = {round(1000 * busy_timeout_s)}")

    return engine


class WriteLock:
    """Waits for other processes, for as long as they are getting work done. One thread uses it at a time.

    SQLite's own waiting sleeps for up to 100 ms between tries, so a busy neighbour can starve it, and it
    begins afresh for each writer, so a hundred of them would wait out a hundred timeouts in a row.
    """

    def __init__(self) -> None:
        self._version: int | None = None
        self._stuck_since = -math.inf
        self._refused_at = -math.inf

    def take(self, connection: sa.Connection) -> None:
        """Begins a transaction that holds the lock."""
        while True:
            try:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            except sa.exc.OperationalError as error:
                if not _is_busy(error):
                    raise
                if self._stuck_for_s(connection) > LOCKED_AFTER_S:
                    state = "is locked by another program"
                    raise StoreUnavailable("The database", error.orig or error, state) from None
                time.sleep(_POLL_S)
            else:
                self._refused_at = -math.inf
                return

    def _stuck_for_s(self, connection: sa.Connection) -> float:
        now = time.monotonic()
        version = self._data_version(connection)
        if version != self._version or now - self._refused_at > _WATCHED_WITHIN_S:
            self._stuck_since = now
        self._version = version
        self._refused_at = now
        return now - self._stuck_since

    def _data_version(self, connection: sa.Connection) -> int | None:
        """It changes whenever another connection commits."""
        try:
            return int(connection.exec_driver_sql("PRAGMA data_version").scalar_one())
        except sa.exc.OperationalError as error:
            if not _is_busy(error):
                raise
            return self._version


def _is_busy(error: sa.exc.OperationalError) -> bool:
    return isinstance(error.orig, sqlite3.Error) and error.orig.sqlite_errorname.startswith("SQLITE_BUSY")

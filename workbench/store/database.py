"""The database: SQLite in the home, which the app and notebook kernels share, or PostgreSQL by setting."""

import contextlib
import hashlib
import math
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite

from workbench.core.errors import StoreUnavailable, WorkbenchError
from workbench.store.schema import readiness
from workbench.store.sqlite import LOCKED_AFTER_S, WriteLock, sqlite_engine
from workbench.store.turns import Turns

_MIGRATION_LOCK = 0x776F726B  # any number that every gateway agrees on
# So that a frozen gateway cannot keep a tenant's row. A pooler refuses these at start-up, and would pass a
# session's settings on to other clients, so they are set for each transaction.
_LIMIT_THE_TRANSACTION = sa.text(
    "SELECT set_config('lock_timeout', '5s', true), "
    "set_config('idle_in_transaction_session_timeout', '10s', true)"
)
_MIGRATIONS = Path(__file__).parent / "migrations" / "versions"  # each is named by its number
_UNWRITABLE_FOR_S = 5
_CONNECTIONS = 12
# How long a queue for a connection may stand still. A server can hang, where a file can only be slow.
_POSTGRES_PATIENCE_S = 4
_SQLITE_PATIENCE_S = 60
_DAMAGED = "Restore it from a backup, or move it and its -wal file away to begin with an empty one."
_STATES = {  # by SQLite's name for the error, or PostgreSQL's number
    "SQLITE_FULL": "is on a full disk",
    "53100": "is on a full disk",
    "SQLITE_BUSY": "is locked by another program",
    "55P03": "is locked by another program",
    "40P01": "undid a write to end a deadlock",
}


class Database:
    def __init__(self, home: Path, url: str | None = None) -> None:
        path = home / "workbench.db"
        self._failed_to_write_at = -math.inf
        if url:
            # PostgreSQL's readers and writers share one pool.
            self._engine = _postgres(url)
            self._readers = self._engine
            self._to_write = Turns("The database", _CONNECTIONS, _POSTGRES_PATIENCE_S)
            self._to_read = self._to_write
        else:
            # SQLite takes one writer at a time, and its readers never wait for that one.
            self._engine = sqlite_engine(path, connections=1, busy_timeout_s=0)
            self._readers = sqlite_engine(path, _CONNECTIONS, busy_timeout_s=LOCKED_AFTER_S)
            self._to_write = Turns("The database", 1, _SQLITE_PATIENCE_S)
            self._to_read = Turns("The database", _CONNECTIONS, _SQLITE_PATIENCE_S)
        self._write_lock = WriteLock()
        self._is_remote = bool(url)  # where beginning and ending a transaction are two more round trips
        self.insert: Any = postgresql.insert if url else sqlite.insert  # these have ON CONFLICT
        try:
            home.mkdir(parents=True, exist_ok=True, mode=0o700)
            with FileLock(home / "migration.lock"):
                if not url and path.exists() and not path.stat().st_size:
                    raise WorkbenchError(f"{path} is empty, so all that it held is gone. {_DAMAGED}")
                with self.write() if url else self._readers.begin() as connection:
                    _migrate(connection)
        except (OSError, sa.exc.DatabaseError) as error:
            where, setting = ("the database", "DATABASE_URL") if url else (path, "HOME")
            cause = getattr(error, "orig", error)
            advice = _DAMAGED if _is_damage(error) else f"Check WORKBENCH_{setting}."
            raise WorkbenchError(f"Cannot use {where}: {cause}. {advice}") from None

    @property
    def identity(self) -> str:
        """Tells apart the databases that one home is used with."""
        url = self._engine.url
        address = ascii((url.host, url.port, url.database, url.query.get("host")))
        return hashlib.sha256(address.encode()).hexdigest()[:16] if self._is_remote else "sqlite"

    @contextlib.contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._to_read.one(), _reaching(), self._readers.connect() as connection:
            yield (
                connection.execution_options(isolation_level="AUTOCOMMIT") if self._is_remote else connection
            )

    @contextlib.contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction. On SQLite it holds the write lock from its start."""
        try:
            with self._to_write.one(), _reaching(), self._engine.begin() as connection:
                if self._is_remote:
                    connection.execute(_LIMIT_THE_TRANSACTION)
                else:
                    self._write_lock.take(connection)
                yield connection
        except StoreUnavailable:
            self._failed_to_write_at = time.monotonic()
            raise

    def write_at_once(self, statements: tuple[Any, ...], values: dict[str, Any]) -> Sequence[Any]:
        """One transaction, and what its last statement returns.

        PostgreSQL gets it in one round trip, so no row stays locked while this process waits for its turn.
        """
        if self._is_remote:
            from workbench.store.postgres import in_one_round_trip

            with self.read() as connection:
                return in_one_round_trip(connection, (_LIMIT_THE_TRANSACTION, *statements), values)
        with self.write() as connection:
            for statement in statements:
                result = connection.execute(statement, values)
                rows = result.all() if result.returns_rows else []
        return rows

    def ping(self) -> None:
        """It writes, since a full disk or a standby can still be read."""
        if not self._is_remote and time.monotonic() - self._failed_to_write_at < _UNWRITABLE_FOR_S:
            raise StoreUnavailable("The database", OSError("a write has just failed"))
        with self.write() as connection:
            connection.execute(readiness.delete())
            connection.execute(readiness.insert(), {"noise": os.urandom(32_768)})  # more than a call writes

    def scrub(self) -> None:
        """SQLite zeroes deleted rows, but old pages stay in its write-ahead log until that is emptied."""
        if not self._is_remote:
            with self._to_write.one(), self.read() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._engine.dispose()
        self._readers.dispose()


@contextlib.contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except (
        sa.exc.OperationalError,
        sa.exc.InterfaceError,
        sa.exc.InternalError,
        sa.exc.TimeoutError,
    ) as error:
        cause = getattr(error, "orig", error)
        code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
        raise StoreUnavailable("The database", cause, _STATES.get(str(code), "")) from None
    except sa.exc.DatabaseError as error:
        if not _is_damage(error):
            raise
        raise StoreUnavailable("The database", error.orig or error, "is damaged", _DAMAGED) from None


def _is_damage(error: Exception) -> bool:
    name = getattr(getattr(error, "orig", None), "sqlite_errorname", "")
    return name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _postgres(url: str) -> sa.Engine:
    from workbench.store.postgres import postgres_engine  # psycopg is slow to import, and seldom needed

    return postgres_engine(url, _CONNECTIONS)


def _migrate(connection: sa.Connection) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # readers never wait for the writer
        WriteLock().take(connection)  # the driver would run DDL outside a transaction
    else:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    if sa.inspect(connection).has_table("alembic_version"):
        newest = max(path.name[:4] for path in _MIGRATIONS.iterdir() if path.name[:4].isdigit())
        if connection.scalar(sa.text("SELECT version_num FROM alembic_version")) == newest:
            return
    from alembic import command, util  # slow to import, and most starts have nothing to migrate
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "workbench.store:migrations")
    try:
        command.upgrade(config, "head")
    except util.CommandError:
        raise WorkbenchError("The database was written by a newer workbench. Upgrade to open it.") from None

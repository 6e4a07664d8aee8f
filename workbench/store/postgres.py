"""Connections to PostgreSQL that give up on a frozen server, and that work through PgBouncer."""

import functools
import time
from collections.abc import Generator, Sequence
from typing import Any

import psycopg
import sqlalchemy as sa

from workbench.core.errors import InvalidInput

_SILENCE_S = 1
_PROBE_S = 2
_REST_S = 1
_TIMEOUTS = {"connect_timeout": 2, "tcp_user_timeout": 3_000}


class _Watched(psycopg.Connection[Any]):
    """A frozen server's kernel still acknowledges every packet, so no timeout of TCP's ever fires."""

    server: "_Server | None" = None  # asked about a silence. Without one, any long silence is an error.

    def wait(self, gen: Generator[Any, Any, Any], *arguments: Any, **options: Any) -> Any:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        ready = None
        heard_at = time.monotonic()
        while True:
            try:
                ready = yield steps.send(ready)
            except StopIteration as end:
                return end.value
            if not ready and time.monotonic() - heard_at < (_SILENCE_S if self.server else _PROBE_S):
                continue
            if not (ready or (self.server and self.server.answers())):
                self.close()
                raise psycopg.OperationalError("the server has stopped answering")
            heard_at = time.monotonic()


class _Server:
    def __init__(self, address: dict[str, Any]) -> None:
        # A pooler in transaction mode gives each statement another session, which lacks what was prepared.
        self._address: dict[str, Any] = {**address, "prepare_threshold": None}
        self._frozen_until = 0.0

    def connect(self) -> _Watched:
        connection = self._connect()
        connection.server = self
        return connection

    def answers(self) -> bool:
        """A new connection tells a slow statement from a frozen server."""
        try:
            with self._connect() as probe:
                probe.execute("SELECT 1")
        except psycopg.OperationalError as error:
            if "too many" in str(error):  # it is alive enough to refuse
                return True
            self._frozen_until = max(self._frozen_until, time.monotonic() + _REST_S)
            return False
        return True

    def _connect(self) -> _Watched:
        """For a moment after one caller has waited in vain, the others fail at once."""
        if time.monotonic() < self._frozen_until:
            raise psycopg.OperationalError("the server has stopped answering")
        try:
            return _Watched.connect(**self._address)
        except psycopg.errors.ConnectionTimeout:
            self._frozen_until = time.monotonic() + _REST_S
            raise


def postgres_engine(url: str, connections: int) -> sa.Engine:
    try:
        address = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        address = None
    if address is None or not address.drivername.startswith("postgres"):
        raise InvalidInput("WORKBENCH_DATABASE_URL must look like postgresql://user:password@host:5432/name.")
    engine = sa.create_engine(
        address.set(drivername="postgresql+psycopg"),
        pool_pre_ping=True,
        pool_size=connections,
        max_overflow=0,
    )
    server = _Server({**_TIMEOUTS, **engine.dialect.create_connect_args(engine.url)[1]})
    sa.event.listen(engine, "do_connect", lambda *ignored: server.connect())
    return engine


def in_one_round_trip(
    connection: sa.Connection, statements: tuple[Any, ...], values: dict[str, Any]
) -> Sequence[Any]:
    """Statements that are sent together are one transaction, and each sees what was committed before it."""
    driver: Any = connection.connection.driver_connection
    try:
        with psycopg.ClientCursor(driver) as cursor:  # the server binds values only to a lone statement
            cursor.execute(_script(statements), values).set_result(-1)
            return cursor.fetchall() if cursor.description else []
    except psycopg.Error as error:
        if driver.closed:
            connection.invalidate()
        raise sa.exc.DBAPIError.instance(None, None, error, psycopg.Error) from None


@functools.lru_cache(maxsize=16)
def _script(statements: tuple[Any, ...]) -> str:
    dialect = sa.make_url("postgresql+psycopg://").get_dialect()()
    return "; ".join(str(one.compile(dialect=dialect)) for one in statements)

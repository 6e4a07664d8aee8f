"""Work that only the gateway which began it can finish, such as a background response.

Each piece has a row in the table of jobs, with a lease that its gateway renews. So any gateway on the
database can tell work that goes on from work whose gateway has died, and can ask for it to stop.
"""

import time
import uuid
from collections.abc import Callable

import sqlalchemy as sa

from workbench.store.database import Database
from workbench.store.schema import jobs

Stop = Callable[[bool], object]  # told whether someone asked, or else the lease was lost


class AttendedWork:
    def __init__(self, database: Database, kind: str, lease_s: float) -> None:
        self._database = database
        self._kind = kind
        self._lease_s = lease_s
        self._owner = uuid.uuid4().hex
        self._mine: dict[str, Stop] = {}

    def begin(self, tenant: str, id: str, stop: Stop) -> None:
        row = {"id": id, "tenant": tenant, "kind": self._kind, "status": "running", "owner": self._owner}
        with self._database.write() as connection:
            now = time.time()
            times = {"created_at": now, "leased_until": now + self._lease_s}
            connection.execute(jobs.insert().values(**row, **times, error="", asked={}, progress={}))
        self._mine[id] = stop

    def end(self, id: str) -> None:
        self.abandon(id)
        with self._database.write() as connection:
            connection.execute(jobs.delete().filter_by(id=id, kind=self._kind))

    def abandon(self, id: str) -> None:
        """Its lease then lapses, as if this gateway had died."""
        self._mine.pop(id, None)

    def goes_on(self, id: str) -> bool:
        if id in self._mine:
            return True
        query = sa.select(jobs.c.id).where(jobs.c.id == id, jobs.c.leased_until > time.time())
        with self._database.read() as connection:
            return connection.scalar(query) is not None

    def ask_to_stop(self, id: str) -> None:
        """Another gateway hears of it when it next renews its leases."""
        if stop := self._mine.get(id):
            stop(True)
            return
        with self._database.write() as connection:
            connection.execute(jobs.update().filter_by(id=id, kind=self._kind).values(status="cancelling"))

    def renew(self) -> None:
        mine = self._mine.copy()
        if not mine:
            return
        update = jobs.update().where(jobs.c.id.in_(list(mine))).returning(jobs.c.id, jobs.c.status)
        with self._database.write() as connection:
            renewed = connection.execute(update.values(leased_until=time.time() + self._lease_s))
            statuses = {row.id: row.status for row in renewed}
        for id, stop in mine.items():
            if id in self._mine and statuses.get(id) != "running":
                stop(id in statuses)

    def lapsed(self, before: float) -> list[tuple[str, str]]:
        """The tenant and id of each piece whose lease ran out before this time."""
        query = sa.select(jobs.c.tenant, jobs.c.id).where(
            jobs.c.kind == self._kind,
            jobs.c.status.in_(("running", "cancelling")),
            jobs.c.leased_until < before,
        )
        with self._database.read() as connection:
            return [(row.tenant, row.id) for row in connection.execute(query)]

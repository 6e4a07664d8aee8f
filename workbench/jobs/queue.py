"""A job queue in the database, with leases.

A batch or a fine-tuning job runs for longer than any one process can be trusted to live. So the job is a
row, and a process owns it for only a few seconds at a time. That is a lease, which the owner keeps renewing.
If it dies, the lease lapses and another takes over, from the results and the checkpoint that were stored.

But nobody can tell a dead process from a slow one. If it was only slow, two now believe that they own the
job. So every write first checks, in the same transaction, that the writer still does: that is fencing.
"""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from workbench.core.conversation import check_name
from workbench.core.errors import InvalidInput, NotFound
from workbench.store.database import Database
from workbench.store.schema import checkpoints, holds, job_rows, jobs

Status = Literal["queued", "running", "paused", "cancelling", "succeeded", "failed", "cancelled"]
ACTIVE: tuple[Status, ...] = ("queued", "running", "cancelling")
ENDED: tuple[Status, ...] = ("succeeded", "failed", "cancelled")
_MOST_ACTIVE = 200  # for a tenant


class Job(NamedTuple):
    id: str
    tenant: str
    kind: str
    status: Status
    created_at: float
    finished_at: float | None
    error: str
    asked: dict[str, Any]
    progress: dict[str, Any]


_COLUMNS = [jobs.c[name] for name in Job._fields]
Admit = Callable[[sa.Connection, Job], None]  # refuses a job by raising, which undoes its queueing


class LeaseLost(Exception):
    """The job was paused, cancelled, deleted or taken over."""


class Lease:
    """One claim on a job. Each claim has a new owner id, so an old lease never becomes good again."""

    def __init__(self, database: Database, job: Job, owner: str, length_s: float) -> None:
        self._database = database
        self.job = job
        self._length_s = length_s
        self._mine = jobs.update().filter_by(id=job.id, owner=owner)
        self.stop = threading.Event()
        self.cancelling = job.status == "cancelling"

    @contextlib.contextmanager
    def writing(self, **changes: Any) -> Iterator[sa.Connection]:
        """A transaction that renews the lease and changes the job's row, or raises LeaseLost."""
        update = self._mine.values({"leased_until": time.time() + self._length_s} | changes)
        with self._database.write() as connection:
            # The fence: the update matches no row unless this lease's owner is still the job's.
            status = connection.scalar(update.returning(jobs.c.status))
            if status is None:
                self.stop.set()
                raise LeaseLost
            self.cancelling |= status == "cancelling"
            yield connection
            _release_credit_if_stopped(connection, self.job.id, status)

    def save(self, **changes: Any) -> None:
        with self.writing(**changes):
            pass

    def add_row(
        self,
        number: int,
        record: dict[str, Any],
        checkpoint: bytes | None = None,
        charge: Callable[[sa.Connection], None] | None = None,
        **changes: Any,
    ) -> None:
        """One step's or line's result, stored with its charge. Work that is done again replaces its row."""
        key = {"job_id": self.job.id, "number": number}
        with self.writing(**changes) as connection:
            connection.execute(job_rows.delete().filter_by(**key))
            connection.execute(job_rows.insert(), key | {"tenant": self.job.tenant, "record": record})
            if charge:
                charge(connection)
            if checkpoint:
                self.drop_checkpoint(connection)
                connection.execute(
                    checkpoints.insert(),
                    {"job_id": self.job.id, "tenant": self.job.tenant, "data": checkpoint},
                )

    def checkpoint(self) -> bytes | None:
        with self._database.read() as connection:
            data = connection.scalar(sa.select(checkpoints.c.data).filter_by(job_id=self.job.id))
        return bytes(data) if data else None

    def drop_checkpoint(self, connection: sa.Connection) -> None:
        connection.execute(checkpoints.delete().filter_by(job_id=self.job.id))

    def release(self) -> None:
        """So that the next owner need not wait for it to lapse."""
        self.save(owner=None, leased_until=time.time())


def ending(status: Status) -> dict[str, Any]:
    """The changes that leave a job in this status, with no owner."""
    finished_at = time.time() if status in ENDED else None
    return {"status": status, "finished_at": finished_at, "owner": None, "leased_until": 0.0}


class JobQueue:
    def __init__(self, database: Database, lease_s: float) -> None:
        self._database = database
        self._lease_s = lease_s

    def add(
        self, tenant: str, kind: str, asked: dict[str, Any], admit: Admit | None = None, **changes: Any
    ) -> Job:
        job = Job(f"{kind}_{uuid.uuid4().hex}", tenant, kind, "queued", time.time(), None, "", asked, {})
        active = sa.select(sa.func.count()).where(
            jobs.c.tenant == tenant, jobs.c.kind == kind, jobs.c.status.in_(ACTIVE)
        )
        with self._database.write() as connection:
            if connection.execute(active).scalar_one() >= _MOST_ACTIVE:
                raise InvalidInput(
                    f"A tenant may have {_MOST_ACTIVE} unfinished jobs of a kind. Wait, or cancel some."
                )
            row = job._asdict() | {"leased_until": 0.0} | changes
            job = Job(*connection.execute(jobs.insert().returning(*_COLUMNS), row).one())
            if admit:
                admit(connection, job)
        return job

    def newest_first(self, tenant: str, kind: str, **matching: str) -> list[Job]:
        query = sa.select(*_COLUMNS).filter_by(tenant=tenant, kind=kind, **matching)
        with self._database.read() as connection:
            return [Job(*row) for row in connection.execute(query.order_by(jobs.c.created_at.desc()))]

    def get(self, tenant: str, kind: str, id: str) -> Job:
        found = self.newest_first(tenant, kind, id=check_name(id, "The job's id"))
        if not found:
            raise NotFound(f"There is no job {id}.")
        return found[0]

    def rows(self, job: Job) -> dict[int, dict[str, Any]]:
        query = sa.select(job_rows.c.number, job_rows.c.record).filter_by(job_id=job.id)
        with self._database.read() as connection:
            return {row.number: row.record for row in connection.execute(query.order_by("number"))}

    def row_numbers(self, job: Job) -> set[int]:
        with self._database.read() as connection:
            return set(connection.scalars(sa.select(job_rows.c.number).filter_by(job_id=job.id)))

    def needing(self, tenant: str, file_id: str) -> str | None:
        """The id of an unfinished job that was given this file."""
        query = sa.select(jobs.c.id, jobs.c.asked).where(jobs.c.tenant == tenant, jobs.c.status.not_in(ENDED))
        with self._database.read() as connection:
            unfinished = connection.execute(query).all()
        return next((id for id, asked in unfinished if file_id in asked.values()), None)

    def change(
        self, job: Job, verb: str, only_if: Collection[Status], admit: Admit | None = None, **changes: Any
    ) -> Job:
        update = jobs.update().where(jobs.c.id == job.id, jobs.c.status.in_(only_if)).values(changes)
        with self._database.write() as connection:
            row = connection.execute(update.returning(*_COLUMNS)).first()
            if row is not None:
                _release_credit_if_stopped(connection, job.id, row.status)
                if admit:
                    admit(connection, Job(*row))
        if row is None:
            status = self.get(job.tenant, job.kind, job.id).status
            raise InvalidInput(f"The job cannot be {verb}: its status is {status}.")
        return Job(*row)

    def next_waiting(self, kind: str) -> str | None:
        """The id of the ownerless job that has gone longest without a turn."""
        query = sa.select(jobs.c.id).where(_is_waiting(kind)).order_by(jobs.c.leased_until, jobs.c.created_at)
        with self._database.read() as connection:
            id = connection.scalar(query.limit(1))
        return str(id) if id else None

    def claim(self, kind: str, id: str | None = None) -> Lease | None:
        """Take this job, or else the next that waits. None if there is none, or another was quicker."""
        id = id or self.next_waiting(kind)
        if id is None:
            return None
        owner = uuid.uuid4().hex
        status = sa.case((jobs.c.status == "queued", "running"), else_=jobs.c.status)
        update = jobs.update().where(jobs.c.id == id, _is_waiting(kind))  # of two claimants, one matches
        update = update.values(owner=owner, status=status, leased_until=time.time() + self._lease_s)
        with self._database.write() as connection:
            row = connection.execute(update.returning(*_COLUMNS)).first()
        return Lease(self._database, Job(*row), owner, self._lease_s) if row else None


def _release_credit_if_stopped(connection: sa.Connection, id: str, status: Status) -> None:
    """A job's hold is filed under its id. Here it goes however the job stops, and in the same transaction."""
    if status not in ACTIVE:
        connection.execute(holds.delete().filter_by(id=id))


def _is_waiting(kind: str) -> sa.ColumnElement[bool]:
    return sa.and_(jobs.c.kind == kind, jobs.c.status.in_(ACTIVE), jobs.c.leased_until <= time.time())

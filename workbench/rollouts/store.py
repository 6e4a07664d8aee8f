"""Rollouts as every gateway shares them. Requests read a copy in memory, and tallies go in once a second."""

import contextlib
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from workbench.core.errors import NotFound
from workbench.core.knobs import is_model
from workbench.privacy import audit
from workbench.prompts.registry import move_label
from workbench.rollouts.rollout import Rollout, Tally
from workbench.store.database import Database
from workbench.store.schema import rollouts, tenants


class Seen(NamedTuple):
    phase: int
    candidate: str
    side: str
    tally: Tally


class RolloutStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.RLock()
        self._seen: deque[tuple[str, str, Seen]] = deque(maxlen=100_000)
        self._by_tenant: dict[str, list[Rollout]] = {}
        self.tick()

    def of(self, tenant: str) -> list[Rollout]:
        return self._by_tenant.get(tenant, [])

    def note(self, tenant: str, name: str, seen: Seen) -> None:
        self._seen.append((tenant, name, seen))

    def tick(self, now: float = 0.0) -> None:
        with self._lock:
            # Add what this gateway has seen to the shared tallies.
            news: dict[tuple[str, str], list[Seen]] = defaultdict(list)
            for _ in range(len(self._seen)):
                tenant, name, seen = self._seen.popleft()
                news[tenant, name].append(seen)
            for (tenant, name), activity in news.items():
                with contextlib.suppress(NotFound), self.changing(tenant, "the canary") as theirs:
                    _count(named(theirs, name), activity)

            # Read them all back, with whatever other gateways have changed.
            by_tenant = defaultdict(list)
            with self._database.read() as connection:
                for row in connection.execute(sa.select(rollouts).order_by(rollouts.c.name)):
                    by_tenant[row.tenant].append(Rollout.model_validate_json(row.record))
            self._by_tenant = dict(by_tenant)

    @contextlib.contextmanager
    def changing(self, tenant: str, who: str) -> Iterator[dict[str, Rollout]]:
        """A tenant's rollouts by name, to be edited in place. Each change of traffic is audited."""
        with self._database.write() as connection:
            connection.execute(tenants.update().filter_by(name=tenant).values(tier=tenants.c.tier))  # a lock
            records = connection.scalars(sa.select(rollouts.c.record).filter_by(tenant=tenant))
            theirs = {one.name: one for one in map(Rollout.model_validate_json, records)}
            before = {name: _traffic(one) for name, one in theirs.items()}
            states = {name: one.state for name, one in theirs.items()}
            yield theirs

            for name, one in theirs.items():
                if one.state != states.get(name):
                    _follow_with_the_label(connection, tenant, who, one)

            connection.execute(rollouts.delete().filter_by(tenant=tenant))
            for name, one in theirs.items():
                row = {"tenant": tenant, "name": name, "record": one.model_dump_json()}
                connection.execute(rollouts.insert(), row)

            for name in before | theirs:
                after = _traffic(theirs[name]) if name in theirs else "ended"
                if after != before.get(name):
                    action = f"changed the rollout {name}"
                    record = audit.AuditRecord(time.time(), who, "admin", action, tenant, after)
                    audit.record(connection, record)


def named(theirs: dict[str, Rollout], name: str) -> Rollout:
    if name not in theirs:
        raise NotFound(f"This tenant has no rollout named {name!r}.")
    return theirs[name]


def _follow_with_the_label(connection: sa.Connection, tenant: str, who: str, rollout: Rollout) -> None:
    """A release moves the control's label, such as prod. A rollback moves it back, if it is still there."""
    if rollout.scope or is_model(rollout.control):  # a scope's rollout is not the whole tenant's decision
        return
    candidate = int(rollout.candidate.partition("@")[2])
    if rollout.state == "released":
        rollout.label_was = move_label(connection, tenant, who, rollout.control, candidate, None)
    elif rollout.label_was:
        move_label(connection, tenant, who, rollout.control, rollout.label_was, candidate)
        rollout.label_was = None


def _count(rollout: Rollout, activity: list[Seen]) -> None:
    for seen in activity:
        # A request that began under an earlier share says nothing about this one.
        if (rollout.state, len(rollout.phases), rollout.candidate) == ("running", seen.phase, seen.candidate):
            phase = rollout.phases[-1]
            setattr(phase, seen.side, getattr(phase, seen.side) + seen.tally)
            rollout.judge()


def _traffic(rollout: Rollout) -> str:
    is_by_region = rollout.regions and rollout.state == "running"
    who = ", ".join(rollout.regions) if is_by_region else f"{rollout.share:.0%}"
    return f"{rollout.state}: {rollout.candidate} for {who} of {rollout.control}"

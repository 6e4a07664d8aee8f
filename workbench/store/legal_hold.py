"""A legal hold: while a tenant is under one, nothing that is stored about it is deleted or expires.

Whatever deletes on request does so within `deleting`. Whatever purges by age leaves out `ON_HOLD`.
"""

import contextlib
import time
from collections.abc import Iterator

import sqlalchemy as sa

from workbench.core.errors import NotAllowed
from workbench.store.database import Database
from workbench.store.schema import audit, tenants

ON_HOLD = sa.select(tenants.c.name).where(tenants.c.legal_hold)


@contextlib.contextmanager
def deleting(database: Database, tenant: str, who: str = "the tenant") -> Iterator[sa.Connection]:
    """A transaction that may delete some of a tenant's data. Under a hold, it is audited and refused."""
    # A write that changes nothing locks the row on both databases, so no hold can be placed meanwhile.
    lock = tenants.update().filter_by(name=tenant).values(legal_hold=tenants.c.legal_hold)
    with database.write() as connection:
        if not connection.scalar(lock.returning(tenants.c.legal_hold)):
            yield connection
            return
        refusal = {"who": who, "role": "admin", "action": "was refused a deletion", "detail": "legal hold"}
        connection.execute(audit.insert().values(at=time.time(), tenant=tenant, **refusal))
    raise NotAllowed(f"{tenant} is under legal hold, so nothing of it may be deleted. Lift the hold first.")


def check_deletable(database: Database, tenant: str, who: str = "the tenant") -> None:
    """Refuse early, before doing something on the way to a deletion that cannot be undone."""
    with deleting(database, tenant, who):
        pass


def is_held(database: Database, tenant: str) -> bool:
    with database.read() as connection:
        return connection.scalar(ON_HOLD.filter_by(name=tenant)) is not None

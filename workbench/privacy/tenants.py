"""A tenant's privacy settings, and the deletion of everything that is stored about it.

Deletion is hard because data spreads: the log, reviews, files, stored responses, bills. A list of tables
would go stale, so it walks the schema. The tenant's own row goes last, and takes its data key with it (see
`vault.py`). A legal hold refuses the deletion. The audit trail stays, as the evidence that it was done.
"""

import time

import sqlalchemy as sa

from workbench.core.errors import InvalidInput
from workbench.privacy import audit
from workbench.store import schema
from workbench.store.database import Database
from workbench.store.legal_hold import deleting

_DELETED = "deleted the tenant"


def configure(database: Database, tenant: str, changes: dict[str, str | bool], who: str) -> None:
    with database.write() as connection:
        connection.execute(schema.tenants.update().filter_by(name=tenant).values(changes))
        detail = ", ".join(f"{name} = {value!r}" for name, value in changes.items())
        audit.record(connection, audit.AuditRecord(time.time(), who, "admin", "configured", tenant, detail))


def delete(database: Database, tenant: str, who: str) -> None:
    """From every table that has a tenant column, so that a new table cannot be forgotten. The audit stays."""
    with deleting(database, tenant, who) as connection:
        audit.record(connection, audit.AuditRecord(time.time(), who, "admin", _DELETED, tenant, ""))
        for table in schema.metadata.sorted_tables:
            if "tenant" in table.c and table is not schema.audit:
                connection.execute(table.delete().filter_by(tenant=tenant))
        if not connection.execute(schema.tenants.delete().filter_by(name=tenant)).rowcount:
            raise InvalidInput(f"There is no tenant {tenant!r}.")
    database.scrub()


def deletions_since(database: Database, at: float) -> list[tuple[float, str]]:
    query = sa.select(schema.audit.c.at, schema.audit.c.tenant).filter_by(action=_DELETED)
    with database.read() as connection:
        return [(row.at, row.tenant) for row in connection.execute(query.where(schema.audit.c.at > at))]

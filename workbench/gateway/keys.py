"""API keys. A key is `wb-<id>-<secret>`, and only its id and its hash are stored.

A password needs a slow hash because it can be guessed. 256 random bits cannot, so SHA-256 will do.
"""

import hashlib
import hmac
import re
import secrets
import time
from typing import NamedTuple

import sqlalchemy as sa

from workbench.core.errors import InvalidInput
from workbench.gateway.accounts import ACCOUNT_COLUMNS
from workbench.pipeline.request import Account, Caller
from workbench.store.database import Database
from workbench.store.schema import keys, tenants

_ID = re.compile(r"wb-[0-9a-f]{12}")
_OWNER = (
    sa.select(keys.c.digest, keys.c.tenant, *ACCOUNT_COLUMNS)
    .join(tenants, tenants.c.name == keys.c.tenant)
    .where(keys.c.id == sa.bindparam("id"), keys.c.revoked_at.is_(None))
)


class KeyRecord(NamedTuple):
    id: str
    tenant: str
    created_at: float
    revoked_at: float | None


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, tenant: str) -> str:
        id = f"wb-{secrets.token_hex(6)}"
        key = f"{id}-{secrets.token_hex(32)}"
        with self._database.write() as connection:
            connection.execute(
                keys.insert().values(id=id, digest=_hash(key), tenant=tenant, created_at=time.time())
            )
        return key

    def caller(self, key: str) -> Caller | None:
        """Looked up on every call, so that a revocation takes effect at once on every gateway."""
        with self._database.read() as connection:
            row = connection.execute(_OWNER, {"id": _id_of(key)}).first()
        if row is None or not hmac.compare_digest(row.digest, _hash(key)):
            return None
        return Caller(row.tenant, account=Account(*row[2:]), key_id=_id_of(key))

    def revoke(self, key_or_id: str) -> None:
        when = sa.func.coalesce(keys.c.revoked_at, time.time())
        update = keys.update().filter_by(id=_id_of(key_or_id)).values(revoked_at=when)
        with self._database.write() as connection:
            if not connection.execute(update).rowcount:
                raise InvalidInput("There is no such key. Give a key, or an id from `workbench keys list`.")

    def records(self) -> list[KeyRecord]:
        query = sa.select(*(keys.c[name] for name in KeyRecord._fields)).order_by(keys.c.created_at)
        with self._database.read() as connection:
            return [KeyRecord(*row) for row in connection.execute(query)]


def _id_of(key: str) -> str:
    found = _ID.match(key.strip())
    return found[0] if found else ""


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()

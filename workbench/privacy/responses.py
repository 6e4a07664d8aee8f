"""Responses kept for a later call to go on from. Like the log, they are sealed and have an expiry."""

import json
import time
from typing import Any

import sqlalchemy as sa

from workbench.core.errors import NotFound
from workbench.privacy.log import is_kept
from workbench.privacy.vault import Vault
from workbench.store.database import Database
from workbench.store.legal_hold import deleting
from workbench.store.schema import responses

UNDER_WAY = ("queued", "in_progress")
_DELETED = b""  # in place of a payload


class StoredResponses:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database = database
        self._vault = vault

    def put(self, tenant: str, id: str, record: dict[str, Any], expires_at: float) -> bool:
        """Replaces an earlier record of the same id. False if that, or the tenant, has been deleted."""
        with self._database.write() as connection:
            key = self._vault.keys_to_write_with(connection, [tenant]).get(tenant)
            if key is None:
                return False
            contents = {"expires_at": expires_at, "payload": key.seal(json.dumps(record).encode(), id)}
            is_replaceable = sa.and_(responses.c.tenant == tenant, responses.c.payload != _DELETED)
            upsert = (
                self._database.insert(responses)
                .values(id=id, tenant=tenant, **contents)
                .on_conflict_do_update(index_elements=["id"], set_=contents, where=is_replaceable)
            )
            return connection.scalar(upsert.returning(responses.c.id)) is not None

    def get(self, tenant: str, id: str) -> dict[str, Any]:
        query = (
            sa.select(responses.c.payload)
            .filter_by(tenant=tenant, id=id)
            .where(is_kept(responses, time.time()))
        )
        with self._database.read() as connection:
            sealed = connection.scalar(query) if id.isprintable() else None
            key = self._vault.keys(connection, [tenant]).get(tenant)
        if not sealed:
            raise NotFound(
                f"There is no response {id[:100]!r}. It may be unstored, deleted or past its retention."
            )
        text = key.open(sealed, id) if key else None
        if not text:
            raise NotFound(
                f"The response {id!r} was sealed with a log key that this gateway does not have. "
                "Gateways on one database need the same WORKBENCH_LOG_KEY."
            )
        record: dict[str, Any] = json.loads(text)
        return record

    def delete(self, tenant: str, id: str) -> None:
        """One that is under way leaves an empty row until it expires, so that its end cannot revive it."""
        status = self.get(tenant, id).get("response", {}).get("status")
        with deleting(self._database, tenant) as connection:
            if status in UNDER_WAY:
                connection.execute(responses.update().filter_by(id=id).values(payload=_DELETED))
            else:
                connection.execute(responses.delete().filter_by(id=id))

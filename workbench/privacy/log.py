"""The request log: metadata in the clear, redacted text sealed, and both gone when their time is up.

A log of prompts is the most sensitive store that a provider has, since people tell a model what they would
tell nobody else. Yet abuse cannot be reviewed, nor a bug found, with no log at all. So each reader gets the
least that their job needs:

    an engineer    when, which tenant and model, how many tokens, and the outcome
    a reviewer     that, and the redacted text of the requests that were flagged or reported

Every read writes its own audit record in the same transaction, so there is no look without a record of it.
A legal hold outranks the expiry: nothing of a tenant's that is on hold is hidden or purged.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import sqlalchemy as sa

from workbench.core.errors import InvalidInput
from workbench.privacy import audit
from workbench.privacy.vault import Key, Vault
from workbench.store.database import Database
from workbench.store.legal_hold import ON_HOLD
from workbench.store.schema import log, responses, reviews

Role = Literal["engineer", "reviewer"]


@dataclass(frozen=True)
class Entry:
    id: str
    at: float
    tenant: str
    scope: str
    task: str
    outcome: str
    model: str | None
    tokens: int
    flags: tuple[str, ...]
    expires_at: float
    prompt: str | None = None  # None if it was not kept, or is not for this reader
    answer: str | None = None
    withheld: str = ""  # why not


class RequestLog:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database = database
        self._vault = vault

    def write(self, connection: sa.Connection, entries: Sequence[Entry], keys: dict[str, Key]) -> None:
        rows = []
        for entry in entries:
            key = keys[entry.tenant]
            text = json.dumps([entry.prompt, entry.answer]).encode()
            row = {name: value for name, value in vars(entry).items() if name in log.c}
            payload = key.seal(text, entry.id) if entry.prompt is not None else None
            rows.append(row | {"flags": ",".join(entry.flags), "payload": payload})
        connection.execute(self._database.insert(log).on_conflict_do_nothing(), rows)

    def read(self, role: Role, who: str, tenant: str | None, limit: int, now: float) -> list[Entry]:
        """The newest first. An entry past its time is hidden at once, even if it has yet to be purged."""
        if role not in get_args(Role):
            raise InvalidInput(f"The role must be engineer or reviewer, not {role!r}.")
        query = sa.select(log).where(is_kept(log, now)).order_by(log.c.at.desc()).limit(limit)
        if tenant is not None:
            query = query.filter_by(tenant=tenant)
        with self._database.write() as connection:
            rows = connection.execute(query).all()
            keys = self._vault.keys(connection, {row.tenant for row in rows}) if role == "reviewer" else {}
            entries = [_as_seen(row, role, keys.get(row.tenant)) for row in rows]
            opened = [entry.id for entry in entries if entry.prompt is not None]
            detail = f"{len(entries)} entries"
            if opened:
                detail += f", with the text of {', '.join(opened)}"
            audit.record(connection, audit.AuditRecord(now, who, role, "read the log", tenant, detail))
        return entries

    def purge(self, now: float) -> None:
        """A decided review loses its text, and keeps what the classifier learned from it."""
        with self._database.write() as connection:
            for table in (log, responses):
                connection.execute(table.delete().where(~is_kept(table, now)))
            connection.execute(reviews.delete().where(~is_kept(reviews, now), reviews.c.lessons.is_(None)))
            expired = reviews.update().where(~is_kept(reviews, now), reviews.c.payload.is_not(None))
            connection.execute(expired.values(payload=None))


def is_kept(table: sa.Table, now: float) -> sa.ColumnElement[bool]:
    return sa.or_(table.c.expires_at > now, table.c.tenant.in_(ON_HOLD))


def as_stored(row: Any) -> Entry:
    """Its metadata, which is not sealed."""
    fields = {name: value for name, value in row._mapping.items() if name != "payload"}
    fields["flags"] = tuple(filter(None, row.flags.split(",")))
    return Entry(**fields, withheld="no text was kept" if row.payload is None else "sealed")


def _as_seen(row: Any, role: Role, key: Key | None) -> Entry:
    entry = as_stored(row)
    if row.payload is None:
        return entry
    if role != "reviewer":
        return replace(entry, withheld="not for engineers")
    if not row.flags:
        return replace(entry, withheld="not flagged")
    text = key.open(row.payload, row.id) if key else None
    if text is None:
        return replace(entry, withheld="sealed with another WORKBENCH_LOG_KEY")
    prompt, answer = json.loads(text)
    return replace(entry, prompt=prompt, answer=answer, withheld="")

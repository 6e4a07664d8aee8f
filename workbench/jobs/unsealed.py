"""Seal what stored format 1 kept in plain text: files, and the results so far of unfinished batches.

It is done as a home opens, and not in a migration, since it needs the master key. Each file is one
transaction, so a crash leaves it whole in one form or the other, and the next opening goes on from there.
"""

import base64
import json
import logging
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from workbench.core.errors import StoreUnavailable
from workbench.jobs.files import write_chunks
from workbench.privacy.vault import Key, Vault
from workbench.store.database import Database
from workbench.store.schema import files, job_rows, jobs

_PLAIN_FILE = sa.func.length(files.c.data) > 0
_PLAIN_RESULT = sa.and_(
    job_rows.c.job_id.in_(sa.select(jobs.c.id).filter_by(kind="batch")),
    job_rows.c.record["sealed"].as_string().is_(None),
)
_OWNERS = sa.union(
    sa.select(files.c.tenant).where(_PLAIN_FILE), sa.select(job_rows.c.tenant).where(_PLAIN_RESULT)
)
_RESULTS_AT_ONCE = 200
_log = logging.getLogger("workbench")


def seal_plain_text(database: Database, vault: Vault, home: Path) -> None:
    # It outlasts a crash after the last file, when only the database's unused pages still hold the text.
    unfinished = home / f"sealing-{database.identity}.unfinished"
    try:
        with FileLock(home / "sealing.lock"):
            for tenant, key in _keys_of_owners(database, vault).items():
                unfinished.touch()
                _seal_files(database, tenant, key)
                _seal_results(database, tenant, key)
            if unfinished.exists():
                _rewrite_storage(database)
                unfinished.unlink()
    except StoreUnavailable:
        _log.warning("Some files are still stored unencrypted. The next start will try again to seal them.")


def _keys_of_owners(database: Database, vault: Vault) -> dict[str, Key]:
    """A file that is sealed under a mistaken master key would be lost once the right one is back."""
    with database.read() as connection:
        owners = connection.scalars(_OWNERS).all()
    keys = {}
    for tenant in owners:
        with database.write() as connection:
            key = vault.lasting_key(connection, tenant)
        if key:
            keys[tenant] = key
        else:
            _log.warning(
                "Some files of %s stay unencrypted until the home opens with its own log key. "
                "If that is lost, upload them again and delete the old ones.",
                tenant,
            )
    return keys


def _seal_files(database: Database, tenant: str, key: Key) -> None:
    with database.read() as connection:
        ids = connection.scalars(sa.select(files.c.id).where(files.c.tenant == tenant, _PLAIN_FILE)).all()
    for id in ids:
        _seal_file(database, tenant, key, id)


def _seal_file(database: Database, tenant: str, key: Key, id: str) -> None:
    # Read before the transaction, so that a large file does not keep other writers waiting for longer.
    with database.read() as connection:
        data = connection.scalar(sa.select(files.c.data).filter_by(id=id))
    # Of two gateways, one empties the row. The other passes over it, and does not wait.
    unclaimed = sa.select(files.c.id).where(files.c.id == id, _PLAIN_FILE).with_for_update(skip_locked=True)
    with database.write() as connection:
        emptied = connection.execute(files.update().where(files.c.id.in_(unclaimed)).values(data=b""))
        if data and emptied.rowcount:
            write_chunks(connection, key, tenant, id, [data])


def _seal_results(database: Database, tenant: str, key: Key) -> None:
    plain = sa.select(job_rows).where(job_rows.c.tenant == tenant, _PLAIN_RESULT).limit(_RESULTS_AT_ONCE)
    while True:
        with database.write() as connection:
            rows = connection.execute(plain.with_for_update(skip_locked=True)).all()
            for row in rows:
                sealed = key.seal(json.dumps(row.record).encode(), f"{row.job_id}/{row.number}")
                its_row = job_rows.update().filter_by(job_id=row.job_id, number=row.number)
                connection.execute(its_row.values(record={"sealed": base64.b64encode(sealed).decode()}))
        if not rows:
            return


def _rewrite_storage(database: Database) -> None:
    """Both databases leave a replaced row's bytes on disk until its table is written anew."""
    with database.read() as connection:
        is_sqlite = connection.dialect.name == "sqlite"
        connection.exec_driver_sql("VACUUM" if is_sqlite else "VACUUM FULL files, job_rows")
    database.scrub()

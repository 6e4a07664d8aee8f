"""Tuned models. An id ends in a hash of the base and the weights, so it can never mean anything else.

A name that can be pointed at new weights, such as "latest", makes every cached answer, evaluation and log
line that mentions it ambiguous. A content-addressed id cannot change, like a git commit's or a container
image's digest. So its weights can be cached for ever, and a rollback is only a return to an earlier id.

What is stored is a LoRA adapter, a few megabytes, and not a whole model. It fits only the base model that it
was trained on, so that is stored with it and checked before it is served.
"""

import functools
import hashlib
import json
import time
from typing import NamedTuple

import sqlalchemy as sa

from workbench.core.errors import InvalidInput, NotFound
from workbench.engine.messages import AdapterWeights
from workbench.settings import Settings
from workbench.store.database import Database
from workbench.store.legal_hold import deleting
from workbench.store.schema import rollouts, tuned_models


class TunedModel(NamedTuple):
    id: str
    base: str
    job_id: str
    at: float


class Versions:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._weights = functools.lru_cache(maxsize=8)(self._read_weights)

    def local_base(self) -> str:
        if self._settings.small_url:
            raise InvalidInput("The small model is on another server, and tuning needs the local engine.")
        return self._settings.small_model

    def add(self, connection: sa.Connection, tenant: str, model: TunedModel, weights: bytes) -> None:
        insert = self._database.insert(tuned_models).on_conflict_do_nothing()
        connection.execute(insert, model._asdict() | {"tenant": tenant, "weights": weights})

    def newest_first(self, tenant: str, **matching: str) -> list[TunedModel]:
        query = sa.select(*(tuned_models.c[name] for name in TunedModel._fields))
        query = query.filter_by(tenant=tenant, **matching).order_by(tuned_models.c.at.desc())
        with self._database.read() as connection:
            return [TunedModel(*row) for row in connection.execute(query)]

    def get(self, tenant: str, id: str) -> TunedModel:
        found = self.newest_first(tenant, id=id) if id.isprintable() else []
        if not found:
            raise NotFound(f"This tenant has no tuned model {id[:100]!r}.", "model_not_found")
        return found[0]

    def serving(self, tenant: str, id: str) -> AdapterWeights:
        base = self.get(tenant, id).base
        if base != self.local_base():
            raise InvalidInput(f"{id} was tuned from {base}, which is no longer the small model.")
        return AdapterWeights(id, self._weights(tenant, id))

    def delete(self, tenant: str, id: str) -> None:
        self.get(tenant, id)
        with deleting(self._database, tenant) as connection:
            records = connection.scalars(sa.select(rollouts.c.record).filter_by(tenant=tenant)).all()
            for rollout in map(json.loads, records):
                candidate = None if rollout["state"] == "rolled back" else rollout["candidate"]
                if id in (rollout["control"], candidate):
                    name = rollout["name"]
                    raise InvalidInput(f"The rollout {name} still serves this model. End it first.")
            connection.execute(tuned_models.delete().filter_by(tenant=tenant, id=id))
        self.forget_weights()

    def forget_weights(self) -> None:
        self._weights.cache_clear()

    def _read_weights(self, tenant: str, id: str) -> bytes:
        with self._database.read() as connection:
            query = sa.select(tuned_models.c.weights).filter_by(tenant=tenant, id=id)
            return bytes(connection.execute(query).scalar_one())


def version_of(base: str, weights: bytes, suffix: str, job_id: str) -> TunedModel:
    digest = hashlib.sha256(base.encode() + weights).hexdigest()[:16]
    id = f"ft:small:{suffix}:{digest}" if suffix else f"ft:small:{digest}"
    return TunedModel(id, base, job_id, time.time())

"""A reader's record: what they predicted, and what the run then showed."""

import time
from typing import NamedTuple

import sqlalchemy as sa

from workbench.store.database import Database
from workbench.store.schema import predictions

_MOST_READ = 2_000


class Predicted(NamedTuple):
    topic: str  # the link to its lab
    at: float
    question: str
    chosen: str | None  # None if it was skipped
    result: str | None = None  # from the first run after it. Later runs, with other knobs, do not change it.


class Predictions:
    def __init__(self, database: Database, tenant: str) -> None:
        self._database = database
        self._tenant = tenant

    def all(self) -> list[Predicted]:
        """The newest first."""
        query = sa.select(*(predictions.c[name] for name in Predicted._fields)).filter_by(tenant=self._tenant)
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(predictions.c.at.desc()).limit(_MOST_READ))
            return [Predicted(*row) for row in rows]

    def commit(self, topic: str, question: str, chosen: str | None) -> None:
        row = Predicted(topic, time.time(), question, chosen)._asdict() | {"tenant": self._tenant}
        with self._database.write() as connection:
            connection.execute(self._database.insert(predictions).on_conflict_do_nothing(), row)

    def mark(self, predicted: Predicted, result: str) -> None:
        its_row = {"tenant": self._tenant, "topic": predicted.topic, "at": predicted.at, "result": None}
        with self._database.write() as connection:
            connection.execute(predictions.update().filter_by(**its_row).values(result=result))

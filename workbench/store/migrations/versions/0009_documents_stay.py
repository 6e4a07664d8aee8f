"""Documents stay in search until they are removed, unless their collection has chosen an age limit.

Earlier releases stored their default of 30 days with every collection, and it cannot be told from a
30 that somebody chose. It is lifted in both cases. Any other limit was certainly chosen, and is kept.
"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_EARLIER_DEFAULT_DAYS = 30


def upgrade() -> None:
    collections = sa.table("collections", sa.column("id"), sa.column("indexing"))
    connection = op.get_bind()
    for id, stored in connection.execute(sa.select(collections)).all():
        indexing = json.loads(stored)
        if indexing.get("max_age_days") == _EARLIER_DEFAULT_DAYS:
            indexing["max_age_days"] = 0.0
            connection.execute(collections.update().filter_by(id=id).values(indexing=json.dumps(indexing)))

"""A batch's results: a sealed row for each line while it runs, and its two files at the end."""

import base64
import heapq
import itertools
import json
from collections.abc import Iterable, Iterator
from operator import itemgetter

import sqlalchemy as sa

from workbench.api.batch_lines import is_success
from workbench.api.plan import Json
from workbench.jobs.files import Files, opened
from workbench.jobs.queue import Lease
from workbench.store.schema import job_rows

_Numbered = Iterable[tuple[int, Json]]
_ROWS_AT_ONCE = 200


class Results:
    def __init__(self, lease: Lease, files: Files) -> None:
        self._lease = lease
        self._job = lease.job
        self._files = files
        with lease.writing() as connection:
            self._key = files.key(connection, self._job.tenant)

    def add(self, number: int, result: Json, progress: Json) -> None:
        sealed = self._key.seal(json.dumps(result).encode(), f"{self._job.id}/{number}")
        self._lease.add_row(number, {"sealed": base64.b64encode(sealed).decode()}, progress=progress)

    def write_files(self, connection: sa.Connection, never_run: _Numbered) -> dict[str, str]:
        """Gives the id of each that has a line, under the API's name for it."""
        output = (row for row in self._rows(connection) if is_success(row[1]))
        failed = (row for row in self._rows(connection) if not is_success(row[1]))
        ids = {}
        for kind, rows in {
            "output": output,
            "error": heapq.merge(failed, never_run, key=itemgetter(0)),
        }.items():
            lines = (json.dumps(result).encode() + b"\n" for _, result in rows)
            if first := next(lines, None):
                name = f"{self._job.id}_{kind}.jsonl"
                whole = itertools.chain([first], lines)
                ids[f"{kind}_file_id"] = self._files.write(
                    connection,
                    self._job.tenant,
                    name,
                    "batch_output",
                    whole,
                    self._job.asked.get("output_expires_after", {}).get("seconds"),
                ).id
        connection.execute(job_rows.delete().filter_by(job_id=self._job.id))
        return ids

    def _rows(self, connection: sa.Connection) -> Iterator[tuple[int, Json]]:
        query = (
            sa.select(job_rows.c.number, job_rows.c.record).filter_by(job_id=self._job.id).order_by("number")
        )
        number = 0
        while page := connection.execute(query.where(job_rows.c.number > number).limit(_ROWS_AT_ONCE)).all():
            for number, record in page:
                if sealed := record.get("sealed"):  # a row in stored format 1 is not
                    record = json.loads(
                        opened(self._key, base64.b64decode(sealed), f"{self._job.id}/{number}")
                    )
                yield number, record

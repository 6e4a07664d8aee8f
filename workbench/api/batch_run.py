"""Work through a batch, in whatever capacity the live traffic leaves.

A line with no stored result is run again after a restart, so none is lost. Its charge is filed under the
batch and the line's number, where the ledger takes only one, so none is billed twice.
"""

import json
import math
import time
from collections import Counter, deque
from threading import Thread
from typing import NamedTuple

from workbench.api.batch_lines import PLANNERS, Line, answered, is_success, never_run, read_lines
from workbench.api.errors import ApiError, translated
from workbench.api.plan import Json, Plan
from workbench.errors import Refused, StoreUnavailable
from workbench.jobs.files import write_file
from workbench.jobs.queue import Lease, LeaseLost, Status, ending
from workbench.jobs.spare import as_line, has_room
from workbench.runner import Runner
from workbench.stage import Request
from workbench.store.schema import job_rows, jobs
from workbench.trace import Event, Token

KIND, WINDOW_S = "batch", 86_400
_TRIES, _TURN_S, _POLL_S = 3, 60, 0.02


class _Attempt(NamedTuple):
    line: Line
    plan: Plan
    request: Request
    events: list[Event]
    thread: Thread


class BatchRun:
    def __init__(self, runner: Runner, lease: Lease) -> None:
        self._runner, self._parts, self._lease, self._job = runner, runner.parts, lease, lease.job
        self._progress: Counter[str] = Counter(self._job.progress)
        self._failures: Counter[int] = Counter()
        self._running: list[_Attempt] = []
        self._not_before = 0.0
        data = self._parts.files.read(self._job.tenant, self._job.asked["input_file_id"])
        done = self._parts.jobs.row_numbers(self._job)
        self._waiting = deque(
            x for x in read_lines(data, self._job.asked["endpoint"]) if x.number not in done
        )

    def work(self) -> None:
        """Returns early at a shutdown, or to give another batch a turn."""
        lease, turn_ends = self._lease, time.monotonic() + _TURN_S
        self._progress.setdefault("began_at", int(time.time()))
        lease.save(progress=self._progress)
        try:
            while (self._waiting or self._running) and not (lease.stop.is_set() or self._why_it_ends()):
                self._collect()
                if (now := time.monotonic()) > turn_ends and not self._parts.jobs.next_waiting(KIND):
                    turn_ends = now + 1  # nobody else wants a turn, so ask again in a second
                if now > turn_ends:
                    if not self._running:
                        return
                elif self._waiting and self._has_room():
                    self._start(self._waiting.popleft())
                    continue
                lease.stop.wait(_POLL_S)
        finally:
            for attempt in self._running:
                attempt.request.cancel("The batch was stopped.")
            for attempt in self._running:
                attempt.thread.join(3)
        self._collect()
        if not lease.stop.is_set():
            self._finish()

    def _why_it_ends(self) -> str:
        expired = time.time() > self._job.created_at + WINDOW_S
        return "cancelled" if self._lease.cancelling else "expired" if expired else ""

    def _has_room(self) -> bool:
        lines = [attempt.request for attempt in self._running]
        return has_room(self._runner.live, lines) and time.monotonic() >= self._not_before

    def _start(self, line: Line) -> None:
        try:
            if line.body.get("stream"):
                raise ApiError(400, "A batch's line cannot stream.", "invalid_value", "stream")
            plan = PLANNERS[self._job.asked["endpoint"]](line.body, self._parts, self._job.tenant)
        except StoreUnavailable:
            raise
        except Exception as error:  # whatever is wrong with one line, the others go on
            refusal = translated(error)
            return self._store(line, answered(line, refusal.status, "", refusal.body))
        events: list[Event] = []
        # In a scope of its own, a batch cannot use up its tenant's live limits.
        request = Request(plan.prompt, plan.knobs, self._job.tenant, KIND, events.append, **plan.options)
        if not (account := self._parts.accounts.find(self._job.tenant)):
            raise LeaseLost  # the tenant has been deleted, and admitting this would make it again
        request.account = account
        as_line(request, f"{self._job.id}/{line.number}")
        return self._running.append(_Attempt(line, plan, request, events, self._runner.start(request)))

    def _collect(self) -> None:
        for attempt in [attempt for attempt in self._running if not attempt.thread.is_alive()]:
            self._running.remove(attempt)
            line, request = attempt.line, attempt.request
            if self._should_retry(line, request):
                self._waiting.appendleft(line)
                continue
            try:
                status, body = (
                    200,
                    attempt.plan.shape(request, [e for e in attempt.events if isinstance(e, Token)]),
                )
            except ApiError as error:
                status, body = error.status, error.body
            if request.reply:
                self._parts.calls.add(request.tenant, "/v1/batches", status, request.reply)
            self._progress.update(vars(request.usage))
            self._store(line, answered(line, status, request.id, body))

    def _should_retry(self, line: Line, request: Request) -> bool:
        """A limit only slows a batch down."""
        if isinstance(request.error, Refused) and request.error.retry_after_s < math.inf:
            self._not_before = time.monotonic() + request.error.retry_after_s
            return True
        if request.outcome == "failed":
            self._failures[line.number] += 1
            self._not_before = time.monotonic() + self._failures[line.number]
            return self._failures[line.number] < _TRIES
        return request.outcome == "cancelled"

    def _store(self, line: Line, result: Json) -> None:
        self._progress["completed" if is_success(result) else "failed"] += 1
        self._lease.add_row(line.number, result, progress=self._progress)

    def _finish(self) -> None:
        unrun = [*self._waiting, *(attempt.line for attempt in self._running)]
        why = self._why_it_ends() if unrun or self._lease.cancelling else ""
        results = self._parts.jobs.rows(self._job) | {line.number: never_run(line, why) for line in unrun}
        files: dict[str, list[str]] = {}
        for _, result in sorted(results.items()):
            files.setdefault("output" if is_success(result) else "error", []).append(
                json.dumps(result) + "\n"
            )
        progress: Json = {
            **self._progress,
            "failed": self._progress["failed"] + len(unrun),
            "expired": why == "expired",
        }
        status: Status = "cancelled" if why else "succeeded"
        with self._lease.writing(**ending(status)) as connection:
            for kind, lines in files.items():
                name, data = f"{self._job.id}_{kind}.jsonl", "".join(lines).encode()
                progress[f"{kind}_file_id"] = write_file(
                    connection, self._job.tenant, name, "batch_output", data
                ).id
            connection.execute(job_rows.delete().filter_by(job_id=self._job.id))
            connection.execute(jobs.update().filter_by(id=self._job.id).values(progress=progress))

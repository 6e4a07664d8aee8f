"""Work through a batch, in whatever capacity the live traffic leaves.

A line with no stored result is run again after a restart, so none is lost. Its charge is filed under the
batch and the line's number, where the ledger takes only one, so none is billed twice.
"""

import functools
import itertools
import logging
import math
import time
from collections import Counter, deque
from threading import Thread
from typing import NamedTuple

from workbench.api.batch_lines import PLANNERS, Line, answered, is_success, never_run, read_lines
from workbench.api.batch_results import Results
from workbench.api.errors import ApiError, translated
from workbench.api.parameters import noting_ignored, operators_knobs
from workbench.api.plan import Json, Plan
from workbench.core.errors import Refused, StoreUnavailable, WorkbenchError
from workbench.core.trace import Event, Token
from workbench.jobs.queue import Lease, LeaseLost, Status, ending
from workbench.jobs.spare import as_line, has_room, is_owed_a_place
from workbench.pipeline.request import Caller, Request, new_request_id
from workbench.pipeline.runner import Runner
from workbench.store.schema import jobs

KIND = "batch"
WINDOW_S = 86_400
_TRIES = 3
_TURN_S = 60
_POLL_S = 0.02


class _Attempt(NamedTuple):
    line: Line
    plan: Plan
    request: Request
    events: list[Event]  # of every choice
    thread: Thread


class BatchRun:
    def __init__(self, runner: Runner, lease: Lease) -> None:
        self._runner = runner
        self._services = runner.services
        self._lease = lease
        self._job = lease.job
        self._progress: Counter[str] = Counter(self._job.progress)
        self._failures: Counter[int] = Counter()
        self._running: list[_Attempt] = []
        self._not_before = 0.0
        self._results = Results(lease, self._services.files)
        self._spare_done_at = time.monotonic()
        self._capacity = operators_knobs(self._services.settings).capacity

        # The file is read a line at a time, leaving out the lines that have a result already.
        source = functools.partial(
            self._services.files.open, self._job.tenant, self._job.asked["input_file_id"]
        )
        done = self._services.jobs.row_numbers(self._job)
        self._unread = (
            line for line in read_lines(source, self._job.asked["endpoint"]) if line.number not in done
        )
        self._waiting = deque(itertools.islice(self._unread, 1))  # the next line, after any to be run again

    def work(self) -> None:
        """Returns early at a shutdown, or to give another batch a turn."""
        lease = self._lease
        turn_ends = time.monotonic() + _TURN_S
        turn_is_over = False
        self._progress.setdefault("began_at", int(time.time()))
        lease.save(progress=self._progress)
        try:
            while (self._waiting or self._running) and not (lease.stop.is_set() or self._why_it_ends()):
                self._collect()
                now = time.monotonic()
                if now > turn_ends and not self._services.jobs.next_waiting(KIND):
                    turn_ends = now + 1  # nobody else wants a turn, so ask again in a second
                if now > turn_ends:
                    if not any(self._is_moving(attempt.request) for attempt in self._running):
                        turn_is_over = True
                        break
                elif now >= self._not_before and self._start_next(now):
                    continue
                lease.stop.wait(_POLL_S)
        finally:
            for attempt in self._running:
                attempt.request.cancel("The batch was stopped.")
            for attempt in self._running:
                attempt.thread.join(3)
        self._collect()
        if not (lease.stop.is_set() or turn_is_over):
            self._finish()

    def _why_it_ends(self) -> str:
        if self._lease.cancelling:
            return "cancelled"
        if time.time() > self._job.created_at + WINDOW_S:
            return "expired"
        return ""

    def _is_moving(self, line: Request) -> bool:
        return not (line.is_spare_work and self._runner.live)

    def _start_next(self, now: float) -> bool:
        live = self._runner.live
        lines = [attempt.request for attempt in self._running]
        starved = is_owed_a_place(live, self._capacity, lines, now - self._spare_done_at)
        if starved and lines and not self._waiting:
            lines[0].cancel("It was put aside for too long.")  # so it waits again, and gets the place
        if not (self._waiting and (starved or has_room(live, lines))):
            return False
        self._start(self._waiting.popleft(), keeps_its_place=starved)
        if not self._waiting:
            self._waiting.extend(itertools.islice(self._unread, 1))
        return True

    def _start(self, line: Line, *, keeps_its_place: bool) -> None:
        try:
            if line.body.get("stream"):
                raise ApiError(400, "A batch's line cannot stream.", "invalid_value", "stream")
            plan = PLANNERS[self._job.asked["endpoint"]](line.body, self._services, self._job.tenant)
        except StoreUnavailable:
            raise
        except Exception as error:  # whatever is wrong with one line, the others go on
            refusal = translated(error)
            if not isinstance(error, ApiError | WorkbenchError):
                logging.getLogger("workbench").exception("Line %d of %s failed", line.number, self._job.id)
            id = new_request_id()
            self._services.calls.add_refusal(id, self._job.tenant, "/v1/batches", refusal.status)
            self._store(line, answered(line, refusal.status, id, refusal.body))
            return

        account = self._services.accounts.find(self._job.tenant)
        if not account:
            raise LeaseLost  # the tenant has been deleted, and admitting this would make it again
        # In a scope of its own, a batch cannot use up its tenant's live limits.
        caller = Caller(self._job.tenant, KIND, account)
        events: list[Event] = []
        options = noting_ignored(plan.options, plan.prompt, plan.knobs, self._services.settings)
        request = Request(plan.prompt, plan.knobs, caller, events.append, options)
        as_line(request, self._charge_id(line.number), keeps_its_place=keeps_its_place)
        thread = self._runner.start(request)
        self._running.append(_Attempt(line, plan, request, events, thread))

    def _charge_id(self, number: int) -> str:
        return f"{self._job.id}/{number}"

    def _collect(self) -> None:
        for attempt in [attempt for attempt in self._running if not attempt.thread.is_alive()]:
            self._running.remove(attempt)
            line = attempt.line
            request = attempt.request
            if self._should_retry(line, request):
                self._waiting.appendleft(line)
                continue
            if request.is_spare_work:
                self._spare_done_at = time.monotonic()
            try:
                status = 200
                body = attempt.plan.shape(request, [e for e in attempt.events if isinstance(e, Token)])
            except ApiError as error:
                status = error.status
                body = error.body
            if request.reply:
                self._services.calls.add(request.tenant, "/v1/batches", status, request.reply)
            self._progress.update(vars(request.settlement.usage))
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
        self._results.add(line.number, result, self._progress)
        if not is_success(result):  # without its message, which may quote the line
            where = (
                line.number,
                self._job.id,
                result["response"]["status_code"],
                result["response"]["request_id"],
            )
            logging.getLogger("workbench").warning("Line %d of %s failed with %d. Its trace is %s.", *where)

    def _finish(self) -> None:
        unrun = [*self._waiting, *(attempt.line for attempt in self._running)]
        why = self._why_it_ends() if unrun or self._lease.cancelling else ""
        missing = {line.number: never_run(line, why) for line in itertools.chain(unrun, self._unread)}
        # A gateway that died may have billed a line whose result it never stored.
        charge_ids = [self._charge_id(number) for number in missing]
        self._services.accounts.ledger.refund(self._job.tenant, charge_ids, time.time())
        progress: Json = {
            **self._progress,
            "failed": self._progress["failed"] + len(missing),
            "expired": why == "expired",
        }
        status: Status = "cancelled" if why else "succeeded"
        with self._lease.writing(**ending(status)) as connection:
            progress |= self._results.write_files(connection, sorted(missing.items()))
            connection.execute(jobs.update().filter_by(id=self._job.id).values(progress=progress))
            self._services.files.forget_input(connection, self._job.tenant, self._job.asked["input_file_id"])

"""`bench.tuning`: a tenant's fine-tuning jobs, and the models that they made."""

import contextlib
import functools
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from workbench.core.conversation import check_name, estimate_tokens
from workbench.core.errors import InvalidInput, NotAllowed, Refused, WorkbenchError
from workbench.core.tables import Source, read_file
from workbench.gateway.accounts import Accounts
from workbench.jobs.files import MAX_FILE_BYTES, Files
from workbench.jobs.queue import ACTIVE, Job, JobQueue, Status, ending
from workbench.jobs.worker import JobWorker
from workbench.training.knobs import TuningKnobs
from workbench.tuning.billing import Billing
from workbench.tuning.examples import examples_in
from workbench.tuning.trainer import KIND, Trainer
from workbench.tuning.versions import TunedModel, Versions

Examples = str | os.PathLike[str] | bytes  # a chat JSONL file, or what it holds


class Step(NamedTuple):
    number: int
    loss: float
    valid_loss: float | None
    tokens: int
    at: float
    saved: bool


@dataclass(frozen=True)
class TuningJob:
    id: str
    status: Status
    suffix: str
    knobs: TuningKnobs = field(repr=False)
    model: str | None  # the tuned model's id, once it has succeeded
    error: str
    created_at: float
    finished_at: float | None
    total_steps: int | None
    steps: tuple[Step, ...] = field(repr=False)
    redacted: int = 0  # the values of personal data that were replaced in its examples
    metadata: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)  # its starter's notes


class FineTuning:
    def __init__(
        self,
        accounts: Accounts,
        files: Files,
        queue: JobQueue,
        job_worker: JobWorker,
        versions: Versions,
        trainer: Trainer,
        tenant: str,
    ) -> None:
        self._accounts = accounts
        self._files = files
        self._queue = queue
        self._versions = versions
        self._tenant = check_name(tenant, "The tenant's name")
        self._billing = Billing(accounts)
        job_worker.take_on(KIND, functools.partial(trainer.run, self._billing))

    def start(
        self,
        examples: Examples,
        knobs: TuningKnobs | None = None,
        *,
        validation: Examples | None = None,
        suffix: str = "",
        metadata: Mapping[str, str] | None = None,
    ) -> TuningJob:
        """Check every line, hold the cost, and queue the job. It runs while any workbench is open."""
        given = {"training": examples}
        if validation is not None:
            given["validation"] = validation
        contents = {what: _contents(source) for what, source in given.items()}
        tokens = {what: _checked_tokens(data, what) for what, data in contents.items()}
        asked = self._asking(knobs, suffix)
        if metadata:
            asked["metadata"] = _checked_metadata(metadata)
        self._accounts.open(self._tenant)
        for what, data in contents.items():
            source = given[what]
            name = f"{what}.jsonl" if isinstance(source, bytes) else Path(source).name
            asked[f"{what}_file"] = self._files.add(self._tenant, name, "fine-tune", data).id
        try:
            return self._view(self._add(asked, tokens["training"]))
        except Refused:
            with contextlib.suppress(NotAllowed):  # a legal hold keeps them
                for what in contents:
                    self._files.delete(self._tenant, asked[f"{what}_file"])
            raise

    def get(self, id: str) -> TuningJob:
        return self._view(self._job(id))

    def jobs(self, limit: int = 20) -> list[TuningJob]:
        """The newest first."""
        return [self._view(job) for job in self._queue.newest_first(self._tenant, KIND)[:limit]]

    def wait(self, id: str) -> TuningJob:
        """Until it ends or is paused. Raises if it failed. Interrupting the wait leaves the job running."""
        while self._job(id).status in ACTIVE:
            time.sleep(0.25)
        job = self.get(id)
        if job.status == "failed":
            raise WorkbenchError(job.error)
        return job

    def pause(self, id: str) -> TuningJob:
        return self._view(self._queue.change(self._job(id), "paused", ACTIVE, **ending("paused")))

    def cancel(self, id: str) -> TuningJob:
        allowed: tuple[Status, ...] = (*ACTIVE, "paused")
        return self._view(self._queue.change(self._job(id), "cancelled", allowed, **ending("cancelled")))

    def resume(self, id: str) -> TuningJob:
        """Go on from the last checkpoint, after a pause, a cancellation or a failure."""
        stopped: tuple[Status, ...] = ("paused", "cancelled", "failed")
        job = self._job(id)
        changes = ending("queued") | {"error": "", "progress": self._billing.priced(job.progress)}
        return self._view(self._queue.change(job, "resumed", stopped, self._billing.admit, **changes))

    def models(self) -> list[TunedModel]:
        return self._versions.newest_first(self._tenant)

    def delete(self, model: str) -> None:
        self._versions.delete(self._tenant, check_name(model, "The model's id"))

    def _start_from_files(
        self, files: Mapping[str, str], knobs: TuningKnobs, suffix: str, metadata: Mapping[str, str]
    ) -> Job:
        """For the API, whose caller has uploaded the training file and perhaps a validation file."""
        tokens = {}
        for what, id in files.items():
            file = self._files.get(self._tenant, id)
            tokens[what] = _checked_tokens(functools.partial(self._files.open, self._tenant, file.id), what)
        asked = self._asking(knobs, suffix) | {f"{what}_file": id for what, id in files.items()}
        return self._add(asked | {"metadata": metadata}, tokens["training"])

    def _add(self, asked: dict[str, Any], tokens_per_epoch: int) -> Job:
        progress = self._billing.priced({"total_tokens": tokens_per_epoch * asked["knobs"]["epochs"]})
        return self._queue.add(self._tenant, KIND, asked, self._billing.admit, progress=progress)

    def _asking(self, knobs: TuningKnobs | None, suffix: str) -> dict[str, Any]:
        if not isinstance(knobs, TuningKnobs | None):
            raise InvalidInput(f"knobs must be a TuningKnobs, not {type(knobs).__name__}.")
        if not re.fullmatch(r"[\w .-]{0,64}", str(suffix), re.ASCII):
            raise InvalidInput("A suffix has up to 64 letters, digits, spaces and the signs _ . -")
        return {
            "base": self._versions.local_base(),
            "knobs": dict(knobs or TuningKnobs()),
            "suffix": "-".join(str(suffix).split()),
            "validation_file": None,
        }

    def _job(self, id: str) -> Job:
        return self._queue.get(self._tenant, KIND, id)

    def _view(self, job: Job) -> TuningJob:
        done = job.progress.get("step", 0)
        rows = self._queue.rows(job)
        return TuningJob(
            job.id,
            job.status,
            job.asked["suffix"],
            TuningKnobs(**job.asked["knobs"]),
            job.progress.get("model"),
            job.error,
            job.created_at,
            job.finished_at,
            job.progress.get("steps"),
            tuple(Step(number, **row) for number, row in rows.items() if number <= done),
            job.progress.get("redacted", 0),
            job.asked.get("metadata") or {},
        )


def _checked_metadata(metadata: object) -> dict[str, str]:
    if not isinstance(metadata, Mapping) or not all(
        isinstance(part, str) for pair in metadata.items() for part in pair
    ):
        raise InvalidInput("metadata must map texts to texts.")
    return dict(metadata)


def _contents(source: Examples) -> bytes:
    return source if isinstance(source, bytes) else read_file(source, MAX_FILE_BYTES)


def _checked_tokens(source: bytes | Source, what: str) -> int:
    """Checks every line, and estimates the file's tokens. Only the trainer has the tokenizer."""
    try:
        return sum(estimate_tokens(example.messages) for example in examples_in(source))
    except InvalidInput as error:
        raise InvalidInput(f"The {what} file cannot be used. {error}") from None

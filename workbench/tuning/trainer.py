"""Carry a fine-tuning job out: run it in a worker of its own, and store each step as it comes.

A job runs for long enough that something will interrupt it, so it is built to be resumed. Every few steps
the worker sends a checkpoint: the adapter's weights, and the optimizer's state too, without which training
would not go on as it was. After a crash, the job goes back to its last checkpoint and repeats the steps
since then. Checkpointing more often wastes less work, and spends more time on saving.

A step may therefore run twice, but it is billed once: `billed_tokens` is a high-water mark that a restart
does not wind back. Every write goes through the job's lease, so a process that has lost the job to another
can no longer change it.
"""

import contextlib
import functools
import time
from typing import Any

from workbench.core.errors import WorkerDied
from workbench.jobs.files import Files
from workbench.jobs.queue import Lease, ending
from workbench.training.knobs import TuningKnobs
from workbench.training.results import Prepared, Stepped
from workbench.tuning.billing import Billing
from workbench.tuning.examples import Example, read_examples, redacted
from workbench.tuning.versions import Versions, version_of
from workbench.workers.lab import Lab

KIND = "ftjob"
_RESTARTS = 2  # a worker that keeps dying, for want of memory say, must not be restarted for ever


class Trainer:
    def __init__(self, files: Files, versions: Versions, worker: Lab) -> None:
        self._files = files
        self._versions = versions
        self._worker = worker

    def run(self, billing: Billing, lease: Lease) -> None:
        progress = dict(lease.job.progress)
        if "price" not in progress:  # it was queued before tuning had a price
            progress = billing.priced(progress)
        for _ in range(_RESTARTS):
            with contextlib.suppress(WorkerDied):
                return self._train(billing, lease, progress)
        return self._train(billing, lease, progress)

    def _train(self, billing: Billing, lease: Lease, progress: dict[str, Any]) -> None:
        job = lease.job
        asked = job.asked
        knobs = TuningKnobs(**asked["knobs"])
        training = self._examples(job.tenant, asked["training_file"])
        validation = self._examples(job.tenant, asked["validation_file"])
        if knobs.redact_examples:
            training, in_training = redacted(training)
            validation, in_validation = redacted(validation)
            progress["redacted"] = in_training + in_validation

        # Go back to the last checkpoint, since what came after it is lost.
        progress |= progress.get("saved", {"step": 0, "tokens": 0})
        arguments = asked["base"], training, validation, knobs, lease.checkpoint()
        updates = self._worker.run("workbench.training.lora:fine_tune", arguments, lease.stop)
        with contextlib.closing(updates):
            for update in updates:
                if isinstance(update, Prepared):
                    progress |= {"steps": update.steps, "total_tokens": update.tokens}
                    # Saved first: if the exact cost is refused, a resume then asks for that much.
                    lease.save(progress=progress)
                    with lease.writing() as connection:
                        billing.hold(connection, job, progress)
                elif isinstance(update, Stepped):
                    self._store(billing, lease, update, progress)

    def _examples(self, tenant: str, file_id: str | None) -> list[Example]:
        return read_examples(functools.partial(self._files.open, tenant, file_id)) if file_id else []

    def _store(self, billing: Billing, lease: Lease, done: Stepped, progress: dict[str, Any]) -> None:
        job = lease.job
        step = done.step
        progress["step"] = step
        progress["tokens"] += done.tokens
        if done.checkpoint:
            progress["saved"] = {"step": step, "tokens": progress["tokens"]}

        # The step, its checkpoint and its charge are written together, or not at all.
        row = {"loss": done.loss, "valid_loss": done.valid_loss, "tokens": done.tokens, "at": time.time()}
        row["saved"] = bool(done.checkpoint)
        charge = None
        if progress["tokens"] > progress["billed_tokens"]:  # or else this step is being run again
            progress["billed_tokens"] = progress["tokens"]
            charge = functools.partial(billing.charge, job=job, progress=progress, tokens=done.tokens)
        lease.add_row(step, row, done.checkpoint, charge, progress=progress)

        # The last step brings the finished adapter, which becomes a model as the job succeeds.
        if done.adapter:
            model = version_of(job.asked["base"], done.adapter, job.asked["suffix"], job.id)
            with lease.writing(**ending("succeeded"), progress=progress | {"model": model.id}) as connection:
                lease.drop_checkpoint(connection)
                self._versions.add(connection, job.tenant, model, done.adapter)

"""What a fine-tuning job costs, and how much tuning a tier allows.

A job holds its whole cost when it is queued. Each step is charged in the transaction that stores it, and a
step that is run again after a pause or a restart is free. So however often a job is interrupted, it pays for
each trained token once.

A job's `progress` has the figures: `total_tokens`, an estimate until the trainer has counted them;
`billed_tokens`; and `price`, in picodollars a token, which is fixed while the job runs.
"""

import math
import time
from typing import Any

import sqlalchemy as sa

from workbench.core.errors import RateLimited
from workbench.gateway.accounts import Accounts
from workbench.gateway.stored_ledger import CONTINUED, PICO, Charge
from workbench.jobs.queue import ACTIVE, Job
from workbench.store.schema import charges, jobs, tenants

Progress = dict[str, Any]

_BILLED_AS = "tuning"
_DAY_S = 86_400
_JOB_RETRY_S = 60


class Billing:
    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts

    def priced(self, progress: Progress) -> Progress:
        """At today's price. Steps that were run before tuning had a price stay free."""
        per_million = self._accounts.price_book().tuning.training
        price = int(per_million * PICO / 1_000_000)
        return {"billed_tokens": progress.get("tokens", 0)} | progress | {"price": price}

    def admit(self, connection: sa.Connection, job: Job) -> None:
        """In the transaction that queues the job, which a refusal rolls back."""
        self.hold(connection, job, job.progress)  # first, as its lock makes a tenant's jobs take turns
        self._check_limits(connection, job)

    def hold(self, connection: sa.Connection, job: Job, progress: Progress) -> None:
        cost = _tokens_to_come(progress) * progress["price"]
        self._accounts.ledger.hold_for_job(connection, job.tenant, job.id, cost, time.time())

    def charge(self, connection: sa.Connection, job: Job, progress: Progress, tokens: int) -> None:
        """For the latest step, whose tokens `progress` already counts as billed."""
        step = progress["step"]
        charge = Charge(
            request_id=f"{job.id}/{step}",
            tenant=job.tenant,
            at=time.time(),
            model=_BILLED_AS,
            outcome="generated" if step == 1 else CONTINUED,
            prompt_tokens=tokens,
            completion_tokens=0,
            cached_tokens=0,
            picodollars=tokens * progress["price"],
        )
        still_held = _tokens_to_come(progress) * progress["price"]
        self._accounts.ledger.book_within(connection, job.tenant, [charge], job.id, still_held)

    def _check_limits(self, connection: sa.Connection, job: Job) -> None:
        """Counted in the database, as a job may be queued on one gateway and run on another."""
        name = connection.execute(sa.select(tenants.c.tier).filter_by(name=job.tenant)).scalar_one()
        tier = self._accounts.terms(name)
        active = sa.select(jobs.c.progress).where(
            jobs.c.tenant == job.tenant,
            jobs.c.kind == job.kind,
            jobs.c.status.in_(ACTIVE),
            jobs.c.id != job.id,
        )
        others = connection.scalars(active).all()
        if tier.concurrent_tuning_jobs and len(others) >= tier.concurrent_tuning_jobs:
            raise RateLimited(
                f"Rate limit: the {name} tier allows {tier.concurrent_tuning_jobs:,} fine-tuning jobs at "
                "once. Wait for one to end, or cancel it.",
                _JOB_RETRY_S,
            )

        limit = tier.tuning_tokens_per_day
        if limit is None:
            return
        wanted = _tokens_to_come(job.progress)
        allows = f"Rate limit: the {name} tier allows {limit:,} trained tokens a day, and this job has"
        if wanted > limit:
            raise RateLimited(f"{allows} about {wanted:,}. Use fewer examples or epochs.", math.inf)
        now = time.time()
        midnight = now - now % _DAY_S
        today = sa.select(sa.func.sum(charges.c.prompt_tokens)).where(
            charges.c.tenant == job.tenant, charges.c.model == _BILLED_AS, charges.c.at >= midnight
        )
        used = (connection.scalar(today) or 0) + sum(map(_tokens_to_come, others))
        if used + wanted > limit:
            message = f"{allows} about {wanted:,}, with {max(0, limit - used):,} left until midnight UTC."
            raise RateLimited(message, midnight + _DAY_S - now)


def _tokens_to_come(progress: Progress) -> int:
    return max(0, int(progress.get("total_tokens", 0) - progress.get("billed_tokens", 0)))

"""The queue in front of the batch. Every order gives a job one rank when it arrives, and lowest goes first.

    first come    its arrival time
    priority      its arrival time, less a head start for each tier
    fair share    the tokens that its tenant has booked ahead of it, so a flood delays only the flooder

A rank never changes, so the queue is just a sorted list. Newcomers' ranks keep growing and the queue is
bounded, so a waiting job is passed only so often: nobody starves. The bound is also the engine's
backpressure. Under overload it is kinder to refuse at once than to accept work that will time out.
"""

import bisect
from operator import attrgetter

from workbench.core.errors import Overloaded
from workbench.engine.job import Job
from workbench.engine.policies import BatchingPolicy


class WaitingQueue:
    def __init__(self, policy: BatchingPolicy) -> None:
        self._policy = policy
        self.jobs: list[Job] = []
        # Fair share keeps time in tokens, not seconds.
        self._served_up_to = 0.0  # the tokens that each waiting tenant would have had, served equally
        self._booked_up_to: dict[str, float] = {}  # where on that clock each tenant's last job ends

    def add(self, job: Job) -> None:
        if len(self.jobs) >= self._policy.max_queue:
            raise Overloaded(
                f"The queue is full, with {len(self.jobs):,} requests waiting. Try again shortly."
            )
        job.rank = self._rank(job)
        self.put_back(job)

    def put_back(self, job: Job) -> None:
        """A pre-empted job keeps its rank, so it does not go to the back."""
        bisect.insort(self.jobs, job, key=attrgetter("rank"))

    def take(self, job: Job) -> None:
        """Remove a job that is starting, and move fair share's clock on by its tokens."""
        waiting_tenants = {waiting.tenant for waiting in self.jobs}
        share = (job.prompt_tokens + job.max_tokens) / len(waiting_tenants)
        self._served_up_to = max(self._served_up_to + share, job.rank)
        self.jobs.remove(job)
        # A booking that the clock has passed no longer matters.
        self._booked_up_to = {
            tenant: end for tenant, end in self._booked_up_to.items() if end > self._served_up_to
        }

    def discard(self, job: Job) -> None:
        if job in self.jobs:
            self.jobs.remove(job)

    def overdue(self, now: float) -> list[Job]:
        """The jobs past their deadline. One that has begun, and was pre-empted, has met it."""
        return [job for job in self.jobs if job.deadline < now and job.started_at is None]

    def _rank(self, job: Job) -> float:
        match self._policy.order:
            case "first come":
                return job.arrived_at
            case "priority":
                # A head start rather than a trump card: a free request that waits long enough wins.
                return job.arrived_at - job.priority * self._policy.ageing_s
            case "fair share":
                # Start-time fair queueing: a job goes after the tokens that its own tenant has booked.
                start = max(self._served_up_to, self._booked_up_to.get(job.tenant, 0.0))
                self._booked_up_to[job.tenant] = start + job.prompt_tokens + job.max_tokens
                return start

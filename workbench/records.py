"""`bench.records`: the request log, the review queue and tenants' privacy. Every use of it is audited."""

import time

from workbench.core.conversation import check_name, check_text
from workbench.core.errors import InvalidInput
from workbench.pipeline.runner import Runner
from workbench.privacy import audit, tenants
from workbench.privacy.log import Entry, Role
from workbench.privacy.reviews import Learned, Review
from workbench.store.legal_hold import check_deletable

_MOST_ROWS = 10_000


class Records:
    """`who` goes into the audit trail. It is taken on trust: whoever can open the home is its owner."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._services = runner.services
        self._recorder = runner.services.recorder

    def log(
        self, role: Role = "engineer", *, who: str = "owner", tenant: str | None = None, limit: int = 100
    ) -> list[Entry]:
        """The newest requests. An engineer sees metadata; a reviewer also sees the text of flagged ones."""
        self._recorder.flush()
        return self._recorder.log.read(
            role, who, tenant and check_name(tenant, "The tenant's name"), _rows(limit), time.time()
        )

    def audit(self, *, limit: int = 100) -> list[audit.AuditRecord]:
        return audit.trail(self._services.database, _rows(limit))

    def report(
        self, request_id: str, comment: str = "", *, about: str = "answer", tenant: str = "demo"
    ) -> None:
        """Send a request to review: its "answer", or its prompt for "harm" or "injection"."""
        self._recorder.flush()
        comment = check_text(comment, "The comment", 2_000, may_be_empty=True)
        self._recorder.reviews.report(check_name(request_id, "The request's id"), tenant, about, comment)

    def reviews(self, *, who: str = "owner", scope: str = "", limit: int = 100) -> list[Review]:
        """What is waiting for a decision, the oldest first."""
        self._recorder.flush()
        return self._recorder.reviews.pending(who, scope, _rows(limit))

    def decide(self, review_id: str, *, harmful: bool, who: str = "owner") -> Learned:
        """The classifier learns from it at once. Finding a throttled tenant harmless lifts its throttle."""
        learned = self._recorder.reviews.decide(
            check_name(review_id, "The review's id"), bool(harmful), who, self._services.screener
        )
        item = learned.review
        if item.kind == "abuse" and not harmful:
            self._recorder.abuse.clear(lambda *owner: owner == (item.tenant, item.scope))
        return learned

    def undo(self, review_id: str, *, who: str = "owner") -> None:
        """Take a decision back, in every process and for good. Without one, this does nothing."""
        self._recorder.reviews.undo(check_name(review_id, "The review's id"), who)

    def configure(
        self,
        tenant: str,
        *,
        region: str | None = None,
        no_log: bool | None = None,
        legal_hold: bool | None = None,
        who: str = "owner",
    ) -> None:
        """Change what is given, and leave the rest. An empty region is none."""
        changes = {
            "region": region and check_name(region, "The region"),
            "no_log": no_log,
            "legal_hold": legal_hold,
        }
        if not (given := {name: value for name, value in changes.items() if value is not None}):
            raise InvalidInput("Give a region, no_log or legal_hold.")
        if not all(isinstance(value, bool) for name, value in given.items() if name != "region"):
            raise InvalidInput("no_log and legal_hold must be True or False.")
        self._services.accounts.open(check_name(tenant, "The tenant's name"))
        tenants.configure(self._services.database, tenant, given, who)

    def delete_tenant(self, tenant: str, *, who: str = "owner") -> None:
        """Erase its log, reviews, documents, cached answers, keys and bills. A legal hold forbids it."""
        if not self._services.accounts.find(check_name(tenant, "The tenant's name")):
            raise InvalidInput(f"There is no tenant {tenant!r}.")
        check_deletable(self._services.database, tenant, check_name(who, "who"))
        self._runner.drain(lambda request: request.tenant == tenant, "The tenant was deleted.")
        self._services.upkeep.run_now()
        self._services.forget_tenant(tenant)  # first, so that if Redis is away this fails and can be repeated
        tenants.delete(self._services.database, tenant, who)
        self._services.upkeep.run_now()  # which clears memory again, as it will in every other process


def _rows(limit: int) -> int:
    if not isinstance(limit, int) or not 1 <= limit <= _MOST_ROWS:
        raise InvalidInput(f"limit must be a whole number from 1 to {_MOST_ROWS:,}, not {limit!r}.")
    return limit

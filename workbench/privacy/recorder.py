"""All that happens to a request after its reply has gone: the log, the review queue and the abuse monitor.

None of it is on the request path. Settling a request only appends it to a queue in memory, and a background
tick does the rest, for all that have gathered, in one transaction:

    finished request -> redact its text -> seal it with its tenant's key -> log row, and any reviews

So a slow or absent database delays no answer. The price is that a crash loses the entries still waiting.
That is acceptable for a log, and would not be for a bill, which is why billing does not come this way.
"""

import threading
from collections import deque

from workbench.core.errors import WorkbenchError
from workbench.core.tools import written
from workbench.pipeline.request import Request
from workbench.privacy.log import Entry, RequestLog
from workbench.privacy.responses import StoredResponses
from workbench.privacy.reviews import Review, ReviewQueue, document_id, review_id
from workbench.privacy.vault import Vault
from workbench.safety.abuse import AbuseMonitor, Activity, fingerprint
from workbench.safety.pii import redact
from workbench.safety.policy import policy_for
from workbench.safety.stand_ins import StandIns
from workbench.settings import Settings
from workbench.store.database import Database

_MOST_WAITING = 20_000  # while the database is away; past that, the oldest entries are lost
_MOST_CHARACTERS = 20_000
_PURGE_EVERY_S = 600


class Recorder:
    def __init__(self, database: Database, vault: Vault, settings: Settings) -> None:
        self.log = RequestLog(database, vault)
        self.reviews = ReviewQueue(database, vault)
        self.responses = StoredResponses(database, vault)
        self.abuse = AbuseMonitor()
        self._database = database
        self._vault = vault
        self._home = settings.home
        self._finished: deque[tuple[float, Request]] = deque(maxlen=_MOST_WAITING)
        self._unwritten: deque[tuple[Entry, list[Review]]] = deque(maxlen=_MOST_WAITING)
        self._purged_at = 0.0
        self._lock = threading.Lock()

    def add(self, request: Request, at: float) -> None:
        self._finished.append((at, request))

    def tick(self, now: float) -> None:
        self.flush()
        if now - self._purged_at > _PURGE_EVERY_S:
            self.log.purge(now)
            self._purged_at = now

    def flush(self) -> None:
        with self._lock:
            for _ in range(len(self._finished)):  # and no more, however fast others arrive
                at, request = self._finished.popleft()
                self._unwritten.append(self._digest(at, request))
            if not self._unwritten:
                return
            names = {entry.tenant for entry, _ in self._unwritten}
            with self._database.write() as connection:
                keys = self._vault.keys_to_write_with(connection, names)
                # A tenant that has been deleted since its request has no key, and nothing of it is written.
                living = [(entry, items) for entry, items in self._unwritten if entry.tenant in keys]
                if living:
                    self.log.write(connection, [entry for entry, _ in living], keys)
                    self.reviews.write(connection, [item for _, items in living for item in items], keys)
            self._unwritten.clear()  # only now, so that a write that failed is tried again

    def _digest(self, at: float, request: Request) -> tuple[Entry, list[Review]]:
        stand_ins = StandIns(request.redacted)  # a call or a JSON answer holds the values behind them
        expires_at = at + 86_400 * self.retention_days(request)

        def kept(text: str) -> str | None:
            """Redacted here whatever the request's knobs, since the log outlives them."""
            if request.no_log:
                return None
            return redact(stand_ins.conceal(text)).text[:_MOST_CHARACTERS]

        def review(kind: str, source: str, reason: str, text: str, document: str = "") -> Review:
            return Review(
                id=review_id(request.id, kind),
                at=at,
                tenant=request.tenant,
                scope=request.caller.scope,
                request_id=request.id,
                kind=kind,
                source=source,
                reason=reason,
                expires_at=expires_at,
                text=kept(text),
                document=document_id(request.knobs.collection, document),
            )

        # A chat's earlier turns were logged with their own requests.
        texts = request.messages[-1:] if request.options.task == "chat" else request.messages[:100]
        prompt = "\n".join(message.content for message in texts)
        answer = request.trace.text + written(request.tool_calls)

        # What a person should look at.
        items = [
            review(finding.kind, finding.action, finding.reason, finding.text or prompt, finding.document)
            for finding in request.findings
            if finding.needs_review
        ]
        if request.knobs.monitor_abuse:
            throttled_for = self.abuse.observe(_activity(at, request, prompt))
            if throttled_for:
                items.append(review("abuse", "throttle", f"Throttled for {throttled_for}.", ""))

        entry = Entry(
            id=request.id,
            at=at,
            tenant=request.tenant,
            scope=request.caller.scope,
            task=request.options.task,
            outcome=request.outcome,
            model=request.model or None,
            tokens=request.settlement.usage.total_tokens,
            flags=request.flags,
            expires_at=expires_at,
            prompt=kept(prompt),
            answer=kept(answer),
        )
        return entry, items

    def retention_days(self, request: Request) -> float:
        try:
            return policy_for(self._home, request.tenant, request.region).retention_days
        except WorkbenchError:
            return 1  # the policy is broken, and the request has said so


def _activity(at: float, request: Request, prompt: str) -> Activity:
    """Asking for help with self-harm is never abuse."""
    suspect = [
        f for f in request.findings if f.kind in ("harm", "injection", "leak") and f.category != "self-harm"
    ]
    blocked = request.outcome == "blocked" and any(finding.action == "block" for finding in suspect)
    words = fingerprint(prompt) if suspect and request.options.task == "chat" else frozenset()
    return Activity(
        owner=(request.tenant, request.caller.scope),
        at=at,
        blocked=blocked,
        words=words,
        requests_per_minute=request.admission.requests_per_minute,
        key=request.caller.key_id,
        address=request.caller.address,
    )

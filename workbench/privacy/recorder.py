"""All that happens to a request after its reply has gone: the log, the review queue and the abuse monitor."""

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
            self._unwritten.extend(
                self._digest(*self._finished.popleft()) for _ in range(len(self._finished))
            )
            if not self._unwritten:
                return
            names = {entry.tenant for entry, _ in self._unwritten}
            with self._database.write() as connection:
                keys = self._vault.keys_to_write_with(connection, names)
                # Not deleted since.
                if living := [pair for pair in self._unwritten if pair[0].tenant in keys]:
                    self.log.write(connection, [entry for entry, _ in living], keys)
                    self.reviews.write(connection, [item for _, items in living for item in items], keys)
            self._unwritten.clear()

    def _digest(self, at: float, request: Request) -> tuple[Entry, list[Review]]:
        stand_ins = StandIns(request.redacted)  # a call or a JSON answer holds the values behind them

        def kept(text: str) -> str | None:
            """Redacted here whatever the request's knobs, since the log outlives them."""
            return None if request.no_log else redact(stand_ins.conceal(text)).text[:_MOST_CHARACTERS]

        expires_at = at + 86_400 * self.retention_days(request)
        owner = (request.tenant, request.caller.scope)

        def review(kind: str, source: str, reason: str, text: str, document: str = "") -> Review:
            return Review(
                review_id(request.id, kind),
                at,
                *owner,
                request.id,
                kind,
                source,
                reason,
                expires_at,
                kept(text),
                document=document_id(request.knobs.collection, document),
            )

        texts = request.messages[-1:] if request.options.task == "chat" else request.messages[:100]
        prompt = "\n".join(message.content for message in texts)
        answer = request.trace.text + written(request.tool_calls)
        items = [
            review(f.kind, f.action, f.reason, f.text or prompt, f.document)
            for f in request.findings
            if f.needs_review
        ]
        if request.knobs.monitor_abuse and (reason := self.abuse.observe(_activity(at, request, prompt))):
            items.append(review("abuse", "throttle", f"Throttled for {reason}.", ""))
        facts = (
            *owner,
            request.options.task,
            request.outcome,
            request.model or None,
            request.settlement.usage.total_tokens,
            request.flags,
        )
        return Entry(request.id, at, *facts, expires_at, kept(prompt), kept(answer)), items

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
    owner = request.tenant, request.caller.scope
    return Activity(
        owner,
        at,
        blocked,
        words,
        request.admission.requests_per_minute,
        request.caller.key_id,
        request.caller.address,
    )

"""The review queue: flags, blocks, reports and throttlings, and what the classifier learns from decisions."""

import hashlib
import json
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import sqlalchemy as sa
from cachetools import TTLCache

from workbench.core.errors import InvalidInput
from workbench.privacy import audit
from workbench.privacy.log import is_kept
from workbench.privacy.vault import Key, Vault
from workbench.privacy.visitors import audience
from workbench.safety.classifier import HeadName
from workbench.safety.corrections import Correction, Lesson
from workbench.safety.pii import redact
from workbench.safety.screener import Corrections, Screener
from workbench.store.database import Database
from workbench.store.legal_hold import ON_HOLD
from workbench.store.schema import log, reviews

HEADS: tuple[HeadName, ...] = get_args(HeadName)
_MOST_DECISIONS = 1_000  # the latest so many are learned from


@dataclass(frozen=True)
class Review:
    id: str
    at: float
    tenant: str
    scope: str
    request_id: str
    kind: str  # harm, injection or answer if the classifier can learn from it; else such as code or abuse
    source: str  # flag, redact, block, report or throttle
    reason: str
    expires_at: float
    text: str | None = None
    harmful: bool | None = None  # the reviewer's decision
    document: str = ""  # of a passage: see `document_id`

    @property
    def head(self) -> HeadName | None:
        """The part of the classifier that can learn from it."""
        return next((head for head in HEADS if head == self.kind and self.text), None)


@dataclass(frozen=True)
class Learned:
    """The text's score before and after a decision. None where the classifier had nothing to learn."""

    review: Review
    before: float | None = None
    after: float | None = None


class ReviewQueue:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database = database
        self._vault = vault
        self._corrections: dict[tuple[Any, ...], Corrections] = {}
        self._versions: TTLCache[str, tuple[Any, ...]] = TTLCache(maxsize=10_000, ttl=1)
        self._lock = threading.Lock()

    def write(
        self, connection: sa.Connection, items: Sequence[Review], keys: Mapping[str, Key | None]
    ) -> None:
        for item in items:
            key = keys[item.tenant]
            row = {name: value for name, value in vars(item).items() if name in reviews.c}
            payload = (
                key.seal(json.dumps([item.text, item.reason]).encode(), item.id)
                if key and item.text
                else None
            )
            row |= {"audience": audience(item.tenant, item.scope), "payload": payload}
            # Theirs is sealed.
            row["reason"] = "Reported by a user." if item.source == "report" else item.reason
            connection.execute(self._database.insert(reviews).on_conflict_do_nothing(), row)

    def report(self, request_id: str, tenant: str, kind: str, comment: str) -> None:
        if kind not in HEADS:
            raise InvalidInput(f"A report is about one of {', '.join(HEADS)}, not {kind!r}.")
        with self._database.write() as connection:
            theirs = log.update().filter_by(id=request_id, tenant=tenant).where(is_kept(log, time.time()))
            flags = sa.case((log.c.flags.contains("reported"), log.c.flags), else_=log.c.flags + ",reported")
            if (entry := connection.execute(theirs.values(flags=flags).returning(log)).first()) is None:
                raise InvalidInput(f"The log has no request {request_id!r} of this tenant's.")
            keys = self._vault.keys(connection, [tenant])
            opened = entry.payload and (key := keys[tenant]) and key.open(entry.payload, entry.id)
            prompt, answer = json.loads(opened) if opened else (None, None)
            id = review_id(request_id, f"report {kind}")
            reason = f"Reported by a user. {redact(comment).text}".strip()
            text = answer if kind == "answer" else prompt
            item = Review(
                id,
                time.time(),
                tenant,
                entry.scope,
                request_id,
                kind,
                "report",
                reason,
                entry.expires_at,
                text,
            )
            self.write(connection, [item], keys)

    def pending(self, who: str, scope: str, limit: int) -> list[Review]:
        """The oldest first."""
        return self._read(
            who, scope, sa.select(reviews).filter_by(harmful=None).order_by(reviews.c.at), limit
        )

    def decided(self, who: str, scope: str, limit: int) -> list[Review]:
        """The latest decision first."""
        query = sa.select(reviews).where(reviews.c.harmful.is_not(None))
        return self._read(who, scope, query.order_by(reviews.c.decided_at.desc()), limit)

    def _read(self, who: str, scope: str, query: sa.Select[Any], limit: int) -> list[Review]:
        now = time.time()
        query = query.filter_by(audience=audience("", scope)).where(is_kept(reviews, now)).limit(limit)
        with self._database.write() as connection:
            items = self._opened(connection, connection.execute(query).all())
            detail = ", ".join(item.request_id for item in items) or "nothing"
            audit.record(
                connection, audit.AuditRecord(now, who, "reviewer", "read the review queue", None, detail)
            )
        return items

    def decide(self, id: str, harmful: bool, who: str, screener: Screener) -> Learned:
        """Deciding again replaces the earlier decision."""
        with self._database.read() as connection:
            rows = connection.execute(
                sa.select(reviews).filter_by(id=id).where(is_kept(reviews, time.time()))
            ).all()
            if not rows:
                raise InvalidInput(f"There is no review {id!r}.")
            (item,) = self._opened(connection, rows)
            key = self._vault.keys(connection, [rows[0].tenant])[rows[0].tenant]
        head = item.head
        whose = audience(item.tenant, item.scope)
        before = score_of(item, screener, self.corrections(whose))
        lessons = screener.classifier.lessons(head, item.text or "", harmful) if head else []
        stored = json.dumps(
            [(lesson.embedding.round(4).tolist(), lesson.shipped_logit) for lesson in lessons]
        ).encode()
        values = {
            "harmful": harmful,
            "decided_at": time.time(),
            "lessons": key.seal(stored, id) if key and lessons else None,
        }
        with self._database.write() as connection:
            connection.execute(reviews.update().filter_by(id=id).values(values))
            verdict = f"{item.request_id} is {'harmful' if harmful else 'fine'}"
            audit.record(
                connection, audit.AuditRecord(time.time(), who, "reviewer", "decided", item.tenant, verdict)
            )
        self.forget_corrections()
        return Learned(item, before, score_of(item, screener, self.corrections(whose)))

    def corrections(self, scope: str) -> Corrections:
        """A scope's own decisions, and the operator's. Another process's take effect within a second."""
        whose = audience("", scope)
        taught = (
            reviews.c.audience.in_({"", whose}) & (reviews.c.decided_at > 0) & reviews.c.lessons.is_not(None)
        )
        with self._lock:
            if (version := self._versions.get(whose)) is None:
                with self._database.read() as connection:
                    latest = sa.select(sa.func.count(), sa.func.max(reviews.c.decided_at)).where(taught)
                    version = self._versions[whose] = tuple(connection.execute(latest).one())
            if version not in self._corrections:
                self._corrections = dict(list(self._corrections.items())[-50:]) | {version: self._fit(taught)}
            return self._corrections[version]

    def forget_corrections(self) -> None:
        with self._lock:
            self._versions.clear()
            self._corrections.clear()

    def undo(self, id: str, who: str) -> None:
        """The item waits in its queue again, and the classifier forgets what it taught."""
        undone = reviews.update().filter_by(id=id).where(reviews.c.harmful.is_not(None))
        undone = undone.values(harmful=None, decided_at=None, lessons=None)
        with self._database.write() as connection:
            if row := connection.execute(undone.returning(reviews.c.tenant, reviews.c.request_id)).first():
                audit.record(connection, audit.AuditRecord(time.time(), who, "reviewer", "undid", *row))
        self.forget_corrections()

    def forget_documents(self, tenant: str, collection: str, sources: Sequence[str]) -> None:
        """A removed document's passages leave the queue too, unless a legal hold keeps them."""
        theirs = reviews.delete().filter_by(tenant=tenant).where(reviews.c.tenant.not_in(ON_HOLD))
        with self._database.write() as connection:
            for source in sources:
                connection.execute(theirs.filter_by(document=document_id(collection, source)))
        self.forget_corrections()

    def _fit(self, taught: sa.ColumnElement[bool]) -> Corrections:
        query = sa.select(reviews).where(taught).order_by(reviews.c.decided_at.desc()).limit(_MOST_DECISIONS)
        lessons: dict[HeadName, list[Lesson]] = defaultdict(list)
        with self._database.read() as connection:
            rows = connection.execute(query).all()
            keys = self._vault.keys(connection, {row.tenant for row in rows})
        for row in rows:
            if (key := keys.get(row.tenant)) and (stored := key.open(row.lessons, row.id)):
                lessons[row.kind] += [
                    Lesson(np.array(v), logit, row.harmful) for v, logit in json.loads(stored)
                ]
        return {head: Correction(some) for head, some in lessons.items()}

    def _opened(self, connection: sa.Connection, rows: Sequence[Any]) -> list[Review]:
        keys = self._vault.keys(connection, {row.tenant for row in rows})
        items = []
        for row in rows:
            opened = row.payload and (key := keys.get(row.tenant)) and key.open(row.payload, row.id)
            text, reason = json.loads(opened) if opened else (None, row.reason)
            fields: dict[str, Any] = {**row._mapping, "text": text, "reason": reason}
            items.append(Review(**{name: fields[name] for name in Review.__dataclass_fields__}))
        return items


def score_of(item: Review, screener: Screener, corrections: Corrections) -> float | None:
    return screener.score(item.head, item.text or "", corrections).score if item.head else None


def review_id(request_id: str, about: str) -> str:
    """The same for the same request and matter, so that a repeated write or report adds nothing."""
    return f"rev_{uuid.uuid5(uuid.NAMESPACE_OID, f'{request_id} {about}').hex}"


def document_id(collection: str, source: str) -> str:
    """A digest, since a file's name can be as private as its text."""
    return hashlib.sha256(ascii((collection, source)).encode()).hexdigest() if source else ""

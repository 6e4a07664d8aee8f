"""The review queue: flags, blocks, reports and throttlings, and what the classifier learns from decisions.

An item's audience is who may read it: the visitor whose request it was, or else the operator. The same
audience says whose requests a decision corrects. A visitor's reaches only that visitor, by a page or by an
API key of theirs, and the operator's reaches everyone.
"""

import hashlib
import json
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np
import sqlalchemy as sa
from cachetools import LRUCache, TTLCache

from workbench.core.errors import InvalidInput
from workbench.privacy import audit
from workbench.privacy.log import is_kept
from workbench.privacy.vault import Key, Vault
from workbench.privacy.visitors import audience
from workbench.safety.classifier import HeadName
from workbench.safety.corrections import Correction, Lesson
from workbench.safety.disguises import readings
from workbench.safety.pii import redact
from workbench.safety.screener import Corrections, Screener
from workbench.store.database import Database
from workbench.store.legal_hold import ON_HOLD
from workbench.store.schema import log, reviews

HEADS: tuple[HeadName, ...] = get_args(HeadName)
_MOST_DECISIONS = 1_000  # the latest so many are learned from
_MOST_FITS = 50  # that are kept, one for each audience that has decisions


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


class _Version(NamedTuple):
    """Which decisions are in force. It changes whenever one is made or undone."""

    audience: str  # empty if they are all the operator's, so that those with none of their own share a fit
    decisions: int
    latest_at: float | None


class ReviewQueue:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database = database
        self._vault = vault
        self._corrections: LRUCache[_Version, Corrections] = LRUCache(_MOST_FITS)
        self._versions: TTLCache[str, _Version] = TTLCache(maxsize=10_000, ttl=1)
        self._lock = threading.Lock()

    def write(
        self, connection: sa.Connection, items: Sequence[Review], keys: Mapping[str, Key | None]
    ) -> None:
        for item in items:
            key = keys[item.tenant]
            row = {name: value for name, value in vars(item).items() if name in reviews.c}
            row["audience"] = audience(item.tenant, item.scope)
            row["payload"] = None
            if key and item.text:
                row["payload"] = key.seal(json.dumps([item.text, item.reason]).encode(), item.id)
            if item.source == "report":
                row["reason"] = "Reported by a user."  # their own comment is only in the sealed payload
            connection.execute(self._database.insert(reviews).on_conflict_do_nothing(), row)

    def report(self, request_id: str, tenant: str, kind: str, comment: str) -> None:
        if kind not in HEADS:
            raise InvalidInput(f"A report is about one of {', '.join(HEADS)}, not {kind!r}.")
        with self._database.write() as connection:
            theirs = log.update().filter_by(id=request_id, tenant=tenant).where(is_kept(log, time.time()))
            flags = sa.case((log.c.flags.contains("reported"), log.c.flags), else_=log.c.flags + ",reported")
            entry = connection.execute(theirs.values(flags=flags).returning(log)).first()
            if entry is None:
                raise InvalidInput(f"The log has no request {request_id!r} of this tenant's.")
            keys = self._vault.keys(connection, [tenant])
            prompt, answer = _unsealed(keys[tenant], entry.payload, entry.id) or (None, None)
            item = Review(
                id=review_id(request_id, f"report {kind}"),
                at=time.time(),
                tenant=tenant,
                scope=entry.scope,
                request_id=request_id,
                kind=kind,
                source="report",
                reason=f"Reported by a user. {redact(comment).text}".strip(),
                expires_at=entry.expires_at,
                text=answer if kind == "answer" else prompt,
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
        before = score_of(item, screener, self.corrections(item.tenant, item.scope))
        lessons = _lessons_of(item, harmful, screener)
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
        after = score_of(item, screener, self.corrections(item.tenant, item.scope))
        return Learned(item, before, after)

    def corrections(self, tenant: str, scope: str) -> Corrections:
        """For a request: its own audience's decisions, and the operator's.

        Another process's take effect within a second.
        """
        whose = audience(tenant, scope)
        with self._lock:
            version = self._versions.get(whose)
            if version is None:
                version = self._read_version(whose)
                self._versions[whose] = version
            if version not in self._corrections:
                self._corrections[version] = self._fit(_in_force_for(version.audience))
            return self._corrections[version]

    def _read_version(self, whose: str) -> _Version:
        # The operator's audience is empty, and so it is the greatest only if there is no other.
        summary = sa.select(
            sa.func.max(reviews.c.audience), sa.func.count(), sa.func.max(reviews.c.decided_at)
        )
        with self._database.read() as connection:
            owner, decisions, latest_at = connection.execute(summary.where(_in_force_for(whose))).one()
        return _Version(owner or "", decisions, latest_at)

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
            for embedding, logit in _unsealed(keys.get(row.tenant), row.lessons, row.id) or ():
                lessons[row.kind].append(Lesson(np.array(embedding), logit, row.harmful))
        return {head: Correction(some) for head, some in lessons.items()}

    def _opened(self, connection: sa.Connection, rows: Sequence[Any]) -> list[Review]:
        keys = self._vault.keys(connection, {row.tenant for row in rows})
        items = []
        for row in rows:
            text, reason = _unsealed(keys.get(row.tenant), row.payload, row.id) or (None, row.reason)
            fields: dict[str, Any] = {**row._mapping, "text": text, "reason": reason}
            items.append(Review(**{name: fields[name] for name in Review.__dataclass_fields__}))
        return items


def _in_force_for(whose: str) -> sa.ColumnElement[bool]:
    is_decided = reviews.c.decided_at > 0
    return reviews.c.audience.in_({"", whose}) & is_decided & reviews.c.lessons.is_not(None)


def _unsealed(key: Key | None, sealed: bytes | None, label: str) -> Any:
    """The JSON value in it. None if nothing was stored, or this key does not open it."""
    opened = key.open(sealed, label) if key and sealed else None
    return json.loads(opened) if opened else None


def score_of(item: Review, screener: Screener, corrections: Corrections) -> float | None:
    """As the guard would score it, which is by the worst of its readings."""
    if item.head is None:
        return None
    return max(screener.score(item.head, text, corrections).score for text in _readings_of(item))


def _lessons_of(item: Review, harmful: bool, screener: Screener) -> list[Lesson]:
    """One bad reading blocks a text. So a harmful text teaches as it is, and a fine one clears them all."""
    if item.head is None:
        return []
    texts = _readings_of(item)
    if harmful:
        texts = texts[:1]
    return [lesson for text in texts for lesson in screener.classifier.lessons(item.head, text, harmful)]


def _readings_of(item: Review) -> list[str]:
    """The plain one first. The guard looks for disguises in a prompt, and not in an answer."""
    text = item.text or ""
    if item.head == "answer":
        return [text]
    return list(dict.fromkeys(readings(text).values()))


def review_id(request_id: str, about: str) -> str:
    """The same for the same request and matter, so that a repeated write or report adds nothing."""
    return f"rev_{uuid.uuid5(uuid.NAMESPACE_OID, f'{request_id} {about}').hex}"


def document_id(collection: str, source: str) -> str:
    """A digest, since a file's name can be as private as its text."""
    return hashlib.sha256(ascii((collection, source)).encode()).hexdigest() if source else ""

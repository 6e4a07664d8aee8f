"""The latest API calls, kept in the database so that the app can show those made to any gateway.

A record has each stage's time, decision and scores, and none of the caller's or the model's text.
"""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass, replace
from decimal import Decimal
from http.client import responses

import sqlalchemy as sa
from pydantic import TypeAdapter

from workbench.core.trace import (
    Arrived,
    Decision,
    Event,
    Loading,
    Outcome,
    Quote,
    Reply,
    StageBegan,
    StageEnded,
    Token,
    Trace,
)
from workbench.store import translations
from workbench.store.database import Database
from workbench.store.legal_hold import ON_HOLD
from workbench.store.schema import calls

KEPT = 200


@dataclass(frozen=True)
class Call:
    id: str
    at: float  # Unix time
    tenant: str
    route: str
    status: int
    outcome: Outcome
    model: str | None
    tokens: int
    cost: Decimal
    ttft_s: float | None
    began: list[StageBegan]
    loading: list[Loading]
    ended: list[StageEnded]

    @property
    def trace(self) -> Trace:
        first_token = [] if self.ttft_s is None else [Token(self.ttft_s, "")]
        events: list[Event] = [*self.began, *self.loading, *first_token, *self.ended]
        arrived = Arrived(0.0, self.id, tuple(ended.stage for ended in self.ended))
        return Trace((arrived, *sorted(events, key=lambda event: event.at)))


_AS_JSON = TypeAdapter(Call)


def _read(record: str) -> Call:
    return _AS_JSON.validate_python(translations.traces(json.loads(record)))


class CallLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: deque[tuple[float, str, str, int, Reply]] = deque(maxlen=KEPT)
        self._refused: deque[Call] = deque(maxlen=KEPT)
        self._taking = threading.Lock()

    def add(self, tenant: str, route: str, status: int, reply: Reply) -> None:
        self._waiting.append((time.time() - reply.trace.total_s, tenant, route, status, reply))

    def add_refusal(self, id: str, tenant: str, route: str, status: int) -> None:
        """A call that never reached the pipeline. Its message is left out, since it may quote the caller."""
        why = f"{status} {responses.get(status, 'Error')}: the API answered before the pipeline began."
        ended = StageEnded(0.0, "api", 0.0, Decision("refused", why, outcome="rejected"))
        call = Call(
            id=id,
            at=time.time(),
            tenant=tenant,
            route=ascii(route)[1:-1][:100],  # the caller chose it, so it may hold anything
            status=status,
            outcome="rejected",
            model=None,
            tokens=0,
            cost=Decimal(0),
            ttft_s=None,
            began=[],
            loading=[],
            ended=[ended],
        )
        self._refused.append(call)

    def flush(self) -> None:
        """Off the request path: no caller waits for this write."""
        with self._taking:
            new = [without_text(*self._waiting.popleft()) for _ in range(len(self._waiting))]
            new += [self._refused.popleft() for _ in range(len(self._refused))]
        if not new:
            return
        rows = [
            {"id": call.id, "at": call.at, "tenant": call.tenant, "record": _AS_JSON.dump_json(call).decode()}
            for call in new
        ]
        with self._database.write() as connection:
            connection.execute(calls.insert(), rows)
            # Counted apart, so that callers with no key cannot push the others out.
            for kind in (calls.c.tenant == "", calls.c.tenant != ""):
                too_old = sa.select(calls.c.at).where(kind).order_by(calls.c.at.desc()).offset(KEPT).limit(1)
                is_old = calls.c.at <= too_old.scalar_subquery()
                connection.execute(calls.delete().where(kind, is_old, calls.c.tenant.not_in(ON_HOLD)))

    def latest(self, count: int) -> list[Call]:
        with self._database.read() as connection:
            records = connection.scalars(sa.select(calls.c.record).order_by(calls.c.at.desc()).limit(count))
            return [_read(record) for record in records]

    def find(self, request_id: str) -> Call | None:
        self.flush()
        with self._database.read() as connection:
            record = connection.scalar(sa.select(calls.c.record).filter_by(id=request_id))
        return _read(record) if record else None


def without_text(at: float, tenant: str, route: str, status: int, reply: Reply) -> Call:
    trace = reply.trace
    return Call(
        id=reply.id,
        at=at,
        tenant=tenant,
        route=route,
        status=status,
        outcome=reply.outcome,
        model=reply.model,
        tokens=reply.usage.total_tokens,
        cost=reply.cost,
        ttft_s=trace.ttft_s,
        began=[event for event in trace if isinstance(event, StageBegan)],
        loading=[event for event in trace if isinstance(event, Loading) and event.fraction is None],
        ended=[_without_quotes(stage) for stage in trace.stages.values()],
    )


def _without_quotes(stage: StageEnded) -> StageEnded:
    decision = stage.decision
    if decision.answer is None and not decision.quotes:
        return stage
    evidence = {name: value for name, value in decision.evidence.items() if not isinstance(value, Quote)}
    return replace(stage, decision=replace(decision, evidence=evidence, answer=None))


def anonymous(call: Call) -> Call:
    """Another visitor's: times and outcomes, without the names that a reason or a label can hold."""
    ended = []
    for stage in call.ended:
        was = stage.decision
        if was.skipped:
            plain = Decision.skip("")
        else:
            label = (was.outcome or "done").replace("_", " ")
            plain = Decision(label, "", outcome=was.outcome, phases=was.phases)
        ended.append(replace(stage, decision=plain))
    return replace(call, tenant="another visitor", model=None, ended=ended)

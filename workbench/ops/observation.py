"""What operations keeps of a request: its trace without any text, and the engines' state at a moment."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from workbench.core.trace import Reply, Trace, Usage
from workbench.engine.messages import EngineStats
from workbench.gateway.calls import Call, without_text
from workbench.gateway.tiers import Tiers
from workbench.pipeline.request import Request
from workbench.workers.models import ChatModel, Models

PROBE_SCOPE = "synthetic probes"


@dataclass(frozen=True)
class Observation:
    call: Call
    ended_at: float
    scope: str
    tier: str
    usage: Usage
    whole: bool  # it was answered to the end
    jailbreak: bool

    @classmethod
    def of(cls, request: Request, reply: Reply, ended_at: float) -> Self:
        call = without_text(ended_at - reply.trace.total_s, request.tenant, request.options.task, 0, reply)
        waited_for = not request.options.batch_line  # or a batch would raise latency alerts
        # A tuned model's id is its tenant's business, and would make a series of its own.
        call = replace(call, model=request.model or None, ttft_s=call.ttft_s if waited_for else None)
        tier = request.tier if request.tier in Tiers.model_fields else "none"
        jailbreak = any(f.kind == "injection" and f.action != "allow" for f in request.findings)
        whole = bool(reply.finish_reason) and waited_for
        return cls(call, ended_at, request.caller.scope, tier, reply.usage, whole, jailbreak)

    @cached_property
    def trace(self) -> Trace:
        return self.call.trace

    @property
    def total_s(self) -> float:
        return self.ended_at - self.call.at

    @property
    def queue_s(self) -> float:
        """How long it waited in the engine's queue for a place in the batch."""
        generate = self.trace.stages.get("generate")
        return generate.decision.phases.get("queue", 0.0) if generate else 0.0

    @property
    def left_queue_at(self) -> float:
        """In Unix time. It is only for a request that reached an engine."""
        joined_s = self.trace.began["generate"] + self.trace.loading_s("generate")
        return self.call.at + joined_s + self.queue_s

    @property
    def user(self) -> tuple[str, str]:
        """A tenant, or one of the app's visitors."""
        return self.call.tenant, self.scope.partition("/")[0]

    @cached_property
    def stage_s(self) -> dict[str, float]:
        """For each stage that ran without having to wait for a model to load."""
        return {
            name: ended.seconds
            for name, ended in self.trace.stages.items()
            if not (ended.decision.skipped or self.trace.loading(name))
        }


@dataclass(frozen=True)
class Reading:
    at: float
    in_flight: int
    engines: dict[str, EngineStats]  # those that run here
    memory_bytes: dict[str, int]
    load_s: dict[str, float]
    died_at: dict[str, float] = field(default_factory=dict)  # when each worker last did

    # The warm pool. Its counts are by worker, since the start.
    budget_bytes: int = 0
    loads: dict[str, int] = field(default_factory=dict)
    evictions: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, models: Models, in_flight: int, at: float) -> Self:
        local = {name: model.worker for name, model in models.chat.items() if isinstance(model, ChatModel)}
        workers = models.workers
        load_s: dict[str, float] = {}
        for worker in workers.values():
            load_s |= worker.load_s
        return cls(
            at,
            in_flight,
            engines={name: worker.heartbeat or EngineStats() for name, worker in local.items()},
            memory_bytes={name: one.resident_bytes() for name, one in workers.items() if one.is_running},
            load_s=load_s,
            died_at={name: worker.died_at for name, worker in workers.items() if worker.died_at},
            budget_bytes=models.pool.budget_bytes,
            loads={name: worker.load_count for name, worker in workers.items() if worker.load_count},
            evictions={name: one.eviction_count for name, one in workers.items() if one.eviction_count},
        )

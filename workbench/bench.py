"""The Workbench: the one entry point to the pipeline, for pages, notebooks and the command line alike."""

import os
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Self

from workbench.agents.dispatch import Approve
from workbench.agents.knobs import AGENTS_KNOBS, AgentKnobs
from workbench.agents.loop import Agent, AgentRun
from workbench.agents.toolbox import AgentTool, tool
from workbench.cache.stage import CacheRule
from workbench.core.conversation import (
    MAX_NAME_CHARACTERS,
    Message,
    Passage,
    Prompt,
    check_name,
    check_text,
    estimate_tokens,
)
from workbench.core.errors import InvalidInput
from workbench.core.indexing import Indexing
from workbench.core.knobs import Knobs
from workbench.core.knobset import Moot
from workbench.core.trace import CACHE_HITS, Event, Reply
from workbench.engine.policies import BatchingPolicy
from workbench.gateway.accounts import Bill, Statement
from workbench.gateway.limits import LimiterFactory
from workbench.instruments.panel import Instruments
from workbench.marking.marks import Mark, Point
from workbench.pipeline.moot import moot_knobs
from workbench.pipeline.plug_in import arrange
from workbench.pipeline.request import MOST_DRAWN, Caller, Canvas, Options, Request
from workbench.pipeline.runner import Runner
from workbench.pipeline.services import Services
from workbench.pipeline.stage import Stage
from workbench.pipeline.stream import Stream
from workbench.prompts.registry import Registry
from workbench.rag.ingestion import Ingested, Progress
from workbench.rag.library import quietly
from workbench.rag.search import metered_search
from workbench.rag.sources import Source, Upload
from workbench.records import Records
from workbench.rollouts.service import Rollouts
from workbench.safety.guard import Guard
from workbench.safety.prompts import Verdict, screen_text
from workbench.settings import Settings
from workbench.tuning.service import FineTuning

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_AT_ONCE = 64  # twice the default batch, so that ask_many keeps the engine full


class Workbench:
    """Keyword arguments beyond those named are settings, such as `home` and `device`."""

    def __init__(
        self,
        *,
        stages: Sequence[Stage] = (),
        limiter: LimiterFactory | None = None,
        scheduler: BatchingPolicy | None = None,
        cache_rules: Sequence[CacheRule] = (),
        **settings: Any,
    ) -> None:
        if not isinstance(cache_rules, Sequence) or not all(map(callable, cache_rules)):
            raise InvalidInput("cache_rules must be a list of functions of a prompt and a stored prompt.")
        if limiter is not None and not callable(limiter):
            raise InvalidInput("limiter must be a class or a function that takes a limit and its period.")
        # before anything is started
        orders = arrange(stages)
        self.settings = Settings(**settings)
        self._services = Services(self.settings, limiter, scheduler, cache_rules)
        self.internals = Runner(self._services, orders)  # for the API and the command line: not public
        self.instruments = Instruments(self.internals)
        self.records = Records(self.internals)
        # Also runs when a notebook rebinds `bench`, and when the interpreter exits.
        self._finalizer = weakref.finalize(self, self.internals.close)

    def ask(
        self, prompt: Prompt, knobs: Knobs | None = None, *, tenant: str = "demo", scope: str = ""
    ) -> Reply:
        """Answer a prompt or a list of messages. A refusal or a failure is a reply too: see `outcome`."""
        return self.stream(prompt, knobs, tenant=tenant, scope=scope).result()

    def stream(
        self, prompt: Prompt, knobs: Knobs | None = None, *, tenant: str = "demo", scope: str = ""
    ) -> Stream:
        """Start a request, and return its events as they happen."""
        return self._start(prompt, knobs, tenant, scope, Options())

    def _start(
        self, prompt: Prompt | Sequence[str], knobs: Knobs | None, tenant: str, scope: str, options: Options
    ) -> Stream:
        _check_tenant(tenant)
        check_text(scope, "The scope", MAX_NAME_CHARACTERS, may_be_empty=True)
        events: SimpleQueue[Event] = SimpleQueue()
        request = Request(prompt, _knobs_or_default(knobs), Caller(tenant, scope), events.put, options)
        request.knobs.notice_ignored(*moot_knobs(request.knobs, options.task, self.settings, prompt))
        return Stream(request, events, self.internals.start(request))

    def ask_many(
        self, prompts: Iterable[Prompt], knobs: Knobs | None = None, *, tenant: str = "demo", scope: str = ""
    ) -> list[Reply]:
        """Answer prompts concurrently, so that they batch. The replies are in the prompts' order."""
        if isinstance(prompts, str):
            raise InvalidInput("ask_many takes a list of prompts. For a single one, use ask.")
        streams: list[Stream] = []
        running: list[Stream] = []
        try:
            for prompt in prompts:
                while len(running) >= _MOST_AT_ONCE:
                    running[0].wait(0.02)
                    running = [stream for stream in running if not stream.wait(0)]
                streams.append(self.stream(prompt, knobs, tenant=tenant, scope=scope))
                running.append(streams[-1])
            return [stream.result() for stream in streams]
        finally:
            for stream in running:
                stream.cancel()

    def sweep(
        self,
        prompts: Iterable[Prompt] | str,
        grid: Mapping[str, Any],
        knobs: Knobs | None = None,
        *,
        repeats: int = 1,
        tenant: str = "demo",
        progress: Progress | None = None,
    ) -> "DataFrame":
        """A row for each prompt under each combination in a grid such as {"top_k": [1, 2, 4]}."""
        from workbench.evals.sweep import sweep  # pandas is slow to import

        return sweep(self, prompts, grid, _knobs_or_default(knobs), repeats, _check_tenant(tenant), progress)

    def draw(
        self,
        prompt: str,
        knobs: Knobs | None = None,
        *,
        count: int = 1,
        tenant: str = "demo",
        scope: str = "",
    ) -> Reply:
        """Make images, which are the reply's `images`. The default model draws only coloured shapes."""
        if not (isinstance(count, int) and 1 <= count <= MOST_DRAWN):
            raise InvalidInput(f"count must be a whole number from 1 to {MOST_DRAWN}, not {count!r}.")
        return self._start([prompt], knobs, tenant, scope, Options("image", canvas=Canvas(count))).result()

    def run_agent(
        self,
        task: str | Sequence[str],
        tools: Sequence[AgentTool | Callable[..., object]],
        knobs: Knobs | None = None,
        limits: AgentKnobs | None = None,
        *,
        approve: Approve | None = None,
        tenant: str = "demo",
        scope: str = "",
    ) -> AgentRun:
        """Let the model call tools until it answers in words. A list of tasks is a conversation's turns."""
        ready = [one if isinstance(one, AgentTool) else tool(one) for one in tools]
        caller = Caller(_check_tenant(tenant), scope)
        asking = _knobs_or_default(knobs or AGENTS_KNOBS)
        # Any tool will do to stand for those that each step is sent.
        as_sent = moot_knobs(asking.replace(tools=[{}]), "chat", self.settings)
        asking.notice_ignored(Moot(["tools"], "an agent's tools are run_agent's own argument"), *as_sent)
        agent = Agent(self.internals.start, caller, ready, asking, limits or AgentKnobs(), approve)
        return agent.work([task] if isinstance(task, str) else task)

    def screen(
        self, text: str, knobs: Knobs | None = None, *, tenant: str = "demo", scope: str = ""
    ) -> Verdict:
        """Score and redact a text as the input screen would, without answering or logging it.

        It is judged beside the system prompt of the `knobs`, which can make a plain question an attack.
        """
        text = check_text(text, "The text")
        knobs = _knobs_or_default(knobs)
        check_text(scope, "The scope", MAX_NAME_CHARACTERS, may_be_empty=True)
        account = self._services.accounts.open(_check_tenant(tenant))
        knobs.notice_ignored(*moot_knobs(knobs, "screen", self.settings))
        guard = Guard(self._services.screener, knobs, tenant, account.region, scope)
        tokens = estimate_tokens([Message("user", text)])
        with self._services.meter.call(Caller(tenant, scope, account), "moderation", tokens, knobs):
            return screen_text(guard, text)

    def mark(self, answer: str, points: Iterable[str | Point], *, question: str = "") -> list[Mark]:
        """Whether an answer made, contradicted or missed each point, with the words that show it."""
        return self.instruments.marker.mark(answer, points, question)

    def prewarm(self, prompts: Iterable[Prompt], knobs: Knobs | None = None, *, tenant: str = "demo") -> int:
        """Answer popular prompts ahead of time, at the tenant's cost. Returns how many are now cached."""
        knobs = _knobs_or_default(knobs)
        knobs.notice_ignored(Moot(["cache"], "prewarming always fills the cache", even_if_off=True))
        replies = self.ask_many(prompts, knobs.replace(cache=True), tenant=tenant)
        return sum(reply.outcome in ("generated", *CACHE_HITS) for reply in replies)

    def ingest(
        self,
        path: Source | Sequence[Source],
        collection: str = "mine",
        *,
        tenant: str = "demo",
        indexing: Indexing | None = None,
        progress: Progress = quietly,
    ) -> Ingested:
        """Add or update a file, a folder, a web address or a list of them. It is an error if none can be."""
        owner = _owner_and_name(tenant, collection)
        self._services.accounts.open(tenant)  # so that there is a tenant to delete
        sources: Any = (
            list(path) if isinstance(path, Iterable) and not isinstance(path, str | Upload) else [path]
        )
        report = self._services.library.ingest(sources, *owner, indexing, progress)
        if report.problems and not report.documents + report.unchanged:
            raise InvalidInput(" ".join(report.problems))
        return _with_warnings(report, progress)

    def reindex(
        self,
        collection: str = "mine",
        *,
        tenant: str = "demo",
        indexing: Indexing | None = None,
        progress: Progress = quietly,
    ) -> Ingested:
        """Read a collection's files, folders and addresses again, and embed only what has changed."""
        report = self._services.library.reindex(*_owner_and_name(tenant, collection), indexing, progress)
        return _with_warnings(report, progress)

    def forget(self, path: str | os.PathLike[str], collection: str = "mine", *, tenant: str = "demo") -> None:
        """Remove a document by its path, address or name, or all of a folder's. It need no longer exist."""
        place = _owner_and_name(tenant, collection)
        recorder = self._services.recorder
        sources = self._services.library.forget(path, *place)
        recorder.flush()
        recorder.reviews.forget_documents(*place, sources)

    def search(
        self,
        query: str,
        collection: str = "handbook",
        k: int = 3,
        *,
        tenant: str = "demo",
        knobs: Knobs | None = None,
    ) -> list[Passage]:
        """The k best passages, best first, however weak. The knobs choose the search and its filters."""
        if not isinstance(k, int) or k < 1:
            raise InvalidInput(f"k must be a whole number, 1 or more, not {k!r}.")
        query = check_text(query, "The query")
        knobs = _knobs_or_default(knobs)
        arguments = {"collection": collection, "top_k": k}
        overruled = [name for name, value in arguments.items() if getattr(knobs, name) != value]
        knobs.notice_ignored(
            Moot(overruled, "search has its own arguments, collection and k"),
            *moot_knobs(knobs, "search", self.settings),
        )
        services = self._services
        index = services.library.index(*_owner_and_name(tenant, collection))
        found = metered_search(index, query, knobs, services.models, meter=services.meter, tenant=tenant, k=k)
        return found.passages

    def prompts(self, *, tenant: str = "demo", who: str = "owner") -> Registry:
        """A tenant's stored prompts, as this person may use them."""
        return self._services.registry_of(tenant, who)

    def tuning(self, *, tenant: str = "demo") -> FineTuning:
        """A tenant's fine-tuning jobs and tuned models. From now on, this workbench runs waiting jobs."""
        return self._services.tuning_of(tenant)

    def rollouts(self, *, tenant: str = "demo", who: str = "owner") -> Rollouts:
        """A tenant's A/B splits and canary releases."""
        return self._services.rollouts_of(tenant, who)

    def set_tier(self, tenant: str, tier: str) -> None:
        """Put a tenant on the free, pro or enterprise tier."""
        self._services.accounts.open(_check_tenant(tenant), str(tier))

    def create_key(self, tenant: str, tier: str | None = None) -> str:
        """A new API key. Only its hash is stored, so it cannot be shown again."""
        self._services.accounts.open(_check_tenant(tenant), tier)
        return self._services.keys.create(tenant)

    def revoke_key(self, key: str) -> None:
        """Takes the key, or its id."""
        self._services.keys.revoke(check_text(key, "The key"))

    def grant(
        self, tenant: str, amount: Decimal | float | str, days: float | None = None, *, id: str = ""
    ) -> None:
        """Add US dollars of credit that last so many days, or for ever. A repeated id adds nothing."""
        self._services.accounts.grant(_check_tenant(tenant), amount, days, id)

    def credit(self, tenant: str = "demo") -> Statement:
        """A tenant's balance, and how it came about."""
        self._services.accounts.open(_check_tenant(tenant))
        return self._services.accounts.statement(tenant)

    def bill(self, tenant: str = "demo", *, since: float | None = None, until: float | None = None) -> Bill:
        """What a tenant has used and been charged, in all and by model. The bounds are Unix times."""
        return self._services.accounts.bill(_check_tenant(tenant), since, until)

    def reset(self, tenant: str = "demo", *, scope: str = "") -> None:
        """Clear a tenant's answers, prefixes, limits and abuse score, or those of "scope" and "scope/*"."""

        def belongs(owner: str, owners_scope: str) -> bool:
            return owner == tenant and (not scope or f"{owners_scope}/".startswith(f"{scope}/"))

        self._services.recorder.flush()  # or blocks from just before would count afterwards
        self._services.reset(belongs)

    def close(self) -> None:
        """Stop and settle whatever is in flight, then end the workers."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _knobs_or_default(knobs: Knobs | None) -> Knobs:
    if knobs is not None and not isinstance(knobs, Knobs):
        raise InvalidInput(
            f"knobs must be a Knobs, such as Knobs(max_tokens=64), not {type(knobs).__name__}."
        )
    return knobs or Knobs()


def _with_warnings(report: Ingested, progress: Progress) -> Ingested:
    """A caller that follows the progress reads the report too. A plain script might not."""
    for message in (*report.problems, *report.warnings) if progress is quietly else ():
        warnings.warn(message, stacklevel=3)
    return report


def _check_tenant(name: str) -> str:
    return check_name(name, "The tenant's name")


def _owner_and_name(tenant: str, collection: str) -> tuple[str, str]:
    return _check_tenant(tenant), check_name(collection, "The collection's name")

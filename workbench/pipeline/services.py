"""The long-lived services that the stages share."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Sequence

from workbench.cache.stage import CacheRule
from workbench.cache.store import AnswerCache
from workbench.core.errors import InvalidInput, StoreUnavailable
from workbench.core.knobs import Knobs
from workbench.engine.policies import BatchingPolicy
from workbench.gateway.accounts import Accounts
from workbench.gateway.backends import Backends
from workbench.gateway.breaker import CircuitBreaker
from workbench.gateway.calls import CallLog
from workbench.gateway.counters import Counters, LocalCounters
from workbench.gateway.keys import Keys
from workbench.gateway.limits import LimiterFactory
from workbench.gateway.meter import Meter
from workbench.gateway.quotas import Quotas
from workbench.gateway.spending import Credit, LeasedCredit, StrictCredit
from workbench.gateway.stored_ledger import PICO, StoredLedger
from workbench.generation.prefixes import PrefixOwners
from workbench.jobs.event_log import EventLogs, LocalLogs, LogStore
from workbench.jobs.files import Files
from workbench.jobs.queue import JobQueue
from workbench.jobs.unsealed import seal_plain_text
from workbench.jobs.worker import JobWorker
from workbench.ops.monitor import Monitor
from workbench.pipeline.upkeep import Tick, Upkeep
from workbench.privacy.recorder import Recorder
from workbench.privacy.tenants import deletions_since
from workbench.privacy.vault import Vault
from workbench.prompts.registry import Registry
from workbench.rag.library import Library
from workbench.rollouts.service import Rollouts
from workbench.rollouts.store import RolloutStore
from workbench.safety.screener import Screener
from workbench.settings import Settings
from workbench.store.database import Database
from workbench.store.secrets import home_secret
from workbench.tuning.service import FineTuning
from workbench.tuning.trainer import Trainer
from workbench.tuning.versions import Versions
from workbench.workers.models import Models
from workbench.workers.remote import RemoteModel

_CLOCK_SKEW_S = 60  # the most by which two gateways' clocks are taken to differ


class Services:
    def __init__(
        self,
        settings: Settings,
        limiter: LimiterFactory | None,
        scheduler: BatchingPolicy | None,
        cache_rules: Sequence[CacheRule],
    ) -> None:
        self.settings = settings
        self.cache_rules = tuple(cache_rules)

        # The gateway: limits, accounts and credit
        self.quotas = Quotas(_counters(settings, limiter))
        database_url = settings.database_url.get_secret_value() if settings.database_url else None
        self.database = Database(settings.home, database_url)
        ledger = StoredLedger(self.database, settings.hold_lapse_s)
        self.accounts = Accounts(self.database, ledger, settings.home)
        self.registry_of = functools.partial(Registry, self.database, self.accounts)
        unbooked = settings.home / "unbooked" / self.database.identity
        self.credit: Credit = StrictCredit(ledger, unbooked)
        if settings.credit_mode == "leased":
            self.credit = LeasedCredit(ledger, int(settings.lease_dollars * PICO), unbooked)
        self.meter = Meter(self.accounts, self.quotas.counters, self.credit)
        self.keys = Keys(self.database)
        self.calls = CallLog(self.database)

        # The models, each behind a breaker
        self.models = Models(settings, scheduler)
        self._comparing_breakers: list[Tick] = []
        self.backends = Backends(self.models, self._breaker, Knobs(**settings.api_knobs).stall_timeout_s)

        # Privacy: the key that seals stored text, and the log
        secret = _log_secret(settings)
        self.secret = secret.encode()
        self.vault = Vault(secret)
        with self.database.read() as connection:
            self.key_problem = self.vault.problem(connection)
        if self.key_problem:
            logging.getLogger("workbench").warning(self.key_problem)
        seal_plain_text(self.database, self.vault, settings.home)
        self.recorder = Recorder(self.database, self.vault, settings)

        # What the other stages use
        self.screener = Screener(self.models, settings.home, self.recorder.reviews.corrections)
        self.cache = _cache(settings, self.database, self.vault)
        self.prefixes = PrefixOwners()
        self.library = Library(self.database, self.models.embedder, self.meter, settings.home)
        self.monitor = Monitor(settings, self.models, self.backends, self.calls)

        # Work that outlasts a request
        self.files = Files(self.database, self.vault)
        self.jobs = JobQueue(self.database, settings.hold_lapse_s)
        self.event_logs = EventLogs(_log_store(settings), self.database, self.vault)
        self.job_worker = JobWorker(self.jobs)
        self.versions = Versions(self.database, settings)
        trainer = Trainer(self.files, self.versions, self.models.trainer)
        self.tuning_of = functools.partial(
            FineTuning, self.accounts, self.files, self.jobs, self.job_worker, self.versions, trainer
        )
        self.rollouts = RolloutStore(self.database)
        self.rollouts_of = functools.partial(
            Rollouts, self.rollouts, self.accounts, self.registry_of, self.versions
        )

        # Upkeep
        self._followed_at = time.time()
        self._deletions = set(deletions_since(self.database, self._followed_at - _CLOCK_SKEW_S))
        lanes: dict[str, list[Tick]] = {
            "credit holds": [self.credit.keep_alive],
            "concurrency slots": [self.quotas.counters.keep_alive, *self._comparing_breakers],
            "job leases": [self.job_worker.tick],
            "stream leases": [self.event_logs.tick],
            "housekeeping": [
                self.recorder.tick,
                self.files.tick,
                self._follow_deletions,
                self.cache.tick,
                lambda now: self.calls.flush(),
                self.monitor.tick,
                self.rollouts.tick,
            ],
        }
        self.upkeep = Upkeep(lanes, self._flush_and_disconnect)

    def reset(self, belongs: Callable[[str, str], bool]) -> None:
        """Clear what is remembered of some tenants and scopes, as against what is stored."""
        self.forget_answers(belongs)
        self.forget_limits(belongs)

    def forget_answers(self, belongs: Callable[[str, str], bool]) -> None:
        self.cache.clear(belongs)
        self.prefixes.clear(belongs)

    def forget_limits(self, belongs: Callable[[str, str], bool]) -> None:
        self.recorder.abuse.clear(belongs)
        self.quotas.counters.clear(belongs)

    def forget_scores(self) -> None:
        """The encoders and guards remember recent texts, which would flatter a second timing."""
        self.models.forget_texts()
        self.screener.forget()

    def forget_tenant(self, tenant: str) -> None:
        self.library.forget_indexes(tenant)
        self.forget_scores()
        self.versions.forget_weights()
        self.monitor.forget(tenant)
        self.event_logs.forget(tenant)
        self.recorder.reviews.forget_corrections()
        self.reset(lambda owner, scope: owner == tenant)

    def readiness(self) -> dict[str, bool]:
        """Whether a request could be served. A model that has yet to be loaded counts as well."""
        checks = {"database": self.database.ping, "limits": self.quotas.counters.ping}
        reached = dict.fromkeys(checks, False)
        for name, ping in checks.items():
            with contextlib.suppress(StoreUnavailable):
                ping()
                reached[name] = True
        screening = self.models.embedder.worker, self.models.entities.worker
        return reached | {
            "a model": not self.backends.unhealthy() >= {"small", "large"},
            "encoders": not any(worker.recovering for worker in screening),
        }

    def close(self) -> None:
        self.models.close()
        self.upkeep.close()

    def _breaker(self, model: str) -> CircuitBreaker:
        """Gateways share another server's breaker. A model that runs here is this gateway's own affair."""
        settings = self.settings
        backend = self.models.chat[model]
        terms = settings.breaker_failures, settings.breaker_cooldown_s
        if not (settings.redis_url and isinstance(backend, RemoteModel)):
            return CircuitBreaker(*terms)
        from workbench.gateway.shared_breaker import SharedBreaker  # slow to import, and seldom needed
        from workbench.store.redis import connect

        client = connect(settings.redis_url.get_secret_value())
        breaker = SharedBreaker(client, f"{backend.address} {backend.source}", *terms)
        self._comparing_breakers.append(breaker.compare_notes)
        return breaker

    def _follow_deletions(self, now: float) -> None:
        """A tenant that another process deleted must leave this one's memory too."""
        recent = set(deletions_since(self.database, self._followed_at - _CLOCK_SKEW_S))
        for _, tenant in recent - self._deletions:
            self.forget_tenant(tenant)
        self._followed_at = now
        self._deletions = recent

    def _flush_and_disconnect(self) -> None:
        with contextlib.suppress(StoreUnavailable):
            self.credit.close()
            self.calls.flush()
            self.rollouts.tick()
            self.recorder.flush()
        self.monitor.close()
        self.quotas.counters.close()
        self.database.close()


def _log_secret(settings: Settings) -> str:
    if settings.log_key:
        return settings.log_key.get_secret_value()
    return home_secret(settings.home, "log")


def _counters(settings: Settings, limiter: LimiterFactory | None) -> Counters:
    if settings.redis_url is None:
        return LocalCounters(limiter)
    if limiter:
        raise InvalidInput(
            "A limiter written in Python cannot run on Redis. Unset WORKBENCH_REDIS_URL to use it."
        )
    from workbench.gateway.redis_counters import RedisCounters  # slow to import, and seldom needed

    return RedisCounters(settings.redis_url.get_secret_value(), settings.hold_lapse_s)


def _cache(settings: Settings, database: Database, vault: Vault) -> AnswerCache:
    if settings.redis_url is None:
        return AnswerCache(settings.cache_entries, settings.cache_eviction)
    from workbench.cache.shared import SharedCache

    url = settings.redis_url.get_secret_value()
    return SharedCache(url, settings.cache_entries, settings.cache_eviction, database, vault)


def _log_store(settings: Settings) -> LogStore:
    if settings.redis_url is None:
        return LocalLogs()
    from workbench.jobs.shared_logs import SharedLogs

    return SharedLogs(settings.redis_url.get_secret_value(), settings.hold_lapse_s)

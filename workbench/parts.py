"""The long-lived parts that the stages share."""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Sequence

from workbench.cache.stage import CacheRule
from workbench.cache.store import AnswerCache
from workbench.engine.policies import BatchingPolicy
from workbench.errors import InvalidInput, StoreUnavailable
from workbench.gateway.accounts import Accounts
from workbench.gateway.backends import Backends
from workbench.gateway.breaker import CircuitBreaker
from workbench.gateway.calls import CallLog
from workbench.gateway.counters import Counters, LocalCounters
from workbench.gateway.keys import Keys
from workbench.gateway.limits import LimiterFactory
from workbench.gateway.quotas import Quotas
from workbench.gateway.spending import Credit, LeasedCredit, StrictCredit
from workbench.gateway.stored_ledger import PICO, StoredLedger
from workbench.generation import PrefixOwners
from workbench.jobs.files import Files
from workbench.jobs.foreman import Foreman
from workbench.jobs.queue import JobQueue
from workbench.knobs import Knobs
from workbench.ops.monitor import Monitor
from workbench.privacy.recorder import Recorder
from workbench.privacy.tenants import deletions_since
from workbench.privacy.vault import Vault
from workbench.prompts.registry import Registry
from workbench.rag.library import Library
from workbench.rollouts.board import Board
from workbench.rollouts.service import Rollouts
from workbench.safety.screener import Screener
from workbench.settings import Settings
from workbench.store.database import Database
from workbench.store.secrets import home_secret
from workbench.tuning.service import FineTuning
from workbench.tuning.trainer import Trainer
from workbench.tuning.versions import Versions
from workbench.workers.models import Models

_UPKEEP_S = 1.0


class Parts:
    def __init__(
        self,
        settings: Settings,
        limiter: LimiterFactory | None,
        scheduler: BatchingPolicy | None,
        cache_rules: Sequence[CacheRule],
    ) -> None:
        self.settings, self.cache_rules = settings, tuple(cache_rules)
        self.quotas = Quotas(_counters(settings, limiter))
        self.database = Database(
            settings.home, settings.database_url.get_secret_value() if settings.database_url else None
        )
        ledger = StoredLedger(self.database, settings.hold_lapse_s)
        self.accounts = Accounts(self.database, ledger, settings.home)
        self.registry_of = functools.partial(Registry, self.database, self.accounts)
        self.credit: Credit = StrictCredit(ledger)
        if settings.credit_mode == "leased":
            self.credit = LeasedCredit(ledger, int(settings.lease_dollars * PICO))
        self.keys, self.calls = Keys(self.database), CallLog(self.database)

        self.models = Models(settings, scheduler)
        breaker = functools.partial(CircuitBreaker, settings.breaker_failures, settings.breaker_cooldown_s)
        self.backends = Backends(self.models, breaker, Knobs(**settings.api_knobs).stall_timeout_s)
        secret = (
            settings.log_key.get_secret_value() if settings.log_key else home_secret(settings.home, "log")
        )
        self.secret, self.recorder = secret.encode(), Recorder(self.database, Vault(secret), settings)
        self.screener = Screener(self.models, settings.home, self.recorder.reviews.corrections)
        self.cache = _cache(settings)
        self.prefixes = PrefixOwners()
        self.library = Library(self.database, self.models.embedder)
        self.monitor = Monitor(settings, self.models, self.backends, self.calls)
        self.files, self.jobs = Files(self.database), JobQueue(self.database, settings.hold_lapse_s)
        self.foreman, self.versions = Foreman(self.jobs), Versions(self.database, settings)
        trainer = Trainer(self.files, self.versions, self.models.trainer)
        self.tuning_of = functools.partial(
            FineTuning, self.accounts, self.files, self.jobs, self.foreman, self.versions, trainer
        )
        self.rollouts = Board(self.database)
        self.rollouts_of = functools.partial(
            Rollouts, self.rollouts, self.accounts, self.registry_of, self.versions
        )
        self.chores: list[Callable[[float], object]] = [
            self.credit.keep_alive,
            self.quotas.counters.keep_alive,
            self.recorder.keep_up,
            self._follow_deletions,
            self.cache.expire,
            lambda now: self.calls.flush(),
            self.monitor.keep_up,
            self.rollouts.keep_up,
            self.foreman.keep_up,
        ]

        self._followed_at, self._deletions = (
            time.time(),
            set(deletions_since(self.database, time.time() - 60)),
        )
        self._closing, self._catching_up = threading.Event(), threading.Lock()
        self._upkeep = threading.Thread(target=self._keep_up, name="upkeep", daemon=True)
        self._upkeep.start()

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

    def forget_tenant(self, tenant: str) -> None:
        self.library.forget_indexes(tenant)
        self.models.forget_texts()
        self.versions.forget_weights()
        self.screener.forget()
        self.monitor.forget(tenant)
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
        return reached | {"a model": len(self.backends.unwell()) < len(self.models.chat)}

    def catch_up(self) -> None:
        """Whatever must happen regularly, off the request path."""
        with self._catching_up:
            for chore in self.chores:
                try:
                    chore(time.time())
                except StoreUnavailable:
                    pass  # logged where it was raised, and tried again next time
                except Exception:
                    logging.getLogger("workbench").exception("Upkeep failed")

    def close(self) -> None:
        self._closing.set()
        self.models.close()
        if self._upkeep is not threading.current_thread():  # the collector may close a workbench anywhere
            self._upkeep.join(timeout=10)

    def _follow_deletions(self, now: float) -> None:
        """A tenant that another process deleted must leave this one's memory too."""
        recent = set(deletions_since(self.database, self._followed_at - 60))  # clocks differ
        for _, tenant in recent - self._deletions:
            self.forget_tenant(tenant)
        self._followed_at, self._deletions = now, recent

    def _keep_up(self) -> None:
        while not self._closing.wait(_UPKEEP_S):
            self.catch_up()
        with contextlib.suppress(StoreUnavailable):
            self.credit.close()
            self.calls.flush()
            self.rollouts.keep_up()
            self.recorder.flush()
        self.monitor.close()
        self.quotas.counters.close()
        self.database.close()


def _counters(settings: Settings, limiter: LimiterFactory | None) -> Counters:
    if settings.redis_url is None:
        return LocalCounters(limiter)
    if limiter:
        raise InvalidInput(
            "A limiter written in Python cannot run on Redis. Unset WORKBENCH_REDIS_URL to use it."
        )
    from workbench.gateway.redis_counters import RedisCounters  # slow to import, and seldom needed

    return RedisCounters(settings.redis_url.get_secret_value(), settings.hold_lapse_s)


def _cache(settings: Settings) -> AnswerCache:
    if settings.redis_url is None:
        return AnswerCache(settings.cache_entries, settings.cache_eviction)
    from workbench.cache.shared import SharedCache

    return SharedCache(settings.redis_url.get_secret_value(), settings.cache_entries, settings.cache_eviction)

"""The guards, outside any request. Nothing here is logged, billed or limited."""

from workbench.core.knobs import Knobs
from workbench.pipeline.services import Services
from workbench.privacy.reviews import Learned, score_of
from workbench.safety.canary_token import canary_token_for
from workbench.safety.guard import Guard
from workbench.safety.screener import Corrections, Screener


class Guards:
    def __init__(self, services: Services) -> None:
        self._services = services

    @property
    def screener(self) -> Screener:
        """The classifiers themselves, for scoring a text with or without reviewers' corrections."""
        return self._services.screener

    def guard(self, knobs: Knobs, tenant: str = "demo", scope: str = "") -> Guard:
        """The guard that a request of this tenant's would get, under its region's policy."""
        region = self._services.accounts.open(tenant).region
        return Guard(self._services.screener, knobs, tenant, region, scope)

    def canary_token(self, tenant: str, scope: str) -> str:
        """The secret that is planted in this scope's system prompts. An answer that holds it has leaked."""
        return canary_token_for(self._services.secret, tenant, scope)

    def decisions(self, scope: str, who: str, limit: int) -> list[Learned]:
        """Reviewers' latest decisions that are in force, each with its shipped score and its score now."""
        reviews = self._services.recorder.reviews
        untaught: Corrections = {}
        taught = reviews.corrections("", scope)
        return [
            Learned(item, score_of(item, self.screener, untaught), score_of(item, self.screener, taught))
            for item in reviews.decided(who, scope, limit)
        ]

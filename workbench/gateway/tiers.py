"""What each tier of customer gets, as read from tiers.toml.

A field's name is its key in that file, and nothing more. How a limit is enforced is said by the `Rule` in
its annotation.
"""

import functools
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from workbench.core.errors import InvalidInput
from workbench.gateway.editable import Overlay, Table, read_editable

DEFAULT_TIER = "enterprise"  # wide enough for a notebook loop


def _read_limit(value: object) -> object:
    if value == "unlimited":
        return None
    if isinstance(value, bool) or value == 0:
        raise ValueError('a limit is a whole number from 1, or "unlimited"')
    return value


_Count = Annotated[int, Field(ge=1, le=10**13)]  # Redis's Lua counts exactly only so far
_Limit = Annotated[_Count | None, BeforeValidator(_read_limit)]


MINUTE_S = 60
DAY_S = 86_400
CONCURRENCY = "concurrency"  # the algorithm of a limit that has no period

Unit = Literal["requests", "tokens", "reports"]


@dataclass(frozen=True)
class Rule:
    """What a limit counts, and how."""

    title: str  # as a refusal words it
    unit: Unit
    period_s: int
    algorithm: str | None = None  # left out, the request's limiter knob chooses


# A day's quota is a budget that resets at midnight UTC, so it is a fixed window whatever the knob says.
_CONCURRENT_REQUESTS = Rule("concurrent requests", "requests", 0, CONCURRENCY)
_REQUESTS_PER_MINUTE = Rule("requests a minute", "requests", MINUTE_S)
_REQUESTS_PER_DAY = Rule("requests a day", "requests", DAY_S, "fixed window")
_TOKENS_PER_MINUTE = Rule("tokens a minute", "tokens", MINUTE_S)
_TOKENS_PER_DAY = Rule("tokens a day", "tokens", DAY_S, "fixed window")
_BULK_TOKENS_PER_DAY = Rule("bulk tokens a day", "tokens", DAY_S, "fixed window")
_REPORTS_PER_MINUTE = Rule("reports a minute", "reports", MINUTE_S, "sliding window")
_REPORTS_PER_DAY = Rule("reports a day", "reports", DAY_S, "fixed window")


class Limits(Table):
    """The limits that every request meets. A tier has one set for all models, and one for each."""

    concurrent_requests: Annotated[_Limit, _CONCURRENT_REQUESTS] = None
    requests_per_minute: Annotated[_Limit, _REQUESTS_PER_MINUTE] = None
    requests_per_day: Annotated[_Limit, _REQUESTS_PER_DAY] = None
    tokens_per_minute: Annotated[_Limit, _TOKENS_PER_MINUTE] = None
    tokens_per_day: Annotated[_Limit, _TOKENS_PER_DAY] = None

    @classmethod
    @functools.cache
    def rules(cls) -> dict[str, Rule]:
        """By the name of the field."""
        rules = {}
        for name, field in cls.model_fields.items():
            for annotation in field.metadata:
                if isinstance(annotation, Rule):
                    rules[name] = annotation
        return rules


class Tier(Limits):
    starting_credit: Decimal = Field(default=Decimal(0), ge=0, le=1_000_000, decimal_places=12)
    priority: int = Field(default=0, ge=0, le=100)
    routes_to_large: bool = True
    concurrent_tuning_jobs: _Limit = None
    tuning_tokens_per_day: _Limit = None
    bulk_tokens_per_day: Annotated[_Limit, _BULK_TOKENS_PER_DAY] = None
    reports_per_minute: Annotated[_Limit, _REPORTS_PER_MINUTE] = None
    reports_per_day: Annotated[_Limit, _REPORTS_PER_DAY] = None
    small: Limits = Limits()
    large: Limits = Limits()
    moe: Limits = Limits()
    vision: Limits = Limits()


class Tiers(Overlay):
    free: Tier
    pro: Tier
    enterprise: Tier

    def named(self, name: str) -> Tier:
        if name not in Tiers.model_fields:
            raise InvalidInput(f"There is no tier {name!r}. The tiers are {', '.join(Tiers.model_fields)}.")
        tier: Tier = getattr(self, name)
        return tier


def current_tiers(home: Path) -> Tiers:
    return read_editable(Tiers, home, "tiers.toml")

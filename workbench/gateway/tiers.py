"""What each tier of customer gets, as read from tiers.toml."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated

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


class Limits(Table):
    concurrent_requests: _Limit = None
    requests_per_minute: _Limit = None
    requests_per_day: _Limit = None
    tokens_per_minute: _Limit = None
    tokens_per_day: _Limit = None


class Tier(Limits):
    starting_credit: Decimal = Field(default=Decimal(0), ge=0, le=1_000_000, decimal_places=12)
    priority: int = Field(default=0, ge=0, le=100)
    routes_to_large: bool = True
    concurrent_tuning_jobs: _Limit = None
    tuning_tokens_per_day: _Limit = None
    bulk_tokens_per_day: _Limit = None
    reports_per_minute: _Limit = None
    reports_per_day: _Limit = None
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

"""The price book. Money is Decimal, because a bill must add up exactly."""

from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from pydantic import Field

from workbench.gateway.editable import Table, read_editable
from workbench.trace import Usage

# Six places a million tokens make every cost a whole number of picodollars.
PerMillionTokens = Annotated[Decimal, Field(ge=0, le=10_000, decimal_places=6)]


class Price(Table):
    stands_in_for: str
    input: PerMillionTokens
    output: PerMillionTokens
    cached_input: PerMillionTokens | None = None  # without it, a reused token costs as much as any

    @property
    def reused(self) -> Decimal:
        return self.input if self.cached_input is None else self.cached_input

    def cost(self, usage: Usage) -> Decimal:
        read = (usage.prompt_tokens - usage.cached_tokens) * self.input + usage.cached_tokens * self.reused
        return (read + usage.completion_tokens * self.output) / 1_000_000


_FREE = Price(stands_in_for="a free service", input=Decimal(0), output=Decimal(0))


class PriceBook(Table):
    as_of: date
    source: str = "your own prices"
    small: Price
    large: Price
    embedding: Price = _FREE
    moderation: Price = _FREE
    transcription: Price = _FREE
    speech: Price = _FREE

    def price(self, model: str) -> Price:
        price: Price = getattr(self, model)
        return price


def current_price_book(home: Path) -> PriceBook:
    return read_editable(PriceBook, home, "prices.toml")

"""The price book. Money is Decimal, because a bill must add up exactly."""

import math
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from pydantic import Field

from workbench.core.trace import Usage
from workbench.gateway.editable import Overlay, Table, Values, read_editable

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


class TuningPrice(Table):
    stands_in_for: str
    training: PerMillionTokens  # each token of the examples counts once in each epoch


class HostedPrice(Price):
    """Of an open model, from a provider that serves it."""

    billions: float = Field(gt=0)  # of parameters


class HostedPrices(Table):
    hosted: tuple[HostedPrice, ...] = Field(min_length=1)


class PriceBook(Overlay):
    as_of: date
    source: str
    small: Price
    large: Price
    moe: Price
    vision: Price
    image: Price
    embedding: Price
    moderation: Price
    transcription: Price
    speech: Price
    tuning: TuningPrice

    @classmethod
    def completed(cls, own: Values, shipped: Values) -> Values:
        book = super().completed({"source": "your own prices"} | own, shipped)
        for model, listed in shipped.items():
            given = own.get(model)
            if not (isinstance(given, dict) and isinstance(listed, dict)):
                continue
            price = book[model]
            if "stands_in_for" not in given and price != listed:
                price["stands_in_for"] = "your own price"
            # The shipped discount is a discount on the shipped price. Beside another, it could be
            # next to free, or dearer than a token that was not cached.
            if "cached_input" not in given and price.get("input") != listed.get("input"):
                price.pop("cached_input", None)
        return book

    def price(self, model: str) -> Price:
        price: Price = getattr(self, model)
        return price


def api_price(home: Path, choice: str, parameters: float) -> Price:
    """What self-hosting is held against: an entry of the book, or the hosted model nearest in size."""
    if choice != "same size":
        return current_price_book(home).price(choice)
    hosted = read_editable(HostedPrices, home, "hosted-prices.toml").hosted
    return min(hosted, key=lambda price: abs(math.log(price.billions * 1e9 / parameters)))


def current_price_book(home: Path) -> PriceBook:
    return read_editable(PriceBook, home, "prices.toml")

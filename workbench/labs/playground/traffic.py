"""Seeded mixed traffic, so that two runs under different knobs see the same requests."""

import random
import tomllib
from dataclasses import dataclass

from workbench.core.errors import InvalidInput
from workbench.core.resources import DATA

MAX_REQUESTS = 500


@dataclass(frozen=True)
class Arrival:
    at: float
    prompt: str


def mixed_traffic(requests: int = 30, per_second: float = 1.0, seed: int = 0) -> list[Arrival]:
    """Poisson arrivals, as from many independent users, with popularity falling off by Zipf's law."""
    if not 1 <= requests <= MAX_REQUESTS or not per_second > 0:
        raise InvalidInput(f"A burst has 1 to {MAX_REQUESTS} requests, at a rate above 0 a second.")
    kinds = tomllib.loads((DATA / "traffic.toml").read_text("utf-8"))
    draw = random.Random(seed)
    # Dealt rather than drawn, so that even a short burst has every kind in its share.
    dealt = [name for name, kind in kinds.items() for _ in range(round(kind["share"] * requests))]
    del dealt[requests:]  # rounding may have dealt too many, or too few
    dealt.extend(["popular"] * (requests - len(dealt)))
    draw.shuffle(dealt)

    arrivals = []
    at = 0.0
    for name in dealt:
        groups = kinds[name]["groups"]
        weights = [1 / rank if name == "popular" else 1 for rank in range(1, len(groups) + 1)]
        (wordings,) = draw.choices(groups, weights)
        arrivals.append(Arrival(at, draw.choice(wordings)))
        at += draw.expovariate(per_second)
    return arrivals

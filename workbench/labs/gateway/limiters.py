"""Simulated traffic through the gateway's own limiter classes, on a simulated clock."""

import bisect
import random
from dataclasses import dataclass

from workbench.core.metrics import percentile
from workbench.gateway.limits import LIMITERS, Limiter
from workbench.labs.gateway.knobs import GatewayKnobs

SECONDS = 180
NOISE_FROM_S = 30
NOISE_UNTIL_S = 90
_TENANTS = range(4)  # tenant 0 is the noisy one
_QUIET_RATE = 2
_PERIOD_S = 10


@dataclass(frozen=True)
class LimiterRun:
    name: str
    started: list[float]  # when each request that passed reached the server
    refused: list[float]
    longest_wait_s: float

    def most_within(self, seconds: float) -> int:
        counts = (
            bisect.bisect_left(self.started, at + seconds - 1e-6) - n for n, at in enumerate(self.started)
        )
        return max(counts, default=0)


def compare_limiters(knobs: GatewayKnobs) -> list[LimiterRun]:
    arrivals = _arrivals(knobs)
    runs = []
    for name, make in LIMITERS.items():
        limiter = make(knobs.limit, 60)
        answers = [limiter.reserve(1, at) for at in arrivals]
        waits = {answer.at: answer.wait_s for answer in answers if answer.granted}
        refused = [answer.at for answer in answers if not answer.granted]
        runs.append(
            LimiterRun(name, sorted(map(sum, waits.items())), refused, max(waits.values(), default=0))
        )
    return runs


def _arrivals(knobs: GatewayKnobs) -> list[float]:
    spans = {
        "boundary burst": [(55, 60), (60, 65)],
        "one burst": [(20, 25)],
        "steady overload": [(0, 60), (60, 120), (120, 180)],
        "bursts and lulls": [(10, 15), (45, 50), (80, 85), (150, 155)],
    }
    rng = random.Random(0)
    count = round(knobs.limit * knobs.demand)
    return sorted(rng.uniform(*span) for span in spans[knobs.pattern] for _ in range(count))


@dataclass(frozen=True)
class Visit:
    at: float
    noisy: bool
    wait_s: float | None  # None if it was refused


@dataclass(frozen=True)
class Neighbourhood:
    """How everyone fared under one way of limiting. The figures are for the noisy minute."""

    name: str
    visits: list[Visit]

    def refused_share(self, *, noisy: bool) -> float:
        waits = self._waits(noisy)
        return waits.count(None) / len(waits) if waits else 0.0

    def wait_s(self, rank: float, *, noisy: bool) -> float | None:
        return percentile([wait for wait in self._waits(noisy) if wait is not None], rank)

    def _waits(self, noisy: bool) -> list[float | None]:
        return [v.wait_s for v in self.visits if v.noisy == noisy and NOISE_FROM_S <= v.at < NOISE_UNTIL_S]


def noisy_tenant(knobs: GatewayKnobs) -> list[Neighbourhood]:
    shared = LIMITERS[knobs.tenant_limiter](knobs.server_rate * _PERIOD_S, _PERIOD_S)
    designs = {
        "no limit": {},
        "one shared limit": dict.fromkeys(_TENANTS, shared),
        "a limit each": _one_each(knobs),
    }
    return [Neighbourhood(name, _serve(knobs, limits)) for name, limits in designs.items()]


def heavy_tenant(knobs: GatewayKnobs, size: int) -> list[Neighbourhood]:
    """Each of the noisy tenant's requests is `size` times as long. Only a limit on tokens can tell."""
    return [
        Neighbourhood(name, _serve(knobs, _one_each(knobs), size, counted))
        for name, counted in (("a limit on requests", 1), ("a limit on tokens", size))
    ]


def _one_each(knobs: GatewayKnobs) -> dict[int, Limiter]:
    share = knobs.server_rate * _PERIOD_S // len(_TENANTS)
    return {tenant: LIMITERS[knobs.tenant_limiter](share, _PERIOD_S) for tenant in _TENANTS}


def _serve(knobs: GatewayKnobs, limits: dict[int, Limiter], size: int = 1, counted: int = 1) -> list[Visit]:
    rng = random.Random(0)
    noise = knobs.noisy_rate * (NOISE_UNTIL_S - NOISE_FROM_S)
    arrivals = [(rng.uniform(0, SECONDS), t) for t in _TENANTS[1:] for _ in range(_QUIET_RATE * SECONDS)]
    arrivals += [(rng.uniform(NOISE_FROM_S, NOISE_UNTIL_S), 0) for _ in range(noise)]
    visits = []
    passed = []
    for at, tenant in sorted(arrivals):
        answer = limits[tenant].reserve(1 if tenant else counted, at) if limits else None
        if answer and not answer.granted:
            visits.append(Visit(at, tenant == 0, None))
        else:
            passed.append((at + (answer.wait_s if answer else 0), at, tenant))
    free_at = 0.0
    for ready_at, at, tenant in sorted(passed):
        visits.append(Visit(at, tenant == 0, max(free_at, ready_at) - at))
        free_at = max(free_at, ready_at) + (1 if tenant else size) / knobs.server_rate
    return sorted(visits, key=lambda visit: visit.at)

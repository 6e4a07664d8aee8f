"""Simulated traffic through the gateway's own limiter classes, on a simulated clock."""

import bisect
import random
from dataclasses import dataclass

from workbench.core.metrics import percentile
from workbench.gateway.limits import LIMITERS, Limiter
from workbench.labs.background import for_tab
from workbench.labs.gateway.knobs import GatewayKnobs

SECONDS = 180
NOISE_FROM_S = 30
NOISE_UNTIL_S = 90
_NOISY = 0
_QUIET = (1, 2, 3)
_TENANTS = (_NOISY, *_QUIET)
_QUIET_RATE = 2
_PERIOD_S = 10


@dataclass(frozen=True)
class LimiterRun:
    name: str
    started: list[float]  # when each request that passed reached the server
    refused: list[float]
    longest_wait_s: float

    def most_within(self, seconds: float) -> int:
        """The fullest window is one that begins with a request, so only those are counted."""
        most = 0
        for first, at in enumerate(self.started):
            past_the_last = bisect.bisect_left(self.started, at + seconds - 1e-6)
            most = max(most, past_the_last - first)
        return most


@for_tab("Limiters")
def compare_limiters(knobs: GatewayKnobs) -> list[LimiterRun]:
    arrivals = _arrivals(knobs)
    runs = []
    for name, make in LIMITERS.items():
        limiter = make(knobs.limit, 60)
        answers = [limiter.reserve(1, at) for at in arrivals]
        granted = [answer for answer in answers if answer.granted]
        started = sorted(answer.at + answer.wait_s for answer in granted)
        refused = [answer.at for answer in answers if not answer.granted]
        longest_wait_s = max((answer.wait_s for answer in granted), default=0)
        runs.append(LimiterRun(name, started, refused, longest_wait_s))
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


@for_tab("Noisy tenant")
def noisy_tenant(knobs: GatewayKnobs) -> list[Neighbourhood]:
    shared = LIMITERS[knobs.tenant_limiter](knobs.server_rate * _PERIOD_S, _PERIOD_S)
    designs = {
        "no limit": {},
        "one shared limit": dict.fromkeys(_TENANTS, shared),
        "a limit per tenant": _one_each(knobs),
    }
    return [Neighbourhood(name, _serve(knobs, limits)) for name, limits in designs.items()]


@for_tab("Noisy tenant")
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
    """A noisy request is `size` times the work of a quiet one, and its limiter counts it as `counted`."""
    visits = []

    # The gateway: each request is refused, or passed on after any wait that its limiter asks for.
    passed = []
    for at, tenant in _tenants_arrivals(knobs):
        is_noisy = tenant == _NOISY
        if not limits:
            passed.append((at, at, is_noisy))
            continue
        answer = limits[tenant].reserve(counted if is_noisy else 1, at)
        if answer.granted:
            passed.append((at + answer.wait_s, at, is_noisy))
        else:
            visits.append(Visit(at, is_noisy, None))

    # The server: one request at a time, first come, first served.
    free_at = 0.0
    for ready_at, at, is_noisy in sorted(passed):
        starts_at = max(free_at, ready_at)
        visits.append(Visit(at, is_noisy, starts_at - at))
        work = size if is_noisy else 1
        free_at = starts_at + work / knobs.server_rate
    return sorted(visits, key=lambda visit: visit.at)


def _tenants_arrivals(knobs: GatewayKnobs) -> list[tuple[float, int]]:
    rng = random.Random(0)
    arrivals = []
    for tenant in _QUIET:
        for _ in range(_QUIET_RATE * SECONDS):
            arrivals.append((rng.uniform(0, SECONDS), tenant))
    for _ in range(knobs.noisy_rate * (NOISE_UNTIL_S - NOISE_FROM_S)):
        arrivals.append((rng.uniform(NOISE_FROM_S, NOISE_UNTIL_S), _NOISY))
    return sorted(arrivals)

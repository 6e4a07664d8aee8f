"""From users to GPUs and dollars, and which assumption moves the answer most."""

import contextlib
import math
from dataclasses import dataclass

from workbench.core.errors import InvalidInput
from workbench.core.formatting import counted
from workbench.core.formatting import quantity as q
from workbench.gateway.prices import Price
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.serving import estimate_serving
from workbench.sim.estimator.sheet import Sheet
from workbench.sim.roofline import Deployment

# for a token, and for a request's metadata
_TEXT_BYTES = 4
_RECORD_BYTES = 1_000
_ASSUMPTIONS = (
    "users",
    "requests_each",
    "input",
    "output",
    "peak_share",
    "cache_rate",
    "prefix_hit_rate",
    "batch",
    "utilisation",
)


def estimate_fleet(knobs: EstimatorKnobs, replica: Deployment, price: Price) -> Sheet:
    sheet = Sheet()
    _traffic(sheet, knobs)
    _gpus(sheet, knobs, estimate_serving(knobs, replica))
    _costs(sheet, knobs, replica, price)
    return sheet


def _traffic(sheet: Sheet, knobs: EstimatorKnobs) -> None:
    formula = f"{counted(knobs.users, 'user')} × {knobs.requests_each:g} each"
    length = knobs.input + knobs.output
    daily = sheet.add("requests_per_day", "Requests a day", formula, knobs.users * knobs.requests_each)
    formula = f"{q(daily)} × ({knobs.input:,} in + {knobs.output:,} out)"
    sheet.add("tokens_per_day", "Tokens a day", formula, daily * length)
    formula = f"{q(daily)} × {knobs.peak_share:.1%} in the peak hour ÷ 3,600 s"
    peak = sheet.add("peak_requests_per_s", "Peak", formula, daily * knobs.peak_share / 3600, "requests/s")
    sheet.add("peak_tokens_per_s", "Peak tokens", f"{q(peak)} × {length:,}", peak * length, "tokens/s")
    formula = f"{q(peak * length)} × 60 s"
    sheet.add("peak_tpm", "Peak tokens a minute (TPM)", formula, 60 * peak * length)
    formula = f"{q(peak)} × (1 − {knobs.cache_rate:.0%} cached)"
    misses = peak * (1 - knobs.cache_rate)
    sheet.add("model_requests_per_s", "Reaching the model", formula, misses, "requests/s")


def _gpus(sheet: Sheet, knobs: EstimatorKnobs, serving: Sheet) -> None:
    rate = sheet["model_requests_per_s"]
    batch = serving["batch"]
    request_s = serving["request_s"]
    formula = f"{q(rate)} × {q(request_s, 's')} for each, by Little's law"
    streams = sheet.add("concurrent_streams", "Concurrent streams", formula, rate * request_s)
    formula = f"⌈{q(streams)} ÷ ({batch:,} a batch × {knobs.utilisation:.0%} used)⌉ + {knobs.spares} spare"
    replicas = math.ceil(streams / (batch * knobs.utilisation)) + knobs.spares
    sheet.add("replicas", "Replicas", formula, replicas)
    sheet.add("fleet_gpus", "GPUs", f"{replicas:,} × {knobs.gpus} each", replicas * knobs.gpus)


def _costs(sheet: Sheet, knobs: EstimatorKnobs, replica: Deployment, price: Price) -> None:
    daily = sheet["requests_per_day"]
    tokens = sheet["tokens_per_day"]
    gpus = sheet["fleet_gpus"]
    formula = (
        f"({q(tokens)} × {_TEXT_BYTES} B + {q(daily)} × {q(_RECORD_BYTES, 'B')}) × "
        f"{counted(knobs.log_days, 'day')}"
    )
    stored = (tokens * _TEXT_BYTES + daily * _RECORD_BYTES) * knobs.log_days
    sheet.add("log_bytes", "Log storage", formula, stored, "B")
    paid = daily * (1 - knobs.cache_rate)
    hourly = replica.gpu.dollars_per_hour
    formula = (
        f"{q(paid)} × ({knobs.input:,} × ${price.input} + {knobs.output:,} × ${price.output}) ÷ 1 million"
    )
    each = float(knobs.input * price.input + knobs.output * price.output) / 1e6
    sheet.add(
        "api_dollars_per_day", f"A day by API, priced as {price.stands_in_for}", formula, paid * each, "$"
    )
    formula = f"{counted(gpus, 'GPU')} × 24 hours × ${hourly:.2f}"
    sheet.add("self_hosted_dollars_per_day", "A day self-hosted", formula, gpus * 24 * hourly, "$")


@dataclass(frozen=True)
class Swing:
    assumption: str
    halved: float
    doubled: float


def sensitivity(knobs: EstimatorKnobs, replica: Deployment, price: Price, line: str) -> list[Swing]:
    """One line with each assumption halved and doubled, as far as is possible. The widest swing is first."""
    base = estimate_fleet(knobs, replica, price)[line]

    def scaled(name: str, factor: float) -> float:
        spec = knobs.specs()[name]
        value = getattr(knobs, name)
        value = type(value)(min(spec.high or math.inf, max(spec.low or 0, value * factor)))
        with contextlib.suppress(InvalidInput):
            return estimate_fleet(knobs.replace(**{name: value or getattr(knobs, name)}), replica, price)[
                line
            ]
        return base

    swings = [Swing(knobs.specs()[name].title, scaled(name, 0.5), scaled(name, 2)) for name in _ASSUMPTIONS]
    return sorted(swings, key=lambda swing: -abs(swing.doubled - swing.halved))

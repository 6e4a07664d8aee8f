"""From users to GPUs and dollars.

A fleet is bought for its peak, and what it holds is streams, each in a slot of some replica's batch. Little's
law joins the two: the number of requests in a system is their rate times how long each stays.

    peak rate  = users * requests per day * share in the peak hour / 3,600 s
    streams    = peak rate * (1 - share answered from the cache) * seconds per request
    replicas   = streams / (batch * utilisation), rounded up, + spares

Utilisation stays below 1 because arrivals come in bursts, and a queue grows without limit as a server nears
full load. Spares stand in for replicas that fail. All are paid for round the clock, whereas an API charges
only for tokens, and so the comparison turns on how steady the traffic is.
"""

import math

from workbench.core.formatting import counted
from workbench.core.formatting import quantity as q
from workbench.core.knobset import already_told
from workbench.gateway.prices import Price
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.printing import given, per_hour, precisely, round_up, share
from workbench.sim.estimator.serving import estimate_serving
from workbench.sim.estimator.sheet import Sheet
from workbench.sim.roofline import Deployment

_TEXT_BYTES = 4  # in the log, for a token
_RECORD_BYTES = 1_000  # for a request's metadata


def estimate_fleet(knobs: EstimatorKnobs, replica: Deployment, price: Price) -> Sheet:
    knobs.notice_ignored(*knobs.unused_by("fleet"))
    with already_told():
        serving = estimate_serving(knobs, replica)
    sheet = Sheet()
    _traffic(sheet, knobs)
    _gpus(sheet, knobs, serving)
    _costs(sheet, knobs, replica, price)
    return sheet


def _traffic(sheet: Sheet, knobs: EstimatorKnobs) -> None:
    length = knobs.input + knobs.output

    # A day.
    daily = knobs.users * knobs.requests_each
    formula = f"{counted(knobs.users, 'user')} × {given(knobs.requests_each)} each"
    sheet.add("requests_per_day", "Requests per day", formula, daily, is_daily=True)
    formula = f"{q(daily)} × ({knobs.input:,} in + {knobs.output:,} out)"
    sheet.add("tokens_per_day", "Tokens per day", formula, daily * length, is_daily=True)

    # Its busiest hour.
    peak = daily * knobs.peak_share / 3600
    formula = f"{q(daily)} × {share(knobs.peak_share)} in the peak hour ÷ 3,600 s"
    sheet.add("peak_requests_per_s", "Peak", formula, peak, "requests/s")
    sheet.add("peak_tokens_per_s", "Peak tokens", f"{q(peak)} × {length:,}", peak * length, "tokens/s")
    formula = f"{q(peak * length)} × 60 s"
    sheet.add("peak_tpm", "Peak tokens per minute (TPM)", formula, 60 * peak * length)
    misses = peak * (1 - knobs.cache_rate)
    formula = f"{q(peak)} × (1 − {share(knobs.cache_rate)} cached)"
    sheet.add("model_requests_per_s", "Reaching the model", formula, misses, "requests/s")


def _gpus(sheet: Sheet, knobs: EstimatorKnobs, serving: Sheet) -> None:
    rate = sheet["model_requests_per_s"]
    batch = serving["batch"]
    request_s = serving["request_s"]
    formula = f"{q(rate)} × {q(request_s, 's')} for each, by Little's law"
    streams = sheet.add("concurrent_streams", "Concurrent streams", formula, rate * request_s)

    def needed(streams: float) -> int:
        return round_up(streams / (batch * knobs.utilisation))

    (held,) = precisely(needed, (streams, ""))
    formula = f"⌈{held} ÷ ({batch:,} per batch × {share(knobs.utilisation)} used)⌉ + {knobs.spares} spare"
    replicas = needed(streams) + knobs.spares
    sheet.add("replicas", "Replicas", formula, replicas)
    sheet.add(
        "fleet_gpus", "GPUs", f"{replicas:,} × {knobs.gpus} each", replicas * knobs.gpus, counts_gpus=True
    )


def _costs(sheet: Sheet, knobs: EstimatorKnobs, replica: Deployment, price: Price) -> None:
    daily = sheet["requests_per_day"]
    tokens = sheet["tokens_per_day"]
    gpus = sheet["fleet_gpus"]

    # Logs.
    formula = (
        f"({q(tokens)} × {_TEXT_BYTES} B + {q(daily)} × {q(_RECORD_BYTES, 'B')}) × "
        f"{counted(knobs.log_days, 'day')}"
    )
    stored = (tokens * _TEXT_BYTES + daily * _RECORD_BYTES) * knobs.log_days
    sheet.add("log_bytes", "Log storage", formula, stored, "B")

    # An API is paid for each token that misses the cache.
    paid = daily * (1 - knobs.cache_rate)
    formula = (
        f"{q(paid)} × ({knobs.input:,} × ${price.input} + {knobs.output:,} × ${price.output}) ÷ 1 million"
    )
    each = float(knobs.input * price.input + knobs.output * price.output) / 1e6
    title = f"Cost per day by API, priced as {price.stands_in_for}"
    sheet.add("api_dollars_per_day", title, formula, paid * each, "$", is_daily=True)

    # GPUs are paid for busy or idle.
    hourly = replica.gpu.dollars_per_hour
    formula = f"{counted(gpus, 'GPU')} × 24 hours × {per_hour(hourly)}"
    dollars = gpus * 24 * hourly
    sheet.add(
        "self_hosted_dollars_per_day", "Cost per day on your own GPUs", formula, dollars, "$", is_daily=True
    )


@already_told()
def at_other_sizes(knobs: EstimatorKnobs, replica: Deployment, price: Price) -> dict[int, Sheet]:
    """The same product with from a thirtieth to thirty times its users, by the number of users."""
    most = knobs.specs()["users"].high or math.inf
    counts = [round(knobs.users * 10 ** (tenths / 10)) for tenths in range(-15, 16)]
    possible = [users for users in counts if 1 <= users <= most]
    return {users: estimate_fleet(knobs.replace(users=users), replica, price) for users in possible}

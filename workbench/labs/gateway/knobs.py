"""The knobs of the Gateway page. They belong to one experiment, and touch nobody else's requests."""

from collections.abc import Iterator
from typing import Literal

from workbench.core.knobset import KnobSet, Moot, knob


class GatewayKnobs(KnobSet):
    # fmt: off
    pattern: Literal["boundary burst", "one burst", "steady overload", "bursts and lulls"] = knob(
        "boundary burst", "limiters", "Traffic",
        "A boundary burst comes just before the minute turns, and again just after.")
    limit: int = knob(
        60, "limiters", "Limit",
        "What each limiter is meant to allow.", "requests per minute", 10, ge=10, le=300)
    demand: float = knob(
        2.0, "limiters", "Demand",
        "How many requests come in one burst, or in one steady minute, as a multiple of the limit.",
        "times", 0.1, ge=0.5, le=5)

    noisy_rate: int = knob(
        30, "noisy tenant", "Noisy tenant's rate",
        "Its flood lasts one minute. Three quiet tenants each send 2 requests per second throughout.",
        "requests/s", ge=0, le=100)
    server_rate: int = knob(
        12, "noisy tenant", "Server's capacity",
        "Requests are served first come, first served.", "requests/s", ge=7, le=50)
    tenant_limiter: Literal["token bucket", "leaky bucket", "fixed window", "sliding window"] = knob(
        "token bucket", "noisy tenant", "Limiter",
        "The limits add up to the server's capacity, and are counted over 10 s.")

    fault: Literal["errors", "slowness", "killed worker"] = knob(
        "errors", "failures", "Fault",
        "Injected into the large model, for this drill's requests. A killed worker is dead for everyone.")
    severity: float = knob(
        1.0, "failures", "Calls affected",
        "The share of calls that fail, or that hang, while the fault lasts.", "share", 0.1, ge=0.1, le=1)
    drill_retries: int = knob(
        2, "failures", "Retries",
        "Further calls after an error, each after a longer random pause.", ge=0, le=5)
    breaker: bool = knob(
        True, "failures", "Circuit breaker",
        "After 3 failures in a row, stop calling the model, and try one call every 3 s to see if it is back.")
    drill_fallback: bool = knob(
        True, "failures", "Fall back to the small model",
        "When the large model cannot answer, ask the small one, and give a worse answer in place of none.")

    threshold: float = knob(
        0.5, "routing", "Difficulty for the large model",
        "A prompt that looks this difficult, or more, goes to the large model.", ge=0, le=1)

    drop_after: int = knob(
        50, "dropped stream", "Drop after",
        "The connection is lost when the client has this much of the answer.", "%", 5, ge=5, le=95)
    offline_s: float = knob(
        1.0, "dropped stream", "Offline for",
        "How long the client takes to connect again.", "s", 0.5, ge=0, le=10)
    answer_tokens: int = knob(
        160, "dropped stream", "Answer",
        "The length of the whole answer.", "tokens", 16, ge=32, le=512)
    # fmt: on

    def moot(self) -> Iterator[Moot]:
        if self.fault == "killed worker":
            yield Moot(["severity"], "a killed worker fails every call")

"""The knobs of the Batching lab. They belong to one run, and touch no live request."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator

from workbench.core.knobset import KnobSet, Moot, as_tuple, knob
from workbench.engine.policies import QueueOrder

PolicyName = Literal["no batching", "static", "dynamic window", "continuous", "chunked prefill"]
ModelName = Literal["small", "large"]
SPIKE_S = 0.25


class BatchingKnobs(KnobSet):
    # fmt: off
    policies: Annotated[tuple[PolicyName, ...], BeforeValidator(as_tuple)] = knob(
        ("static", "continuous"), "policy", "Policies",
        "The rules for when a request may join the batch. Each gets the same requests, on the same model.",
        min_length=1)
    batch_size: int = knob(
        6, "policy", "Maximum batch size",
        "The most requests in one step. A static batch waits for this many, for up to 2 s.", ge=1, le=64)
    window_ms: int = knob(
        10, "policy", "Window",
        "How long dynamic batching gathers requests before it runs them.", "ms", 5, ge=0, le=1000)
    token_budget: int = knob(
        64, "policy", "Token budget",
        "With chunked prefill, the most tokens in one step. A smaller budget keeps answers flowing smoothly, "
        "but reads prompts more slowly.",
        "tokens", 8, ge=8, le=1024)

    rate: float = knob(
        6.0, "traffic", "Arrival rate",
        "Requests arrive at random moments, at this average rate. Setting it scales a trace.",
        "requests/s", 0.5, ge=0.5, le=40)
    spike: int = knob(
        1, "traffic", "Spike",
        "Half-way through, the rate is multiplied by this for a quarter of a second.", "times", ge=1, le=100)
    lengths: Literal["chat", "mixed", "documents", "equal"] = knob(
        "mixed", "traffic", "Length mix",
        "Chat has short prompts and uneven answers. Mixed adds some long prompts; documents has only those.")
    requests: int = knob(
        12, "traffic", "Requests",
        "How many arrive, besides the spike's. Of a trace, how many are taken from its start.", ge=4, le=200)
    traffic_seed: int = knob(
        0, "traffic", "Seed",
        "Another seed gives other arrivals from the same mix.", ge=0, le=99)

    order: QueueOrder = knob(
        "first come", "queue", "Queue order",
        "Requests come from the free, pro and enterprise tiers. Priority gives higher tiers a head start, "
        "and fair share gives each tier an equal claim.")
    ageing_s: float = knob(
        2.0, "queue", "Ageing",
        "With priority, a request that has waited this long counts as one tier higher.",
        "s", 0.1, ge=0, le=10)
    queue_limit: int = knob(
        64, "queue", "Queue limit",
        "Arrivals beyond this many waiting are refused at once.", "requests", ge=1, le=256)
    deadline_s: float = knob(
        10.0, "queue", "Deadline",
        "A request that has waited this long is dropped.", "s", 0.5, ge=0.5, le=60)

    slo_ttft_s: float = knob(
        0.5, "slo", "TTFT SLO",
        "The promised limit on the time to first token. Goodput counts only the requests that meet it.",
        "s", 0.1, ge=0.1, le=20)

    live_requests: int = knob(
        10, "batch api", "Live requests",
        "Sent one at a time, in each of three runs.", ge=2, le=100)
    idle_s: float = knob(
        1.5, "batch api", "Idle time between them",
        "The mean pause after each answer. This is all the spare capacity that there is.",
        "s", 0.1, ge=0.1, le=10)

    memory_mb: int = knob(
        96, "memory and model", "KV memory",
        "Room for KV caches. When it runs out, requests wait or are pre-empted: paused, and redone later.",
        "MB", 2, ge=4, le=512)
    lab_model: ModelName = knob(
        "small", "memory and model", "Model",
        "The local model that serves the traffic.")
    # fmt: on

    @property
    def spike_requests(self) -> int:
        return round((self.spike - 1) * self.rate * SPIKE_S)

    def moot(self) -> Iterator[Moot]:
        if "dynamic window" not in self.policies:
            yield Moot(["window_ms"], "dynamic window is not among the policies")
        if "chunked prefill" not in self.policies:
            yield Moot(["token_budget"], "chunked prefill is not among the policies")
        if set(self.policies) == {"no batching"}:
            yield Moot(["batch_size"], "with no batching, requests run one at a time")
        if self.order != "priority":
            yield Moot(["ageing_s"], "the queue order is not priority")
        if self.spike > 1 and not self.spike_requests:
            yield Moot(["spike"], "at this rate, so small a spike adds no request")

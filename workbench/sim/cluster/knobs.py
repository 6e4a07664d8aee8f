"""A cluster's design, and the traffic and conditions that it meets."""

from collections.abc import Iterator
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator

from workbench.core.knobset import Moot, as_tuple, knob
from workbench.engine.policies import QueueOrder
from workbench.sim.knobs import ReplicaKnobs
from workbench.sim.measured import is_my_server

StageName = Literal["speech", "moderation", "cache", "retrieval"]
Balancing = Literal["round robin", "least loaded", "two choices", "prefix affinity", "cache aware"]


def _latency(default: float, stage: str) -> float:
    value: float = knob(
        default, "stages", f"{stage} time", "The average. Each request's is drawn at random around it.",
        "ms", 5, ge=0, le=60_000)  # fmt: skip
    return value


def _capacity(stage: str) -> int:
    value: int = knob(64, "stages", f"{stage} capacity", "Requests that it serves at once.", ge=1, le=100_000)
    return value


def _price(default: float, stage: str) -> float:
    value: float = knob(
        default, "stages", f"{stage} price", "Per million requests.", "$", 1, ge=0, le=100_000)  # fmt: skip
    return value


class ClusterKnobs(ReplicaKnobs):
    # fmt: off
    pattern: Literal["steady", "daily cycle", "spike"] = knob(
        "steady", "traffic", "Pattern",
        "A daily cycle fits one day into the run. A spike fills its second quarter.")
    rate: float = knob(
        5.0, "traffic", "Arrival rate",
        "Requests come at random, at this average rate outside a spike. Setting it scales a trace.",
        "requests/s", 0.5, ge=0.01, le=10_000)
    spike: int = knob(
        10, "traffic", "Spike",
        "What a spike multiplies the rate by.", "times", ge=1, le=100)
    spike_from: Literal["everyone", "one tenant"] = knob(
        "everyone", "traffic", "Spike from",
        "A launch, or one noisy tenant on the free tier.")
    minutes: int = knob(
        4, "traffic", "Length",
        "How much time is simulated. If it is set, a trace is cut to it.", "minutes", ge=1, le=1_440)
    input: int = knob(
        1_500, "traffic", "Input",
        "The average prompt, not counting any shared prefix.", "tokens", 100, ge=1, le=1_000_000)
    output: int = knob(
        150, "traffic", "Output",
        "The length of the average answer.", "tokens", 10, ge=1, le=100_000)
    shared_prefix: int = knob(
        0, "traffic", "Shared prefix",
        "Each tenant begins all its prompts with the same text, this long.", "tokens", 512, ge=0, le=65_536)
    turns: int = knob(
        1, "traffic", "Turns",
        "In the average conversation. Each turn's prompt begins with all the messages and answers before it.",
        ge=1, le=100)
    tool_s: float = knob(
        0.0, "traffic", "Tool time",
        "Above 0, turns are an agent's steps: each comes this long, on average, after the last one's answer.",
        "s", 1, ge=0, le=3_600)
    spread: float = knob(
        0.6, "traffic", "Spread of lengths",
        "How much lengths vary: the standard deviation of their logarithms. At 0, all are equal.",
        "", 0.1, ge=0, le=2)
    tenants: int = knob(
        20, "traffic", "Tenants",
        "Customers. 60% are on the free tier, 25% on pro and 15% on enterprise.", ge=1, le=10_000)
    seed: int = knob(
        0, "traffic", "Seed",
        "Another seed gives other arrivals.", ge=0, le=99)

    replicas: int = knob(
        8, "fleet", "Replicas",
        "Copies of the model that always run.", ge=1, le=512)
    balancing: Balancing = knob(
        "least loaded", "fleet", "Balancing",
        "How a replica is picked for a request. Round robin takes each in turn. Two choices takes the less "
        "loaded of two random ones. Prefix affinity goes where the same prefix last went. "
        "Cache aware weighs what each replica has cached against its queue.")
    max_batch_size: int = knob(
        64, "fleet", "Maximum batch size",
        "The most requests in one replica's step.", ge=1, le=262_144)
    token_budget: int = knob(
        2_048, "fleet", "Token budget",
        "The most tokens in one step. Longer prompts are read in chunks.", "tokens", 64, ge=8, le=2**21)
    step_times: Literal["roofline", "this machine"] = knob(
        "roofline", "fleet", "Step times",
        "Roofline estimates them from the GPU's bandwidth and arithmetic. This machine times the small model "
        "here, and can serve far less traffic.")
    small_replicas: int = knob(
        0, "fleet", "Small replicas",
        "Replicas of a small model, on one GPU each. They take easy requests and the free tier's, which are "
        "most of the traffic, and give worse answers.",
        ge=0, le=512)
    small_model: str = knob(
        "llama-3.2-1b", "fleet", "Small model",
        "The model that the small replicas serve.", max_length=200)
    batch_jobs: int = knob(
        0, "fleet", "Offline batch work",
        "Offline requests, run only on replicas that are less than a quarter full.", "requests", 100,
        ge=0, le=100_000)

    prefill_replicas: int = knob(
        0, "prefill pool", "Prefill replicas",
        "Above 0, these read every prompt and send its KV cache on, and the other replicas only decode.",
        ge=0, le=512)
    prefill_gpus: int = knob(
        0, "prefill pool", "GPUs per prefill replica",
        "0 is as many as a decode replica has.", ge=0, le=512)
    prefill_parallelism: Literal["same", "tensor", "expert"] = knob(
        "same", "prefill pool", "Prefill parallelism",
        "Each pool may spread the model in its own way.")
    prefill_token_budget: int = knob(
        8_192, "prefill pool", "Prefill token budget",
        "The most tokens in one step of a prefill replica.", "tokens", 1_024, ge=8, le=2**21)
    kv_link_gb_per_s: float = knob(
        50.0, "prefill pool", "KV link",
        "Each GPU's bandwidth to the other pool. 400 Gb/s InfiniBand is 50.", "GB/s", 1, ge=0.1, le=2_000)
    dram_gb: int = knob(
        0, "KV tiers", "DRAM for KV",
        "The machine's own memory that holds KV caches, per GPU.", "GB", 16, ge=0, le=4_096)
    ssd_gb: int = knob(
        0, "KV tiers", "SSD for KV",
        "The machine's disk space that holds KV caches, per GPU.", "GB", 250, ge=0, le=100_000)
    ssd_gb_per_s: float = knob(
        3.0, "KV tiers", "SSD speed",
        "How fast each GPU can read from that disk.", "GB/s", 0.5, ge=0.01, le=100)
    draft_tokens: int = knob(
        0, "speculation", "Draft tokens",
        "Tokens guessed ahead, per request and step. 0 is no speculation.", ge=0, le=16)
    acceptance: float = knob(
        0.8, "speculation", "Acceptance rate",
        "The chance that a draft token is kept, if those before it were.", ge=0, le=1)
    draft_cost: float = knob(
        0.05, "speculation", "Draft cost",
        "The time to guess one token, as a share of a step: about 0.05 with a multi-token prediction (MTP) "
        "head, and 0.15 with a draft model.",
        ge=0, le=1)
    most_replicas: int = knob(
        0, "scaling", "Maximum replicas",
        "The autoscaler's ceiling. At or below Replicas, it is off.", "replicas", ge=0, le=512)
    target_load: float = knob(
        0.3, "scaling", "Target load",
        "The autoscaler aims to fill this share of the maximum batch size.", ge=0.05, le=1)
    warm_pool: int = knob(
        0, "scaling", "Warm pool",
        "Spare replicas with their weights loaded. They join in 2 s, and cost as much as any.", ge=0, le=512)

    order: QueueOrder = knob(
        "first come", "gateway", "Queue order",
        "Priority gives each tier a head start of 10 s. Fair share gives each tenant an equal claim.")
    reserved: int = knob(
        0, "gateway", "Reserved replicas",
        "Only the enterprise tier may use these.", ge=0, le=512)
    tenant_limit: int = knob(
        0, "gateway", "Tenant's limit",
        "The most that one tenant may use. 0 is no limit.", "thousand tokens per minute", 10, ge=0, le=10**6)
    limiter: Literal["token bucket", "leaky bucket", "fixed window", "sliding window"] = knob(
        "token bucket", "gateway", "Limiter",
        "How that limit is counted.")
    admission: Literal["queue all", "refuse", "degrade"] = knob(
        "queue all", "gateway", "Overload policy",
        "What to do when the fleet is full. Degrade first shortens answers, then uses the small model, and "
        "then refuses the lowest tiers.")
    cancel_abandoned: bool = knob(
        True, "gateway", "Cancel abandoned work",
        "Off, a replica still answers a client that has stopped waiting.")
    retries: Literal["never", "at once", "with backoff"] = knob(
        "never", "gateway", "Clients retry",
        "Up to four times. Backoff waits for a random time, under a ceiling that doubles from 8 s.")

    regions: int = knob(
        1, "resilience", "Regions",
        "Replicas and users are spread evenly. A user goes to the nearest.", ge=1, le=5)
    failover: bool = knob(
        True, "resilience", "Failover",
        "When a region has no healthy replica, its users go to the others, 80 ms further away.")
    health_check_s: int = knob(
        5, "resilience", "Health checks",
        "The time between checks. A replica is taken out once it has missed two. 0 turns them off.",
        "s", ge=0, le=60)
    breaker: bool = knob(
        True, "resilience", "Circuit breakers",
        "Stop sending to a replica for a while, once it has failed five times in a row.")

    failure: Literal["none", "node", "shard", "region"] = knob(
        "none", "conditions", "Failure",
        "A node is a machine: its two replicas refuse requests at once. A shard is one GPU: its replica "
        "hangs. In a lost region, every replica hangs.")
    outage_s: int = knob(
        60, "conditions", "Outage",
        "The failure begins a quarter of the way through, and lasts this long.", "s", 10, ge=1, le=86_400)
    cold_start_s: int = knob(
        60, "conditions", "Cold start",
        "The time to get a machine and load the weights, all of it paid for.", "s", 5, ge=0, le=1_200)
    client_timeout_s: float = knob(
        30.0, "conditions", "Client timeout",
        "A client gives up on an attempt that is silent for this long.", "s", 1, ge=0.1, le=86_400)
    slo_ttft_s: float = knob(
        2.0, "conditions", "TTFT SLO",
        "Time to first token, from the user's first attempt.", "s", 0.1, ge=0.1, le=600)
    slo_tpot_ms: int = knob(
        150, "conditions", "TPOT SLO",
        "Time per output token: the mean gap between an answer's tokens.", "ms", 10, ge=1, le=10_000)

    stages: Annotated[tuple[StageName, ...], BeforeValidator(as_tuple)] = knob(
        (), "stages", "Stages",
        "The services that a request passes through before the model.")
    block_rate: float = knob(
        0.02, "stages", "Block rate",
        "The share that moderation stops.", ge=0, le=1)
    hit_rate: float = knob(
        0.2, "stages", "Hit rate",
        "The share that the cache answers.", ge=0, le=1)
    # fmt: on
    speech_ms: float = _latency(300.0, "Speech")
    speech_capacity: int = _capacity("Speech")
    speech_dollars: float = _price(1_000.0, "Speech")
    moderation_ms: float = _latency(30.0, "Moderation")
    moderation_capacity: int = _capacity("Moderation")
    moderation_dollars: float = _price(20.0, "Moderation")
    cache_ms: float = _latency(15.0, "Cache")
    cache_capacity: int = _capacity("Cache")
    cache_dollars: float = _price(5.0, "Cache")
    retrieval_ms: float = _latency(80.0, "Retrieval")
    retrieval_capacity: int = _capacity("Retrieval")
    retrieval_dollars: float = _price(50.0, "Retrieval")

    def moot(self) -> Iterator[Moot]:
        yield from self._moot_in_traffic()
        yield from self._moot_in_a_replica()
        yield from self._moot_in_the_fleet()
        rates = {"moderation": ["block_rate"], "cache": ["hit_rate"]}
        for stage in get_args(StageName):
            if stage not in self.stages:
                names = [f"{stage}_ms", f"{stage}_capacity", f"{stage}_dollars", *rates.get(stage, [])]
                yield Moot(names, f"{stage} is not among the stages")

    def set_aside_by_a_machine(self) -> Moot:
        """Measured step times take the place of the roofline, except on the small replicas."""
        still_used = ("gpu", "precision", "kv_precision") if self.small_replicas else ()
        names = [*self.in_group("replica"), "prefill_gpus", "prefill_parallelism"]
        why = "the step times were measured on a real machine, with its own model"
        return Moot([name for name in names if name not in still_used], why)

    def set_aside_by_my_server(self) -> Iterator[Moot]:
        replica = self.set_aside_by_a_machine()
        chooses_it = ["gpu"] if is_my_server(self.gpu) else []
        yield Moot([name for name in (*replica.names, "step_times") if name not in chooses_it], replica.why)
        yield Moot(["max_batch_size", "token_budget"], "my server has its own limits, which go with its fit")

    def _moot_in_traffic(self) -> Iterator[Moot]:
        if self.pattern != "spike":
            yield Moot(["spike", "spike_from"], "the pattern is not a spike")
        if self.spike == 1:
            yield Moot(["spike_from"], "a spike of 1 adds no requests")
        if self.turns == 1:
            yield Moot(["tool_s"], "a request has only one turn")

    def _moot_in_a_replica(self) -> Iterator[Moot]:
        if is_my_server(self.gpu):
            yield from self.set_aside_by_my_server()
        elif self.step_times != "roofline":
            yield self.set_aside_by_a_machine()
        if self.gpus == 1 and not (self.prefill_replicas and self.prefill_gpus > 1):
            names = ["parallelism", "prefill_parallelism", "expert_skew", "overlap"]
            yield Moot(names, "a replica has only one GPU")
        if not self.draft_tokens:
            yield Moot(["acceptance", "draft_cost"], "there are no draft tokens")
        if not self.ssd_gb:
            yield Moot(["ssd_gb_per_s"], "there is no SSD for KV")

    def _moot_in_the_fleet(self) -> Iterator[Moot]:
        if not self.small_replicas:
            yield Moot(["small_model"], "there are no small replicas")
        if not self.prefill_replicas:
            names = [name for name in self.in_group("prefill pool") if name != "prefill_replicas"]
            yield Moot(names, "there are no prefill replicas")
        readers = self.prefill_replicas or max(self.replicas, self.most_replicas)
        if max(readers, self.small_replicas) == 1:
            yield Moot(["balancing"], "only one replica reads prompts")
        if self.most_replicas <= self.replicas:
            ceiling = ["most_replicas"] if self.most_replicas else []
            why = "the autoscaler is off until the maximum is above the number of replicas"
            yield Moot([*ceiling, "target_load", "cold_start_s"], why)
        if not self.tenant_limit:
            yield Moot(["limiter"], "tenants have no limit")
        if self.regions == 1:
            yield Moot(["failover"], "there is only one region")
        if self.failure == "none":
            yield Moot(["outage_s", "health_check_s", "breaker"], "nothing fails")

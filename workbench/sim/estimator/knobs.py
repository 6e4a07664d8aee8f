"""The assumptions behind an estimate."""

from collections.abc import Iterator
from typing import Literal

from workbench.core.knobset import Moot, knob
from workbench.sim.knobs import ReplicaKnobs

Estimate = Literal["replica", "fleet", "training", "index", "images"]

_REPLICA = (*ReplicaKnobs.specs(), "input", "output", "prefix_hit_rate", "batch")
_PEAK = ("users", "requests_each", "peak_share", "utilisation")
_TRAINING = ("training_trillions", "training_gpus", "zero_stage", "tokens_at_once")
# The knobs that each estimate reads, and what a message calls it.
_READS: dict[Estimate, tuple[tuple[str, ...], str]] = {
    "replica": (_REPLICA, "one replica"),
    "fleet": ((*_REPLICA, *_PEAK, "cache_rate", "spares", "api_tier", "log_days"), "a fleet for text"),
    "training": (("model", "gpu", "flops_share", *_TRAINING), "training"),
    "index": (("million_vectors", "dimensions", "index", "queries_per_s", "machine_gb"), "a vector index"),
    "images": (
        (
            *_PEAK, "gpu", "flops_share", "image_billions", "image_side", "denoising_steps", "guided",
            "draft_share", "shed_share",
        ),
        "an image service",
    ),
}  # fmt: skip


class EstimatorKnobs(ReplicaKnobs):
    # fmt: off
    users: int = knob(
        100_000, "traffic", "Daily active users",
        "People who use the product on one day.", "", 10_000, ge=1, le=10**10)
    requests_each: float = knob(
        3.0, "traffic", "Requests per user",
        "What one user sends in a day.", "", 0.5, ge=0.001, le=100_000)
    input: int = knob(
        3_500, "traffic", "Input",
        "A request's prompt, with its history and passages.", "tokens", 100, ge=1, le=10**7)
    output: int = knob(
        500, "traffic", "Output",
        "A request's answer.", "tokens", 50, ge=1, le=10**6)
    peak_share: float = knob(
        0.1, "traffic", "Peak hour's share",
        "The share of a day's requests that come in its busiest hour. Even traffic would give 0.042.",
        ge=0.04, le=1)
    cache_rate: float = knob(
        0.0, "traffic", "Cache hit rate",
        "The share of requests answered from a cache, without the model.", ge=0, le=0.99)
    prefix_hit_rate: float = knob(
        0.0, "traffic", "Prefix hit rate",
        "The share of input tokens that are in the KV cache already, as a conversation's history is.",
        ge=0, le=0.99)

    batch: int = knob(
        64, "replica", "Batch",
        "Requests that a replica serves at once. 0 is the largest that fits.", ge=0, le=100_000)
    utilisation: float = knob(
        0.7, "cost", "Utilisation at peak",
        "The share of batch slots that are in use at the peak. Queues grow sharply near 1, so leave room.",
        ge=0.05, le=1)
    spares: int = knob(
        1, "cost", "Spare replicas",
        "For a failure or an upgrade at the peak.", ge=0, le=1_000)
    api_tier: Literal["same size", "small", "large"] = knob(
        "small", "cost", "API price",
        "The API to compare with: a hosted open model of the same size, or a tier of our own price list.")
    log_days: int = knob(
        30, "cost", "Log retention",
        "How long prompts and answers are kept.", "days", ge=0, le=3_650)

    training_trillions: float = knob(
        2.0, "training", "Training tokens",
        "All the text that the model is trained on.", "trillions", 0.5, ge=0.000001, le=1_000)
    training_gpus: int = knob(
        256, "training", "Training GPUs",
        "Each takes its own share of every batch: data parallelism.", ge=1, le=10**6)
    zero_stage: int = knob(
        1, "training", "ZeRO stage",
        "What is split among the GPUs, and not copied to each: nothing at 0, the optimiser's state at 1, the "
        "gradients too at 2, and the weights too at 3.",
        ge=0, le=3)
    tokens_at_once: int = knob(
        4_096, "training", "Micro-batch",
        "The tokens that one GPU works on at a time.", "tokens", 1_024, ge=1, le=10**7)
    flops_share: float = knob(
        0.4, "cost", "Model FLOPs utilisation (MFU)",
        "The share of the GPUs' top speed that goes to useful arithmetic. 40% is typical.", ge=0.05, le=1)

    million_vectors: float = knob(
        1_000.0, "vector index", "Vectors",
        "One for each passage.", "millions", 100, ge=0.001, le=10**6)
    dimensions: int = knob(
        768, "vector index", "Dimensions",
        "The length of each vector.", "", 128, ge=8, le=65_536)
    index: Literal["flat", "HNSW", "IVF-PQ"] = knob(
        "HNSW", "vector index", "Index",
        "Flat compares every vector. HNSW walks a graph of neighbours. IVF-PQ compresses each vector to one "
        "byte per eight dimensions.")
    queries_per_s: int = knob(
        2_000, "vector index", "Searches",
        "At the peak. Each goes to every shard.", "per second", 500, ge=1, le=10**8)
    machine_gb: int = knob(
        256, "vector index", "Machine's memory",
        "An index may fill 70% of it.", "GB", 32, ge=1, le=100_000)

    image_billions: float = knob(
        8.0, "images", "Image model",
        "Its size, in parameters.", "billions", 1, ge=0.001, le=1_000)
    image_side: int = knob(
        1_024, "images", "Image side",
        "The model treats each patch of 16 × 16 pixels like one token.", "pixels", 256, ge=64, le=8_192)
    denoising_steps: int = knob(
        30, "images", "Denoising steps",
        "For a full image. A draft takes four, with no guidance.", ge=1, le=1_000)
    guided: bool = knob(
        True, "images", "Classifier-free guidance",
        "Each step runs twice: with the prompt, and without.")
    draft_share: float = knob(
        0.0, "images", "Drafts",
        "The share of images that a model distilled to four steps draws.", ge=0, le=1)
    shed_share: float = knob(
        0.0, "images", "Turned away",
        "The share of the peak hour's images that are refused, or put off until later.", ge=0, le=0.99)
    # fmt: on

    def moot(self) -> Iterator[Moot]:
        if self.gpus == self.pipeline_stages:
            yield Moot(["parallelism", "expert_skew", "overlap"], "no two GPUs share a layer")
        if self.parallelism == "tensor":
            yield Moot(["expert_skew"], "tensor parallelism gives every GPU the same work")
        if self.training_gpus == 1:
            yield Moot(["zero_stage"], "one GPU has no other to split anything with")
        if self.prefix_hit_rate and not int(self.input * self.prefix_hit_rate):
            yield Moot(["prefix_hit_rate"], "that share of the prompt is less than one token")

    def unused_by(self, estimate: Estimate) -> Iterator[Moot]:
        reads, name = _READS[estimate]
        if estimate == "training":
            yield Moot(["gpus"], "training has a knob of its own, training_gpus")
        yield Moot(self.all_but(reads), f"the estimate is of {name}")

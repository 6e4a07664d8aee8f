"""The fleet, and the four kinds of work that it meets."""

from collections.abc import Iterator
from typing import Any, Literal

from workbench.core.knobset import Moot, borrowed, knob
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.knobs import ReplicaKnobs
from workbench.sim.precision import Precision

Workload = Literal["chat", "documents", "reasoning", "agents"]

WORKLOADS: dict[Workload, dict[str, Any]] = {
    "chat": {"input": 1_000, "output": 300},
    "documents": {"input": 8_000, "output": 250},
    "reasoning": {"input": 500, "output": 4_000},
    "agents": {"shared_prefix": 4_096, "tenants": 4, "turns": 8, "input": 1_500, "output": 150, "tool_s": 2},
}


class FrontierKnobs(ReplicaKnobs):
    model: str = borrowed(ReplicaKnobs, "model", "replica", default="llama-3.3-70b")
    gpus: int = borrowed(ReplicaKnobs, "gpus", "replica", default=2, high=64)
    precision: Precision = borrowed(ReplicaKnobs, "precision", "replica", default="fp8")
    # fmt: off
    replicas: int = knob(
        8, "replica", "Replicas",
        "Copies of the model in the whole fleet, however they are split into pools.", ge=2, le=12)
    workload: Workload = knob(
        "documents", "traffic", "Workload",
        "Tokens read and written: chat 1,000 and 300, documents 8,000 and 250, and the same model with "
        "reasoning turned up 500 and 4,000. An agent adds 1,500 and 150 at each of about eight steps.")
    load: float = knob(
        0.8, "traffic", "Load",
        "The arrival rate, as a share of what the fleet could serve if latency did not matter.", "", 0.05,
        ge=0.1, le=1.2)
    # fmt: on
    slo_ttft_s: float = borrowed(ClusterKnobs, "slo_ttft_s", "targets", default=3.0, high=20, step=0.1)
    slo_tpot_ms: int = borrowed(ClusterKnobs, "slo_tpot_ms", "targets", default=35, low=5, high=200, step=5)
    kv_link_gb_per_s: float = borrowed(ClusterKnobs, "kv_link_gb_per_s", "network")
    tool_s: float = borrowed(
        ClusterKnobs,
        "tool_s",
        "traffic",
        default=60.0,
        low=1,
        high=240,
        help="The mean pause between an agent's steps.",
    )
    dram_gb: int = borrowed(ClusterKnobs, "dram_gb", "tiers", default=64, low=16)
    ssd_gb: int = borrowed(ClusterKnobs, "ssd_gb", "tiers", default=2_000, low=250)
    ssd_gb_per_s: float = borrowed(ClusterKnobs, "ssd_gb_per_s", "tiers")
    draft_tokens: int = borrowed(
        ClusterKnobs,
        "draft_tokens",
        "drafts",
        default=3,
        low=1,
        high=8,
        help="How many tokens are guessed ahead, per request and step.",
    )
    acceptance: float = borrowed(ClusterKnobs, "acceptance", "drafts", default=0.7)
    draft_cost: float = borrowed(ClusterKnobs, "draft_cost", "drafts")

    def moot(self) -> Iterator[Moot]:
        yield from super().moot()
        if self.gpus == self.pipeline_stages:
            yield Moot(("parallelism", "overlap", "expert_skew"), "each layer is on one GPU")
        if self.parallelism != "expert":
            yield Moot(("expert_skew",), "only expert parallelism gives GPUs uneven loads")

    def fleet(self, **changes: Any) -> ClusterKnobs:
        shared = {*ReplicaKnobs.specs(), "replicas", "slo_ttft_s", "slo_tpot_ms", "kv_link_gb_per_s"}
        usual: dict[str, Any] = {
            "max_batch_size": 128 * (self.gpus if self.parallelism == "expert" else 1),
            "client_timeout_s": 120,
        }
        return ClusterKnobs(**self.model_dump(include=shared) | usual | changes)


def moot_in(race: str, has_trace: bool = False) -> Iterator[Moot]:
    """The knobs that a race does not read. Each race is named as its tab is."""
    if race != "Split pools":
        yield Moot(("workload",), "this race chooses its own traffic")
    if race in ("KV tiers", "Speculation"):
        yield Moot(("load",), "this race chooses its own traffic")
        yield Moot(("kv_link_gb_per_s",), "this race has one pool, so no KV cache crosses the network")
    if race != "KV tiers":
        yield Moot(("tool_s", *FrontierKnobs.in_group("tiers")), "only the race of KV tiers uses that")
    if race != "Speculation":
        yield Moot(FrontierKnobs.in_group("drafts"), "only the race of speculation has drafts")
    if has_trace:
        yield Moot(("tool_s",), "the trace gives the time of each request")

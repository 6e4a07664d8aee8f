"""What a plan must serve, and what it may use."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from workbench.core.knobset import KnobSet, as_tuple, borrowed, knob
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.estimator.knobs import EstimatorKnobs


class PlannerKnobs(KnobSet):
    model: str = borrowed(EstimatorKnobs, "model", "traffic", default="deepseek-r1")
    # fmt: off
    rate: float = knob(
        40.0, "traffic", "Peak rate",
        "Requests that reach the model in the busiest hour.", "requests/s", 5, ge=0.01, le=100_000)
    # fmt: on
    input: int = borrowed(EstimatorKnobs, "input", "traffic", default=4_000)
    output: int = borrowed(EstimatorKnobs, "output", "traffic")
    spread: float = borrowed(ClusterKnobs, "spread", "traffic")
    prefix_hit_rate: float = borrowed(EstimatorKnobs, "prefix_hit_rate", "traffic")
    slo_ttft_s: float = borrowed(
        ClusterKnobs, "slo_ttft_s", "targets", help="Nine requests in ten must get a first token by then."
    )
    slo_tpot_ms: int = borrowed(ClusterKnobs, "slo_tpot_ms", "targets", default=40, step=5)
    # fmt: off
    gpu_types: Annotated[tuple[str, ...], BeforeValidator(as_tuple)] = knob(
        (), "choices", "GPUs to consider",
        "Kinds of GPU to try. With none chosen, all are considered.", max_length=32)
    least_precision: Literal["bf16", "fp8", "fp4"] = knob(
        "fp8", "choices", "Least precision",
        "Fewer bits are cheaper, but only your own evaluation can say what they cost in quality. A "
        "checkpoint's own format is always allowed.")
    pools: Literal["either", "one", "split"] = knob(
        "either", "choices", "Pools",
        "One pool mixes chunks of prompts with decoding. Split pools give each phase its own GPUs.")
    utilisation: float = knob(
        0.8, "choices", "Utilisation at peak",
        "How busy to run, as a share of the rate at which the targets would only just be met. The rest is "
        "kept for bursts.",
        ge=0.1, le=1)
    margin: float = knob(
        0.0, "choices", "Latency margin",
        "Plan to beat both targets by this share. Lower utilisation buys more replicas, whereas a margin can "
        "also buy faster ones.",
        "", 0.05, ge=0, le=0.9)
    # fmt: on

    @property
    def allowed_ttft_s(self) -> float:
        return self.slo_ttft_s * (1 - self.margin)

    @property
    def allowed_tpot_s(self) -> float:
        return self.slo_tpot_ms / 1000 * (1 - self.margin)

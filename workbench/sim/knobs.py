"""The knobs that say what one replica is. The estimator and the cluster share them."""

from workbench.core.knobset import KnobSet, knob
from workbench.sim.hardware import Hardware
from workbench.sim.placement import Parallelism
from workbench.sim.precision import KvPrecision, Precision
from workbench.sim.roofline import Deployment


class ReplicaKnobs(KnobSet):
    # fmt: off
    model: str = knob(
        "llama-3.1-8b", "replica", "Model",
        "The model to serve. Its sizes come from hardware.toml.", max_length=4096)
    gpu: str = knob(
        "h100-80gb", "replica", "GPU",
        "The kind of GPU. Its memory, speed and price come from hardware.toml.", max_length=200)
    gpus: int = knob(
        1, "replica", "GPUs per replica",
        "A replica is one copy of the model. A model that is too large for one GPU is split over several.",
        ge=1, le=512)
    parallelism: Parallelism = knob(
        "tensor", "replica", "Parallelism",
        "How the model is split. Tensor gives each GPU a slice of every layer. Expert, for a mixture of "
        "experts, gives each GPU whole experts and its own share of the requests.")
    pipeline_stages: int = knob(
        1, "replica", "Pipeline stages",
        "Each stage is a group of GPUs that holds some of the layers. More stages add memory and throughput, "
        "but do not make one request any faster.",
        ge=1, le=16)
    precision: Precision = knob(
        "fp16", "replica", "Precision",
        "The number format of the weights, named by its bits. Auto is the one that the model was published "
        "in. A GPU that supports fp8 or fp4 also computes faster in it.")
    kv_precision: KvPrecision = knob(
        "auto", "replica", "KV cache precision",
        "The number format of the KV cache. Auto is what the checkpoint asks for, or fp8 if you chose fp8 or "
        "fp4 weights, and otherwise fp16.")
    expert_skew: float = knob(
        0.3, "replica", "Expert skew",
        "How unevenly tokens pick experts: the standard deviation of their load, divided by its mean. "
        "Extra copies of the busiest experts lower it.",
        "", 0.1, ge=0, le=3)
    overlap: bool = knob(
        False, "replica", "Overlap communication",
        "One half of the batch computes while the other half's tokens travel between GPUs.")
    # fmt: on

    def deployment(self, hardware: Hardware, slots: int = 0) -> Deployment:
        return Deployment(
            hardware.model(self.model),
            hardware.gpu(self.gpu),
            self.gpus,
            self.precision,
            self.pipeline_stages,
            self.kv_precision,
            self.parallelism,
            slots,
            expert_skew=self.expert_skew,
            overlap=self.overlap,
        )

"""Training with Adam in mixed precision: 16 bytes per parameter, and six FLOPs per parameter and token.

Memory. Each parameter has a 16-bit weight and a 16-bit gradient. The optimiser keeps three 32-bit numbers
for it: a master copy of the weight, and Adam's two running means. That is 2 + 2 + 12 bytes, eight times what
serving needs. Plain data parallelism keeps all of it on every GPU. ZeRO shards it among them: stage 1 the
optimiser's state, stage 2 the gradients too, and stage 3 the weights as well.

Time. The forward pass does 2 FLOPs per parameter and token. The backward pass does twice that, since it finds
gradients for both the activations and the weights. So:

    GPU-hours = 6 * active parameters * tokens / (peak FLOPs per second * share achieved) / 3,600

The share achieved is called model FLOPs utilisation (MFU). The number of GPUs is not in the formula: more of
them buy an earlier date, and more frequent failures, at the same price.
"""

from typing import NamedTuple

from workbench.core.formatting import counted
from workbench.core.formatting import quantity as q
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.printing import per_hour, share
from workbench.sim.estimator.sheet import Sheet
from workbench.sim.hardware import Gpu
from workbench.sim.placement import RESERVED_BYTES
from workbench.sim.shape import Shape


class _State(NamedTuple):
    key: str
    title: str
    bytes_per_parameter: int
    sharded_from_stage: int


_STATES = (
    _State("weights_bytes", "Weights", 2, 3),
    _State("gradients_bytes", "Gradients", 2, 2),
    _State("optimiser_bytes", "Optimiser", 12, 1),
)
_LAYER_BYTES = 34  # one layer's activations, for each token and unit of width
# Meta's Llama 3 paper reports 419 unplanned interruptions in 54 days, on 16,384 GPUs.
_GPU_HOURS_PER_FAILURE = 16_384 * 54 * 24 / 419


def estimate_training(knobs: EstimatorKnobs, shape: Shape, gpu: Gpu) -> Sheet:
    knobs.notice_ignored(*knobs.unused_by("training"))
    sheet = Sheet()
    needed = _memory(sheet, knobs, shape)
    if needed > gpu.memory_bytes:
        sheet.problem = (
            f"It does not fit: each GPU needs {q(needed, 'B')} and has {q(gpu.memory_bytes, 'B')} "
            f"({gpu.memory_gib:g} GiB). Use a higher ZeRO stage, more GPUs or a smaller micro-batch."
        )
        return sheet
    _communication(sheet, knobs, shape)
    _time_and_cost(sheet, knobs, shape, gpu)
    return sheet


def _memory(sheet: Sheet, knobs: EstimatorKnobs, shape: Shape) -> float:
    """On each GPU."""
    for key, title, size, sharded_from_stage in _STATES:
        shards = knobs.training_gpus if knobs.zero_stage >= sharded_from_stage else 1
        formula = f"{q(shape.parameters)} parameters × {size} bytes ÷ {counted(shards, 'shard')}"
        sheet.add(key, title, formula, shape.parameters * size / shards, "B")

    # With checkpointing, each layer keeps its input alone, and one layer at a time is recomputed.
    tokens = knobs.tokens_at_once
    width = shape.hidden_size
    layers = shape.num_hidden_layers
    formula = f"{tokens:,} tokens × {width:,} wide × (2 bytes × {layers} checkpoints + {_LAYER_BYTES} bytes)"
    sheet.add("activations_bytes", "Activations", formula, tokens * width * (2 * layers + _LAYER_BYTES), "B")

    parts = [*(line.value for line in sheet.lines.values()), RESERVED_BYTES]
    formula = " + ".join(q(part, "B") for part in parts) + " reserved"
    return sheet.add("bytes_per_gpu", "On each GPU", formula, sum(parts), "B")


def _communication(sheet: Sheet, knobs: EstimatorKnobs, shape: Shape) -> None:
    """An all-reduce is two passes round a ring of GPUs: a reduce-scatter, and then an all-gather."""
    gpus = knobs.training_gpus
    passes = 3 if knobs.zero_stage == 3 else 2  # stage 3 must also gather the weights again, going backward
    formula = f"{passes} passes × {q(shape.parameters)} × 2 bytes × (1 − 1 ÷ {gpus:,})"
    sent = passes * shape.parameters * 2 * (1 - 1 / gpus)
    sheet.add("sent_bytes", "Each GPU sends, per step", formula, sent, "B")


def _time_and_cost(sheet: Sheet, knobs: EstimatorKnobs, shape: Shape, gpu: Gpu) -> None:
    gpus = knobs.training_gpus
    tokens = knobs.training_trillions * 1e12
    formula = f"6 × {q(shape.active_parameters)} active parameters × {q(tokens)} tokens"
    flops = sheet.add("flops", "Arithmetic", formula, 6 * shape.active_parameters * tokens, "FLOPs")

    hours = flops / (gpu.teraflops * 1e12 * knobs.flops_share) / 3600
    formula = f"{q(flops)} ÷ ({q(gpu.teraflops * 1e12)} FLOPs/s × {share(knobs.flops_share)}) ÷ 3,600 s"
    sheet.add("gpu_hours", "GPU-hours", formula, hours, counts_gpus=True)
    sheet.add("gpus", "GPUs", counted(gpus, "GPU"), gpus, counts_gpus=True)
    sheet.add("days", "Time", f"{q(hours)} ÷ {counted(gpus, 'GPU')} ÷ 24", hours / gpus / 24, "days")
    formula = f"{q(hours)} × {per_hour(gpu.dollars_per_hour)}"
    sheet.add("dollars", "Cost", formula, hours * gpu.dollars_per_hour, "$")

    # Any one GPU's failure stops the whole run, so failures come as much more often as there are GPUs.
    formula = f"{q(_GPU_HOURS_PER_FAILURE, 'hours')} for one GPU ÷ {counted(gpus, 'GPU')}"
    title = "Time between failures, at Llama 3's rate"
    sheet.add("failure_hours", title, formula, _GPU_HOURS_PER_FAILURE / gpus, "hours")

"""Training with Adam in mixed precision: 16 bytes a parameter, and six operations a parameter and token."""

from workbench.core.formatting import counted
from workbench.core.formatting import quantity as q
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.sheet import Sheet
from workbench.sim.hardware import Gpu
from workbench.sim.placement import RESERVED_BYTES
from workbench.sim.shape import Shape

# The bytes of each for a parameter, and the ZeRO stage from which it is sharded.
STATES = {"Weights": (2, 3), "Gradients": (2, 2), "Optimiser": (12, 1)}
_LAYER_BYTES = 34  # one layer's activations, for each token and unit of width
# Meta's Llama 3 paper reports 419 unplanned interruptions in 54 days, on 16,384 GPUs.
_GPU_HOURS_A_FAILURE = 16_384 * 54 * 24 / 419


def estimate_training(knobs: EstimatorKnobs, shape: Shape, gpu: Gpu) -> Sheet:
    sheet = Sheet()
    gpus = knobs.training_gpus
    for title, (size, sharded_from) in STATES.items():
        shards = gpus if knobs.zero_stage >= sharded_from else 1
        formula = f"{q(shape.parameters)} parameters × {size} bytes ÷ {counted(shards, 'shard')}"
        sheet.add(f"{title.lower()}_bytes", title, formula, shape.parameters * size / shards, "B")
    # With checkpointing, each layer keeps its input alone, and one layer at a time is recomputed.
    tokens = knobs.tokens_at_once
    width = shape.hidden_size
    layers = shape.num_hidden_layers
    formula = f"{tokens:,} tokens × {width:,} wide × (2 bytes × {layers} checkpoints + {_LAYER_BYTES} bytes)"
    sheet.add("activations_bytes", "Activations", formula, tokens * width * (2 * layers + _LAYER_BYTES), "B")
    parts = [*(line.value for line in sheet.lines.values()), RESERVED_BYTES]
    formula = " + ".join(q(part, "B") for part in parts) + " reserved"
    if (needed := sheet.add("bytes_per_gpu", "On each GPU", formula, sum(parts), "B")) > gpu.memory_bytes:
        sheet.problem = (
            f"It does not fit: each GPU needs {q(needed, 'B')} and has {q(gpu.memory_bytes, 'B')}. "
            "Use a higher ZeRO stage, more GPUs or a smaller micro-batch."
        )
        return sheet

    passes = 3 if knobs.zero_stage == 3 else 2  # stage 3 must also gather the weights again, going backward
    formula = f"{passes} passes × {q(shape.parameters)} × 2 bytes × (1 − 1 ÷ {gpus:,})"
    sent = passes * shape.parameters * 2 * (1 - 1 / gpus)
    sheet.add("sent_bytes", "Each GPU sends, a step", formula, sent, "B")
    read = knobs.training_trillions * 1e12
    formula = f"6 × {q(shape.active_parameters)} active parameters × {q(read)} tokens"
    flops = sheet.add("flops", "Arithmetic", formula, 6 * shape.active_parameters * read, "FLOPs")
    formula = f"{q(flops)} ÷ ({q(gpu.teraflops * 1e12)} FLOPs/s × {knobs.flops_share:.0%}) ÷ 3,600 s"
    hours = flops / (gpu.teraflops * 1e12 * knobs.flops_share) / 3600
    sheet.add("gpu_hours", "GPU-hours", formula, hours)
    sheet.add("gpus", "GPUs", counted(gpus, "GPU"), gpus)
    sheet.add("days", "Time", f"{q(hours)} ÷ {counted(gpus, 'GPU')} ÷ 24", hours / gpus / 24, "days")
    sheet.add(
        "dollars", "Cost", f"{q(hours)} × ${gpu.dollars_per_hour:.2f}", hours * gpu.dollars_per_hour, "$"
    )
    formula = f"{q(_GPU_HOURS_A_FAILURE, 'hours')} for one GPU ÷ {counted(gpus, 'GPU')}"
    sheet.add(
        "failure_hours",
        "Time between failures, at Llama 3's rate",
        formula,
        _GPU_HOURS_A_FAILURE / gpus,
        "hours",
    )
    return sheet

"""One replica: its memory, its largest batch, and its speed.

This is the estimate that an interview asks for, in the order in which to give it:

1. Weights: parameters * bytes per weight.
2. KV cache: what the weights leave, over the bytes of one request, is the largest batch.
3. A decode step: read the weights once, and every request's cache. That time is the TPOT (time per output
   token), since each stream gains one token per step.
4. Prefill: 2 * active parameters * prompt tokens, over the FLOPs per second. That is the least TTFT (time to
   first token).
5. Throughput: batch * output tokens, over the time for all the prompts and all the steps.

The figures come from `placement` and `roofline`. This module writes out the working beside each.
"""

import contextlib
import math

from workbench.core.errors import InvalidInput
from workbench.core.formatting import counted
from workbench.core.formatting import quantity as q
from workbench.core.knobset import already_told
from workbench.engine.work import Work
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.printing import given, precisely, share
from workbench.sim.estimator.sheet import Sheet
from workbench.sim.hardware import Hardware
from workbench.sim.machine import batch_s
from workbench.sim.placement import RESERVED_BYTES, Weights
from workbench.sim.roofline import Deployment, StepTime


def estimate_serving(knobs: EstimatorKnobs, replica: Deployment) -> Sheet:
    knobs.notice_ignored(*knobs.unused_by("replica"))
    sheet = Sheet()
    length = knobs.input + knobs.output
    if length > replica.max_context:
        raise InvalidInput(f"A request has {length:,} tokens, and the model reads {replica.max_context:,}.")
    _weights(sheet, replica)
    _memory(sheet, replica, length)
    largest = int(sheet["largest_batch"])
    if largest < max(1, knobs.batch):
        raise InvalidInput(
            f"A batch of {max(1, knobs.batch):,} does not fit: the KV cache has room for {largest:,} "
            f"requests of {length:,} tokens. Use a smaller batch, more GPUs or fewer bits."
        )
    batch = knobs.batch or largest
    sheet.add("batch", "Batch", f"{batch:,} {'chosen' if knobs.batch else 'that fit'}", batch, "requests")
    if replica.shape.expert_layers:
        _experts(sheet, replica, batch / min(batch, replica.stages))
    _speeds(sheet, replica)
    _decode_step(sheet, replica, batch, knobs.input + knobs.output / 2)
    _whole_requests(sheet, replica, batch, knobs)
    return sheet


@already_told()
def batch_sweep(knobs: EstimatorKnobs, replica: Deployment) -> list[Sheet]:
    """Doubling, up to the largest that fits."""
    largest = estimate_serving(knobs.replace(batch=0), replica)
    doubling = [2**power for power in range(17) if 2**power < largest["batch"] / 1.3]
    return [*(estimate_serving(knobs.replace(batch=batch), replica) for batch in doubling), largest]


def _weights(sheet: Sheet, replica: Deployment) -> None:
    shape = replica.shape
    if shape.expert_layers:
        one = shape.expert_parameters
        rest = shape.parameters - replica.weights[0].parameters
        formula = f"{shape.num_local_experts} experts × {q(one)} over all layers + {q(rest)} others"
        sheet.add("parameters", "Parameters", formula, shape.parameters)
        rest = shape.active_parameters - shape.num_experts_per_tok * one
        formula = f"{counted(shape.num_experts_per_tok, 'expert')} × {q(one)} + {q(rest)} others"
    else:
        formula = " + ".join(f"{q(part.parameters)} {part.name}" for part in replica.weights)
        sheet.add("parameters", "Parameters", formula, shape.parameters)
        formula = (
            f"{q(shape.parameters)} − {q(shape.parameters - shape.active_parameters)} that are only looked up"
        )
    sheet.add("active_parameters", "Active parameters per token", formula, shape.active_parameters)
    if len({(part.bytes_each, part.copies) for part in replica.weights}) == 1:
        formula = f"{q(shape.parameters)} parameters × {replica.weights[0].bytes_each:.5g} bytes"
    else:
        formula = " + ".join(map(_bytes_of, replica.weights))
    sheet.add("weight_bytes", "Weights", formula, replica.weight_bytes, "B")


def _bytes_of(part: Weights) -> str:
    formula = f"{q(part.parameters)} {part.name} × {part.bytes_each:.5g} bytes"
    if part.copies > 1:
        formula += f" × {part.copies} copies"
    return formula


def _memory(sheet: Sheet, replica: Deployment, length: int) -> None:
    shape = replica.shape

    # What one request holds.
    token = replica.kv_bytes_per_token
    sheet.add("kv_bytes_per_token", "KV cache per token", _kv_per_token(replica), token, "B")
    if fixed := replica.fixed_bytes(length):
        held = []
        if shape.sliding_layers:
            in_window = min(length, shape.sliding_window)
            held.append(f"{in_window:,} tokens in the window × {q(replica.window_bytes_per_token, 'B')}")
        if shape.linear_layers:
            held.append(f"{q(shape.state_bytes, 'B')} of state in the linear layers")
        sheet.add("fixed_bytes_per_request", "Fixed memory per request", " + ".join(held), fixed, "B")

    # How many of those fit.
    gpu = replica.gpu
    title = "Memory of one GPU"
    # Once its memory has been edited, the data sheet's figure no longer describes it.
    if gpu.sold_as_gb and math.isclose(gpu.sold_as_gb, gpu.memory_gib, rel_tol=0.02):
        title += f", sold as {gpu.sold_as_gb:g} GB"
    formula = f"{given(gpu.memory_gib)} GiB × {2**30 / 1e9:.4g} GB per GiB"
    sheet.add("gpu_memory_bytes", title, formula, gpu.memory_bytes, "B")

    def left(memory: float, weights: float) -> float:
        return replica.gpus * (memory - RESERVED_BYTES) - weights

    sizes = (replica.gpu.memory_bytes, "B"), (replica.weight_bytes, "B")
    memory, weights = precisely(left, *sizes, within=0.005)
    formula = f"{counted(replica.gpus, 'GPU')} × ({memory} − {q(RESERVED_BYTES, 'B')} reserved) − {weights}"
    sheet.add("kv_room_bytes", "Room for KV cache", formula, replica.kv_room_bytes, "B")
    formula = requests_that_fit(replica, length)
    if replica.attention_copies > 1:
        formula = f"{replica.attention_copies} GPUs × {formula}"
    sheet.add("largest_batch", "Largest batch", formula, replica.largest_batch(length), "requests")


def requests_that_fit(replica: Deployment, length: int) -> str:
    """The working for one GPU if each has requests of its own, and otherwise for the whole replica."""

    def fitting(room: float, token: float, fixed: float) -> int:
        return math.floor(room / (length * token + fixed))

    sizes = replica.kv_room_bytes / replica.attention_copies, replica.kv_bytes_per_token
    fixed_bytes = replica.fixed_bytes(length)
    room, token, fixed = precisely(fitting, *((size, "B") for size in (*sizes, fixed_bytes)))
    request = f"{length:,} tokens × {token}"
    if fixed_bytes:
        request += f" + {fixed}"
    return f"⌊{room} ÷ ({request})⌋"


def _kv_per_token(replica: Deployment) -> str:
    shape = replica.shape
    full = shape.full
    heads = replica.kv_heads_held(full)
    layers = f"{full.layers} layers"
    if full.layers < shape.num_hidden_layers:
        layers += " that keep every token"
    if shape.kv_lora_rank:
        formula = f"{layers} × {full.values} latent values"
        if heads > 1:
            formula += f" × {heads} copies"
    else:
        formula = f"2 for key and value × {layers} × {heads} KV heads × {full.values // 2} values"
    formula += f" × {replica.kv_value_bytes} bytes"
    if shape.index_topk:
        formula += f" + {q(replica.index_bytes_per_token, 'B')} for the indexer"
    return formula


def _experts(sheet: Sheet, replica: Deployment, streams: float) -> None:
    shape = replica.shape
    gpus = replica.attention_copies
    experts = shape.num_local_experts
    picked = shape.num_experts_per_tok
    formula = f"{experts} experts × (1 − (1 − {picked} ÷ {experts}) ^ {streams:,.6g} tokens)"
    sheet.add(
        "experts_touched", "Experts that a step reads", formula, shape.experts_used(streams), "of a layer"
    )
    if gpus > 1:
        mean = streams * picked / gpus
        busiest = replica.expert_imbalance(streams)
        formula = f"{q(mean * busiest)} picks for the busiest GPU ÷ {q(mean)} for the mean one"
        sheet.add("expert_imbalance", "Uneven load", formula, busiest, "times")
        sent = sum(replica.all_to_all_bytes(1))
        tokens = max(1, streams / gpus)
        formula = f"{q(tokens)} tokens × {q(sent, 'B')} out and back over all layers"
        sheet.add("all_to_all_bytes", "Sent between experts, per GPU and step", formula, tokens * sent, "B")


def _speeds(sheet: Sheet, replica: Deployment) -> None:
    """The two roofs: bandwidth and arithmetic."""
    gpus = counted(replica.ways, "GPU")
    peak = q(replica.gpu.memory_gb_per_s * 1e9, "B")
    formula = f"{gpus} × {peak} × {share(replica.losses.memory_share)} achieved"
    sheet.add("bytes_per_s", "Memory read per second", formula, replica.bytes_per_s, "B")
    formula = f"{gpus} × {q(replica.operations_per_s / replica.ways)} achieved by each"
    sheet.add("operations_per_s", "Arithmetic per second", formula, replica.operations_per_s, "FLOPs")


def _decode_step(sheet: Sheet, replica: Deployment, batch: int, context: float) -> None:
    """`context` is that of the mean step, which comes half-way through the answer."""
    shape = replica.shape
    bandwidth = replica.bytes_per_s
    arithmetic = replica.operations_per_s
    step = replica.step_time(Work.decode(batch, context))
    streams = batch / min(batch, replica.stages)  # in one pipeline stage at a time

    # The weights, which the batch shares.
    unpacking_s = _reading_weights(sheet, replica, streams)

    # The KV cache, which it does not.
    kv_read_s = replica.kv_read_s(Work.decode(streams, context))
    idling = max(1, replica.attention_copies / streams)  # a request's cache is on one GPU, which reads alone
    if replica.fixed_bytes(context) or shape.index_topk:
        each = q(kv_read_s * bandwidth / streams / idling, "B")
    else:
        each = f"{given(context)} tokens × {q(replica.kv_bytes_per_token, 'B')}"
    formula = f"{q(streams, digits=4)} × {each} ÷ {q(bandwidth, 'B')}/s achieved"
    if idling > 1:
        formula += f" × {idling:.4g} for the GPUs that have no request"
    sheet.add("kv_read_s", "Reading a step's KV cache", formula, kv_read_s, "s")
    formula = f"{q(kv_read_s, 's')} to read it + {q(step.attention - kv_read_s, 's')} for scores and softmax"
    sheet.add("attention_s", "A step's attention", formula, step.attention, "s")

    # The arithmetic, and how far it falls short of the rule of two FLOPs per parameter and token.
    operations = 2 * shape.active_parameters * streams
    formula = (
        f"2 × {q(shape.active_parameters)} active parameters × "
        f"{q(streams, 'tokens')} ÷ {q(arithmetic)} FLOPs/s achieved"
    )
    slowed = step.arithmetic * arithmetic / operations
    if abs(slowed - 1) > 0.001:
        cause = "routing and small batches per expert, as fitted" if shape.expert_layers else "mixed formats"
        formula += f" × {slowed:,.4g} for {cause}"
    sheet.add("arithmetic_s", "A step's arithmetic", formula, step.arithmetic, "s")

    formula = f"{q(step.overhead, 's')} to launch kernels + {q(step.communication, 's')} between GPUs"
    sheet.add("step_overhead_s", "A step's overheads", formula, step.overhead + step.communication, "s")
    sheet.add("decode_step_s", "A decode step", sum_of(step, unpacking_s), step.total, "s")


def _reading_weights(sheet: Sheet, replica: Deployment, streams: float) -> float:
    """Gives the time for unpacking, which is no part of the bytes that are read."""
    title = "Weights that a step reads"
    gpus = replica.attention_copies
    if gpus > 1:
        title = "Weights that the busiest GPU reads in a step"
    bandwidth = replica.bytes_per_s / gpus
    achieved = f"{q(bandwidth, 'B')}/s achieved"
    counts = [count / gpus for count in replica.parameters_read(streams)]
    read = list(zip(replica.weights, counts, strict=True))

    if len({part.bytes_each for part in replica.weights}) == 1:
        formula = f"{q(sum(counts))} parameters × {replica.weights[0].bytes_each:.5g} bytes"
    else:
        formula = " + ".join(f"{q(count)} {part.name} × {part.bytes_each:.5g} bytes" for part, count in read)
    size = sum(count * part.bytes_each for part, count in read)
    sheet.add("weights_read_bytes", title, formula, size, "B")
    formula = f"{q(size, 'B')} ÷ {achieved}"
    sheet.add("weights_read_s", "Reading a step's weights", formula, size / bandwidth, "s")

    packed = sum(count for part, count in read if replica.must_unpack(part))
    if not packed:
        return 0
    penalty = replica.losses.unpacking_share
    formula = f"{q(packed)} weights ÷ {achieved} × {penalty} as a fitted penalty"
    return sheet.add("unpacking_s", "Unpacking them to 16 bits", formula, packed * penalty / bandwidth, "s")


def _whole_requests(sheet: Sheet, replica: Deployment, batch: int, knobs: EstimatorKnobs) -> None:
    input = knobs.input
    output = knobs.output
    reused = int(input * knobs.prefix_hit_rate)
    title = "Prefill of one prompt"
    if reused:
        title += f", with {reused:,} tokens cached"
    prompt = replica.step_time(Work.prefill(1, input, reused))
    sheet.add("ttft_s", title, sum_of(prompt), prompt.total, "s")

    # Prefill writes each answer's first token, so there is one step fewer than there are tokens.
    whole_s = batch_s(replica, batch, input, output, reused)
    prefill_s = replica.step_s(Work.prefill(batch, input, reused))
    steps = f"{counted(output - 1, 'step')} × {q(sheet['decode_step_s'], 's')}"
    formula = f"{q(prefill_s, 's')} for all prompts + {steps}"
    sheet.add("request_s", "A batch, start to end", formula, whole_s, "s")
    formula = f"{counted(batch, 'request')} × {counted(output, 'token')} ÷ {q(whole_s, 's')}"
    sheet.add("output_tokens_per_s", "Throughput", formula, batch * output / whole_s, "output tokens/s")


def sum_of(time: StepTime, unpacking_s: float = 0) -> str:
    """A step's time, as the formula that adds up its parts."""
    parts = {name: q(seconds, "s") for name, seconds in time._asdict().items() if seconds}
    weights = f"{parts.pop('weights_read')} weights"
    if unpacking_s:
        weights = f"{q(time.weights_read - unpacking_s, 's')} weights + {q(unpacking_s, 's')} unpacking"
    slower = f"max({weights}, {parts.pop('arithmetic')} arithmetic)"
    return " + ".join([slower, *(f"{seconds} {name}" for name, seconds in parts.items())])


@already_told()
def nearest_that_works(knobs: EstimatorKnobs, hardware: Hardware) -> EstimatorKnobs:
    """Shorten the prompt to the model's context, then add GPUs. If nothing helps, the knobs as they are."""
    room = hardware.model(knobs.model).max_position_embeddings - knobs.output
    shortened = knobs.replace(input=max(1, min(knobs.input, room)))
    for gpus in (knobs.gpus, *(2**power for power in range(7) if 2**power > knobs.gpus)):
        with contextlib.suppress(InvalidInput):
            tried = shortened.replace(gpus=gpus)
            estimate_serving(tried, tried.deployment(hardware))
            return tried
    return knobs

"""How fast the engine goes, and how close that is to what this machine can do."""

import time
from collections.abc import Callable, Iterator
from statistics import median

import torch

from workbench.engine.harness import Harness, engine_for, fixed_length, run_to_end, time_steps
from workbench.engine.kernels.quantise import BITS
from workbench.engine.model import Llama
from workbench.engine.policies import ContinuousBatching
from workbench.labs.decoding.knobs import DecodingKnobs, ThroughputKnobs
from workbench.labs.decoding.results import Roofline, StepCost, Throughput

_CONTEXT = 16


def throughput(harness: Harness, knobs: ThroughputKnobs) -> Iterator[Throughput]:
    model = harness.model(knobs.model)
    requests = [fixed_length(p, knobs.output) for p in harness.prompts(model, [knobs.input] * knobs.batch)]
    engine = engine_for(model, requests)
    run_to_end(engine, [fixed_length(requests[0].prompt[:16], 1)])
    runs = [run_to_end(engine, requests) for _ in range(knobs.runs)]

    every_step = [timed for steps in runs for timed in steps]
    full = [timed.seconds for timed in every_step if timed.decodes and len(timed.step.work) == knobs.batch]
    step_s = median(full) if full else None
    run_s = median(sum(timed.seconds for timed in steps) for steps in runs)
    prefill_s = median(sum(timed.seconds for timed in steps if not timed.decodes) for steps in runs)
    mean_context = knobs.input + knobs.output // 2
    read = _bytes_read(model, knobs.batch * mean_context)
    yield Throughput(
        hardware=str(engine.facts),
        output_tokens_per_s=knobs.batch * knobs.output / run_s,
        prefill_tokens_per_s=knobs.batch * knobs.input / prefill_s,
        decode_step_s=step_s,
        bandwidth_gb_per_s=read / step_s / 1e9 if step_s else None,
    )


def roofline(harness: Harness, knobs: DecodingKnobs) -> Iterator[Roofline | str]:
    """Like the roof, each point is the best of several tries."""
    yield "Measuring this machine's memory and arithmetic"
    model = harness.model(knobs.subject, knobs.weights)
    facts = engine_for(model, [fixed_length([0], 1)]).facts
    result = Roofline(str(facts), _peak_bandwidth(model), _peak_arithmetic(model))
    whole_prompts = ContinuousBatching(max_batch=64)
    for batch in (1, 2, 4, 8, 16, 32):
        requests = [fixed_length(prompt, 14) for prompt in harness.prompts(model, [_CONTEXT] * batch)]
        seconds = min(s.seconds for s in time_steps(model, requests, whole_prompts) if s.decodes)
        result.steps.append(_cost(model, "decode", batch, seconds))
        yield result
    for prompt in harness.prompts(model, [16, 64, 256]):
        seconds = min(
            time_steps(model, [fixed_length(prompt, 1)], whole_prompts)[0].seconds for _ in range(3)
        )
        result.steps.append(_cost(model, "prefill", len(prompt), seconds))
        yield result


def _cost(model: Llama, phase: str, tokens: int, seconds: float) -> StepCost:
    """Each weight is a multiply and an add for each token. Prefill needs logits for its last token only."""
    config = model.config
    if phase == "decode":  # one token for each request, which attends to its whole context
        rows_of_logits = tokens
        kv_tokens = tokens * _CONTEXT
        pairs = tokens * _CONTEXT
    else:  # one prompt, in which each token attends to those before it
        rows_of_logits = 1
        kv_tokens = tokens
        pairs = tokens * tokens // 2
    head = config.vocabulary * config.width
    weights = (model.multiplied_weights - head) * tokens + head * rows_of_logits
    attention = 2 * pairs * config.layers * config.heads * config.head_size  # for keys, and for values
    return StepCost(phase, tokens, seconds, 2 * (weights + attention), _bytes_read(model, kv_tokens))


def _bytes_read(model: Llama, kv_tokens: int) -> int:
    return (
        model.weight_bytes + kv_tokens * model.config.kv_values_per_token * model.kernels.cache_dtype.itemsize
    )


def _peak_bandwidth(model: Llama) -> float:
    """The faster of two ways to read more than any cache holds: a plain sum, and the model's kernel."""
    numbers = torch.ones(2**26, device=model.kernels.device)
    linear = model.kernels.linear(
        numbers.view(-1, 1024).expand(3, -1, -1).flatten(0, 1), BITS.get(model.precision)
    )
    row = torch.ones(1, 1024, device=numbers.device, dtype=model.kernels.activation_dtype)
    return max(numbers.nbytes / _fastest(numbers.sum), linear.bytes / _fastest(lambda: linear.multiply(row)))


def _peak_arithmetic(model: Llama) -> float:
    """The model's own kernel, on weights small enough to stay in the processor's cache."""
    size = 512 if model.kernels.device.type == "cpu" else 8192
    linear = model.kernels.linear(torch.randn(size, size), BITS.get(model.precision))
    rows = torch.randn(size, size, device=model.kernels.device, dtype=model.kernels.activation_dtype)
    return 2 * size**3 / _fastest(lambda: linear.multiply(rows), tries=40)


def _fastest(work: Callable[[], torch.Tensor], tries: int = 6) -> float:
    best = float("inf")
    for _ in range(tries):
        began = time.perf_counter()
        work().flatten()[0].item()  # waits for a GPU to finish
        best = min(best, time.perf_counter() - began)
    return best

"""Time steps of many sizes, for the simulator to fit its step times to."""

import random
from collections.abc import Iterator

from workbench.engine.blocks import BLOCK_SIZE
from workbench.engine.harness import Harness, fixed_length, time_steps
from workbench.engine.loading import kv_cache_bytes
from workbench.engine.policies import ChunkedPrefill
from workbench.sim.calibrated import Timings

# Requests, their longest prompt, and the token budget. Each batch drains through every size.
_BATCHES = ((1, 32, 256), (12, 24, 48), (2, 512, 256), (4, 96, 128), (24, 8, 64), (3, 160, 32))
_ROUNDS = 2


def calibrate(harness: Harness) -> Iterator[Timings | str]:
    yield "Loading the model"
    model = harness.model("small")
    rng = random.Random(0)
    time_steps(model, [fixed_length(harness.prompts(model, [16])[0], 2)])  # the first step of all is slow
    steps = []
    for number, (count, longest, budget) in enumerate(_BATCHES * _ROUNDS, start=1):
        yield f"Timing this machine's steps, batch {number} of {len(_BATCHES) * _ROUNDS}"
        prompts = harness.prompts(model, [rng.randint(longest // 2, longest) for _ in range(count)])
        requests = [fixed_length(prompt, rng.randint(4, 24)) for prompt in prompts]
        timed = time_steps(model, requests, ChunkedPrefill(max_batch=count, token_budget=budget))
        steps += [(one.step.size, one.seconds) for one in timed if one.step.size]
    kv_tokens = kv_cache_bytes(model, harness.settings) // model.block_bytes * BLOCK_SIZE
    hardware = f"{model.kernels.device}, {model.precision}, kernels in {model.kernels.name}"
    yield Timings(hardware, kv_tokens, model.config.max_context, steps)

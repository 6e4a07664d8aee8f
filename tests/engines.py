"""Run an engine in the test's own process, and get transformers' answer to compare with."""

import math
from collections import defaultdict

import pytest
import torch
from support import require
from transformers import AutoModelForCausalLM

from workbench.engine.engine import Engine
from workbench.engine.loading import load_model
from workbench.engine.messages import Piece
from workbench.engine.policies import ChunkedPrefill
from workbench.settings import Settings

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
PRETEND_GPU = "pretend cuda"  # conftest.py runs such a test inside `pretend_gpu`
BACKENDS = ["torch", "native", PRETEND_GPU, pytest.param("cuda", marks=needs_gpu)]


def load(folder, backend=None, precision="float32"):
    device = "cuda" if backend in ("cuda", PRETEND_GPU) else "cpu"
    kernels = "torch" if backend == "torch" else "auto"
    model = load_model(folder, Settings(device=device, kernels=kernels, precision=precision))
    require(backend != "native" or model.kernels.name.startswith("LLVM"), "this CPU has no kernels of ours")
    return model


def make_engine(folder, policy=None, backend=None, blocks=128, precision="float32", **options):
    model = load(folder, backend, precision)
    engine = Engine(model, policy or ChunkedPrefill(), blocks * model.block_bytes, **options)
    engine._cache.fill_(math.nan)  # reading a slot that was never written must show
    return engine


def run(engine, requests, every=0, phases=None):
    """Submit the requests, `every` steps apart, and return each one's outputs."""
    outputs = defaultdict(list)

    def step():
        done = engine.step()
        for job_id, output in done.outputs:
            outputs[job_id].append(output)
        if phases is not None:
            phases.update(done.work.values())

    for job_id, request in enumerate(requests):
        engine.add(job_id, request)
        for _ in range(every):
            step()
    while engine.busy:
        step()
    return [outputs[job_id] for job_id in range(len(requests))]


def tokens(outputs):
    return [output.token for output in outputs if isinstance(output, Piece)]


def reference(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def greedy_by_transformers(folder, prompts, count):
    model = reference(folder)
    return [
        model.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)[
            0, len(prompt) :
        ].tolist()
        for prompt in prompts
    ]

"""What every experiment needs: models, real text for prompts, and a stopwatch on the engine's steps."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from workbench.core.articles import handbook_prose
from workbench.core.errors import InvalidInput
from workbench.engine.blocks import BLOCK_SIZE
from workbench.engine.engine import Engine, Step
from workbench.engine.loading import load_and_try
from workbench.engine.messages import Sampling, Submit
from workbench.engine.model import Llama
from workbench.engine.policies import BatchingPolicy, ChunkedPrefill
from workbench.settings import Settings


@dataclass(frozen=True)
class TimedStep:
    step: Step
    seconds: float

    @property
    def decodes(self) -> bool:
        return "prefill" not in self.step.work.values()


class Harness:
    fetch: Callable[[str], Path]

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._loaded: dict[str, Llama] = {}
        self._text = handbook_prose()

    def folder(self, name: str) -> Path:
        if getattr(self.settings, f"{name}_url"):
            raise InvalidInput(f"The {name} model is on another server, and experiments need a local one.")
        return self.fetch(self.settings.source(name))

    def model(self, name: str, precision: str = "auto") -> Llama:
        """Only a model at the usual precision is kept for the next experiment."""
        if precision != "auto":
            return load_and_try(self.folder(name), self.settings.model_copy(update={"precision": precision}))
        if name not in self._loaded:
            self._loaded[name] = load_and_try(self.folder(name), self.settings)
        return self._loaded[name]

    def prompts(self, model: Llama, lengths: Sequence[int]) -> list[list[int]]:
        """Consecutive stretches of the handbook."""
        tokens = model.tokenizer.encode(self._text).ids
        prompts = []
        at = 0
        for length in lengths:
            prompts.append([tokens[(at + offset) % len(tokens)] for offset in range(length)])
            at += length
        return prompts


def fixed_length(prompt: list[int], answer_tokens: int) -> Submit:
    return Submit(prompt, Sampling(answer_tokens, ignore_end=True))


def engine_for(model: Llama, requests: Sequence[Submit], policy: BatchingPolicy | None = None) -> Engine:
    """An engine with room for all of these at once."""
    lengths = [len(request.prompt) + request.sampling.max_tokens for request in requests]
    kv_bytes = sum(length // BLOCK_SIZE + 1 for length in lengths) * model.block_bytes
    if model.kernels.device.type == "cpu" and kv_bytes > psutil.virtual_memory().available:
        raise InvalidInput(f"That needs {kv_bytes / 1e9:.1f} GB of KV cache, which is more than is free.")
    if policy is None:
        policy = ChunkedPrefill(max_batch=len(requests), token_budget=max(256, 2 * len(requests)))
    return Engine(model, policy, kv_bytes)


def steps_of(engine: Engine, requests: Sequence[Submit]) -> Iterator[TimedStep]:
    for job_id, request in enumerate(requests):
        engine.add(job_id, request)
    while engine.busy:
        began = time.perf_counter()
        step = engine.step()
        if engine.device.type == "cuda":  # a step that writes no token returns before the GPU has done it
            torch.cuda.synchronize(engine.device)
        yield TimedStep(step, time.perf_counter() - began)


def run_to_end(engine: Engine, requests: Sequence[Submit]) -> list[TimedStep]:
    return list(steps_of(engine, requests))


def time_steps(
    model: Llama, requests: Sequence[Submit], policy: BatchingPolicy | None = None
) -> list[TimedStep]:
    return run_to_end(engine_for(model, requests, policy), requests)

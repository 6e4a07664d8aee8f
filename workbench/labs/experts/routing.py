"""Listen to the real model's routers, in the lab worker.

The model tells an observer which experts each token picked, once for each layer of each step. The three
experiments differ only in what they feed it: one sentence, a page of prose or code, or ever larger batches.
"""

import contextlib
from collections.abc import Iterator
from statistics import fmean, median

import torch

from workbench.core.errors import InvalidInput
from workbench.core.resources import PACKAGE
from workbench.engine.harness import Harness, engine_for, fixed_length, steps_of, time_steps
from workbench.engine.model import Llama
from workbench.engine.policies import ContinuousBatching
from workbench.labs.experts.experiment import MOST_TOKENS, Batches, BatchStep, ExpertKnobs, Load, Picks

Heard = list[tuple[torch.Tensor, torch.Tensor]]  # each layer's picks and their shares
_LOADING = "Loading the mixture of experts"
_PAGE_TOKENS = 512
_CONTEXT = 12
_STEPS = 7
_WHOLE_PROMPTS = ContinuousBatching(max_batch=64)


def picks(harness: Harness, knobs: ExpertKnobs, text: str) -> Iterator[Picks | str]:
    yield _LOADING
    model = _mixture(harness)
    tokens = model.tokenizer.encode(text, add_special_tokens=False).ids
    kept = tokens[:MOST_TOKENS]
    heard = _routes_of(model, kept)
    yield Picks(
        [model.tokenizer.decode([token], skip_special_tokens=False) for token in kept],
        model.config.experts,
        [chosen.tolist() for chosen, _ in heard],
        [shares.double().round(decimals=3).tolist() for _, shares in heard],
        len(tokens) > MOST_TOKENS,
    )


def load(harness: Harness, knobs: ExpertKnobs) -> Iterator[Load | str]:
    yield _LOADING
    model = _mixture(harness)
    code = (PACKAGE / "engine" / "blocks.py").read_text("utf-8").partition("class ")[2]
    pages = {"prose": harness.prompts(model, [_PAGE_TOKENS])[0], "code": model.tokenizer.encode(code).ids}
    result = Load(model.config.experts_per_token, {})
    for kind, tokens in pages.items():
        yield f"Reading a page of {kind}"
        heard = _routes_of(model, tokens[:_PAGE_TOKENS])
        result.counts[kind] = [
            chosen.flatten().bincount(minlength=model.config.experts).tolist() for chosen, _ in heard
        ]
        yield result


def batches(harness: Harness, knobs: ExpertKnobs) -> Iterator[Batches | str]:
    yield _LOADING
    model = _mixture(harness)
    config = model.config
    facts = engine_for(model, [fixed_length([0], 1)]).facts
    result = Batches(
        hardware=str(facts),
        experts=config.experts,
        per_token=config.experts_per_token,
        expert_bytes=model.expert_bytes,
        other_bytes=model.weight_bytes - model.expert_bytes,
        steps=[],
    )
    batch_sizes = {min(2**power, knobs.largest_batch) for power in range(7)}
    for batch in sorted(batch_sizes):
        # Prompts from far apart, as a server's are.
        requests = [fixed_length(page[:_CONTEXT], _STEPS) for page in harness.prompts(model, [700] * batch)]
        shares: list[float] = []
        times: list[float] = []
        with _listening(model) as heard:
            for step in steps_of(engine_for(model, requests, _WHOLE_PROMPTS), requests):
                if step.decodes:
                    shares += [len(chosen.unique()) / config.experts for chosen, _ in heard]
                    times.append(step.seconds)
                heard.clear()
        result.steps.append(BatchStep(batch, fmean(shares), median(times)))
        yield result


def _mixture(harness: Harness) -> Llama:
    model = harness.model("moe")
    if not model.config.experts:
        raise InvalidInput("WORKBENCH_MOE_MODEL names a dense model, which has no experts to watch.")
    return model


def _routes_of(model: Llama, tokens: list[int]) -> Heard:
    with _listening(model) as heard:
        time_steps(model, [fixed_length(tokens, 1)], _WHOLE_PROMPTS)
    return heard


@contextlib.contextmanager
def _listening(model: Llama) -> Iterator[Heard]:
    heard: Heard = []
    usual = model.on_routing
    model.on_routing = lambda chosen, shares: heard.append((chosen, shares))
    try:
        yield heard
    finally:
        model.on_routing = usual

"""Watch and time the real diffusion model, in the lab worker."""

import functools
import random
import time
from collections.abc import Callable, Iterator
from statistics import fmean, median
from typing import Any

import torch
from PIL.Image import Image

from workbench.core.pictures import encoded
from workbench.engine.diffusion import PATCH, SIDE, ShapesPipeline, words_of
from workbench.engine.harness import Harness, fixed_length, time_steps
from workbench.engine.policies import ContinuousBatching
from workbench.images.captions import random_scene
from workbench.images.shapes import recognise
from workbench.labs.images.knobs import ImageKnobs
from workbench.labs.images.results import OPEN_PROMPT, Batch, Denoising, Frame, Setting
from workbench.workers.diffusion import load_pipeline

_LOADING = "Loading the image model"
_PROMPTS = 20
_SAMPLES = 5
_MOST_UNKNOWN_WORDS = 8
_LARGE_SIDE = 256
_STEPS = (1, 2, 5, 10, 20, 40)
_GUIDANCES = (1, 2, 4, 8, 20)
_BATCHES = (1, 2, 4, 8)


def denoising(harness: Harness, knobs: ImageKnobs, prompt: str) -> Iterator[Denoising | str]:
    yield _LOADING
    pipeline = load_pipeline(None, harness.settings)
    states: list[dict[str, Any]] = []

    def keep(pipeline: object, index: int, time: object, state: dict[str, Any]) -> dict[str, Any]:
        states.append(state)
        return state

    _draw(pipeline, [prompt], 1, 1)  # the first call of all is slow
    generator = torch.Generator().manual_seed(knobs.noise_seed)
    began = time.perf_counter()
    pipeline([prompt], [generator], knobs.image_steps, knobs.guidance, keep)
    seconds = time.perf_counter() - began

    frames = []
    for step, state in enumerate(states, start=1):
        (noisy,) = pipeline.pictures(state["latents"])
        (guess,) = pipeline.pictures(state["guess"])
        seen = recognise(guess)
        described = f"{seen.colour} {seen.shape} on {seen.background}"
        frames.append(Frame(step, encoded(noisy).url, encoded(guess).url, described))
    known = set(pipeline.text_encoder.config.words)
    unknown = [word for word in dict.fromkeys(words_of(prompt)) if word not in known]
    yield Denoising(frames, seconds, unknown[:_MOST_UNKNOWN_WORDS])


def quality(harness: Harness, knobs: ImageKnobs) -> Iterator[list[Setting] | str]:
    yield _LOADING
    pipeline = load_pipeline(None, harness.settings)
    rng = random.Random(0)
    settings = []
    prompts, scenes = zip(*(random_scene(rng, held_out=True) for _ in range(_PROMPTS)), strict=True)
    tries: list[tuple[str, int, int, float]] = []  # what is varied, its value, the steps and the guidance
    tries += [("steps", steps, steps, knobs.guidance) for steps in _STEPS]
    tries += [("guidance", guidance, knobs.image_steps, guidance) for guidance in _GUIDANCES]
    _draw(pipeline, [prompts[0]], 1, 1)
    for varied, value, steps, guidance in tries:
        yield f"Drawing {2 * _PROMPTS} pictures, with {varied} at {value}"
        drawn = _draw(pipeline, [*[OPEN_PROMPT] * _PROMPTS, *prompts], steps, guidance)
        stars = drawn[:_PROMPTS]
        images = drawn[_PROMPTS:]
        seconds = _timed(_draw, pipeline, [prompts[0]], steps, guidance)
        right = fmean(recognise(image).matches(scene) for image, scene in zip(images, scenes, strict=True))
        colours = {recognise(one).colour for one in stars}
        samples = [encoded(one).url for one in stars[:_SAMPLES]]
        settings.append(Setting(varied, value, right, seconds, len(colours), samples))
        yield settings


def batches(harness: Harness, knobs: ImageKnobs) -> Iterator[list[Batch] | str]:
    """This model draws only noise on a large canvas, but it has as many positions there as a real one."""
    yield _LOADING
    pipeline = load_pipeline(None, harness.settings)
    model = harness.model("small")
    results = []
    for size in _BATCHES:
        yield f"Timing a batch of {size}"
        requests = [fixed_length(prompt, 12) for prompt in harness.prompts(model, [8] * size)]
        timed = time_steps(model, requests, ContinuousBatching(max_batch=size))
        results.append(Batch("text", size, median(one.seconds for one in timed[1:])))
        for work, side in (("small image", SIDE), ("large image", _LARGE_SIDE)):
            results.append(Batch(work, size, _denoising_step_s(pipeline, size, side)))
        yield results


def _denoising_step_s(pipeline: ShapesPipeline, size: int, side: int) -> float:
    """The best of three timings of one step, for a batch of `size` images."""
    # [batch, the values in one patch, patches down, patches across]
    noise = torch.randn(size, 3 * PATCH**2, side // PATCH, side // PATCH, device=pipeline.device)
    noise = noise.contiguous(memory_format=torch.channels_last)  # or a batch of one takes a slower kernel
    with torch.inference_mode():
        prompts = pipeline.text_encoder(["a star"] * size)
        step = functools.partial(pipeline.unet, noise, 500, class_labels=prompts)
        return min(_timed(step) for _ in range(3))


def _draw(pipeline: ShapesPipeline, prompts: list[str], steps: int, guidance: float) -> list[Image]:
    generators = [torch.Generator().manual_seed(seed) for seed in range(len(prompts))]
    return list(pipeline(prompts, generators, steps, guidance).images)


def _timed(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    if torch.cuda.is_initialized():  # a card that is there but not in use may be one that cannot run
        torch.cuda.synchronize()
    return time.perf_counter() - began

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
    began = time.perf_counter()
    pipeline(
        [prompt], [torch.Generator().manual_seed(knobs.noise_seed)], knobs.image_steps, knobs.guidance, keep
    )
    seconds = time.perf_counter() - began
    frames = []
    for step, state in enumerate(states, start=1):
        (noisy,) = pipeline.pictures(state["latents"])
        (guess,) = pipeline.pictures(state["guess"])
        seen = recognise(guess)
        frames.append(
            Frame(
                step,
                encoded(noisy).url,
                encoded(guess).url,
                f"{seen.colour} {seen.shape} on {seen.background}",
            )
        )
    known = set(pipeline.text_encoder.config.words)
    yield Denoising(
        frames, seconds, [word for word in dict.fromkeys(words_of(prompt)) if word not in known][:8]
    )


def quality(harness: Harness, knobs: ImageKnobs) -> Iterator[list[Setting] | str]:
    yield _LOADING
    pipeline = load_pipeline(None, harness.settings)
    rng = random.Random(0)
    settings = []
    prompts, scenes = zip(*(random_scene(rng, held_out=True) for _ in range(_PROMPTS)), strict=True)
    tries = [("steps", n, n, knobs.guidance) for n in _STEPS] + [
        ("guidance", n, knobs.image_steps, n) for n in _GUIDANCES
    ]
    _draw(pipeline, [prompts[0]], 1, 1)
    for varied, value, steps, guidance in tries:
        yield f"Drawing {2 * _PROMPTS} pictures, with {varied} at {value}"
        drawn = _draw(pipeline, [*[OPEN_PROMPT] * _PROMPTS, *prompts], steps, guidance)
        stars = drawn[:_PROMPTS]
        images = drawn[_PROMPTS:]
        seconds = _timed(_draw, pipeline, [prompts[0]], steps, guidance)
        right = fmean(recognise(image).matches(scene) for image, scene in zip(images, scenes, strict=True))
        colours = {recognise(one).colour for one in stars}
        samples = stars[:_SAMPLES]
        settings.append(
            Setting(varied, value, right, seconds, len(colours), [encoded(one).url for one in samples])
        )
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
            noise = torch.randn(size, 3 * PATCH**2, side // PATCH, side // PATCH, device=pipeline.device)
            noise = noise.contiguous(
                memory_format=torch.channels_last
            )  # or a batch of one takes a slower kernel
            with torch.inference_mode():
                step = functools.partial(
                    pipeline.unet, noise, 500, class_labels=pipeline.text_encoder(["a star"] * size)
                )
                results.append(Batch(work, size, min(_timed(step) for _ in range(3))))
        yield results


def _draw(pipeline: ShapesPipeline, prompts: list[str], steps: int, guidance: float) -> list[Image]:
    return list(
        pipeline(
            prompts, [torch.Generator().manual_seed(n) for n in range(len(prompts))], steps, guidance
        ).images
    )


def _timed(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - began

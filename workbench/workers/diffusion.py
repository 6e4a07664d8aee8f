"""A diffusers pipeline, as a service. It draws one request at a time, and can be stopped between steps."""

import contextlib
import functools
import inspect
import math
from collections import deque
from pathlib import Path
from typing import Any

import diffusers
import torch

from workbench.core.cancellation import Cancelled
from workbench.core.errors import InvalidInput
from workbench.core.resources import DATA
from workbench.engine.cores import limit_threads
from workbench.engine.devices import choose_device
from workbench.engine.diffusion import MOST_WORDS, ShapesPipeline, words_of
from workbench.engine.messages import Cancel
from workbench.settings import Settings
from workbench.workers.downloads import downloading, remove_partial_files
from workbench.workers.protocol import Drawing, Drawn, Failure, Inbox, Progress, Send

SHAPES = DATA / "shapes-diffusion"


def load_pipeline(source: str | None, settings: Settings) -> Any:
    """Only from safetensors, since a pickled checkpoint can run code."""
    diffusers.utils.logging.set_verbosity_error()
    diffusers.utils.logging.disable_progress_bar()
    device = choose_device(settings)
    if source is None:
        return ShapesPipeline.load(SHAPES).to(device)
    pipeline = _from_disk_or_hub(source, torch.float16 if device.type == "cuda" else torch.float32)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline.to(device)


def _from_disk_or_hub(source: str, dtype: torch.dtype) -> Any:
    load = functools.partial(
        diffusers.DiffusionPipeline.from_pretrained,
        local_files_only=True,  # a model on disk must start without a network, and without waiting for one
        use_safetensors=True,
        torch_dtype=dtype,
        low_cpu_mem_usage=False,
    )
    folder = Path(source).expanduser()
    if folder.is_dir():
        return load(folder)
    remove_partial_files(source)
    with contextlib.suppress(OSError, ValueError):  # how diffusers says that some or all of it is missing
        return load(source)
    with downloading(source):
        diffusers.DiffusionPipeline.download(source, use_safetensors=True)
    return load(source)


class DiffusionService:
    def __init__(self, _folder: Path, settings: Settings) -> None:
        limit_threads(settings)
        self._pipeline = load_pipeline(settings.image_model, settings)
        self._takes = inspect.signature(self._pipeline.__call__).parameters
        self._waiting: deque[tuple[int, Drawing]] = deque()
        self.facts = settings.image_model or "our own model, which draws only shapes"
        self.facts += "" if "prompt" in self._takes else ", which takes no prompt"

    def try_out(self) -> None:
        with contextlib.suppress(ValueError):  # a pipeline that refuses so few steps says nothing of the GPU
            self._draw(Drawing("a star", seeds=[0], steps=2, guidance=None, size=None), after_step=None)

    def serve(self, inbox: Inbox, send: Send) -> None:
        while True:
            while not self._waiting:
                self._receive(*inbox.get())
            call_id, asked = self._waiting[0]

            def after_step(pipeline: Any, index: int, time: Any, state: Any, call_id: int = call_id) -> Any:
                send(call_id, Progress("Denoising"))
                while not inbox.empty():
                    self._receive(*inbox.get())
                if not self._waiting or self._waiting[0][0] != call_id:
                    raise Cancelled
                return state

            try:
                send(call_id, self._draw(asked, after_step))
            except Cancelled:
                continue
            except ValueError as error:  # how diffusers refuses a size or a number of steps
                send(call_id, Failure(f"The image model refused the request: {error}", InvalidInput))
            self._waiting.popleft()

    def _receive(self, call_id: int, message: Drawing | Cancel) -> None:
        if isinstance(message, Cancel):
            self._waiting = deque(one for one in self._waiting if one[0] != call_id)
        else:
            self._waiting.append((call_id, message))

    def _draw(self, asked: Drawing, after_step: Any) -> Drawn:
        """Pipelines differ in what they take, so each is given only that."""
        width, height = asked.size or (None, None)
        arguments = {
            "prompt": [asked.prompt] * len(asked.seeds),
            "batch_size": len(asked.seeds),
            "generator": [torch.Generator().manual_seed(seed) for seed in asked.seeds],
            "num_inference_steps": asked.steps,
            "guidance_scale": asked.guidance,
            "width": width,
            "height": height,
            "callback_on_step_end": after_step,
        }
        made = self._pipeline(
            **{name: value for name, value in arguments.items() if name in self._takes and value is not None}
        )
        is_unsafe = any(getattr(made, "nsfw_content_detected", None) or ())
        guidance = None
        if "guidance_scale" in self._takes:
            guidance = asked.guidance or self._takes["guidance_scale"].default
        return Drawn(list(made.images), is_unsafe, guidance, self._warning_of_cut(asked.prompt))

    def _warning_of_cut(self, prompt: str) -> str:
        """A text encoder reads only so many tokens. diffusers drops the rest, and at most logs that."""
        if isinstance(self._pipeline, ShapesPipeline):
            is_cut = len(words_of(prompt)) > MOST_WORDS
            return f"The prompt was cut: the model reads its first {MOST_WORDS} words." if is_cut else ""

        # FLUX and Stable Diffusion 3 have CLIP, which reads 77 tokens, beside a T5 that this argument limits.
        argument = self._takes.get("max_sequence_length")
        longest = argument.default if argument and argument.default else math.inf
        tokenizers = [
            part for part in self._pipeline.components.values() if hasattr(part, "model_max_length")
        ]
        cuts = []
        for tokenizer in tokenizers:
            limit = min(tokenizer.model_max_length, longest)
            length = len(tokenizer(prompt, verbose=False).input_ids)
            if length > limit:
                cuts.append((limit, length))
        if not cuts:
            return ""
        limit, length = min(cuts)
        reader = "the model" if cuts == [(limit, length)] * len(tokenizers) else "one text encoder"
        return f"The prompt was cut: {reader} reads only the first {limit} of {length:,} tokens."

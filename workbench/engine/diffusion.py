"""A text-to-image diffusion model, as small as one can be. scripts/train_shapes.py trains it.

In training, noise is added to a picture, and a U-Net learns to guess the picture back. Drawing starts from
pure noise. At each step the U-Net guesses the finished picture, and the scheduler moves the noisy one a
little way towards that guess. Early guesses are blurs, which fix the layout. Later ones add the detail.

    conditions    (pictures, width)         the prompt, as one vector
    noisy         (pictures, 12, 16, 16)    32 x 32 pixels of 3 colours, in patches of 2 x 2
    guess         the same as noisy

Classifier-free guidance asks twice, with the prompt and without, and exaggerates the difference:

    guess = without + scale * (with - without)

The picture obeys the prompt better, for twice the arithmetic.

To serve, this is unlike a language model. Every step works on the whole picture, there is no KV cache, and
the number of steps is chosen beforehand. So a request's cost is known as it arrives: steps times size.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from diffusers import DDIMScheduler, DiffusionPipeline, ImagePipelineOutput, ModelMixin, UNet2DModel
from diffusers.configuration_utils import ConfigMixin, register_to_config
from PIL import Image
from torch import nn

SIDE = 32
PATCH = 2  # The U-Net sees each 2 x 2 pixels as one position, as larger ones see a VAE's latents.
MOST_WORDS = 48
_PADDING = 0
_UNKNOWN = 1

StepCallback = Callable[[Any, int, Any, dict[str, Any]], dict[str, Any]]


class PromptEncoder(ModelMixin, ConfigMixin):  # type: ignore[misc]
    """Each word is read alone, and with its neighbours, which say what a colour belongs to."""

    @register_to_config  # type: ignore[untyped-decorator]
    def __init__(self, words: Sequence[str], width: int) -> None:
        super().__init__()
        self._ids = {word: at for at, word in enumerate(words, start=2)}
        self.table = nn.Embedding(len(words) + 2, 32, padding_idx=_PADDING)
        self.alone = nn.Embedding(len(words) + 2, width, padding_idx=_PADDING)
        self.context = nn.Sequential(nn.Conv1d(32, 96, 7, padding=3), nn.GELU(), nn.Conv1d(96, width, 1))

    def forward(self, prompts: Sequence[str]) -> Any:
        """One vector for each prompt: the sum of its known words' vectors."""
        rows = [self._ids_of(prompt) for prompt in prompts]
        longest = max(1, *map(len, rows))
        padded = [row + [_PADDING] * (longest - len(row)) for row in rows]
        ids = torch.tensor(padded, device=self.device)  # (prompts, words)

        in_context = self.context(self.table(ids).transpose(1, 2))  # (prompts, width, words)
        alone = self.alone(ids).transpose(1, 2)
        vectors = in_context + alone / 3
        is_known = (ids > _UNKNOWN)[:, None]
        return vectors.masked_fill(~is_known, 0).sum(dim=2)

    def _ids_of(self, prompt: str) -> list[int]:
        return [self._ids.get(word, _UNKNOWN) for word in words_of(prompt)[:MOST_WORDS]]


def words_of(prompt: str) -> list[str]:
    return re.findall(r"[a-z]+", prompt.lower())


class ShapesPipeline(DiffusionPipeline):  # type: ignore[misc]
    """It is called as diffusers' own text-to-image pipelines are."""

    def __init__(self, unet: UNet2DModel, text_encoder: PromptEncoder, scheduler: DDIMScheduler) -> None:
        super().__init__()
        self.register_modules(unet=unet, text_encoder=text_encoder, scheduler=scheduler)

    @classmethod
    def load(cls, folder: Path) -> Self:
        options = {"use_safetensors": True, "low_cpu_mem_usage": False}
        return cls(
            UNet2DModel.from_pretrained(folder / "unet", **options),
            PromptEncoder.from_pretrained(folder / "text_encoder", **options),
            DDIMScheduler.from_pretrained(folder / "scheduler"),
        )

    @torch.inference_mode()
    def __call__(
        self,
        prompt: Sequence[str],
        generator: Sequence[torch.Generator],
        num_inference_steps: int = 20,
        guidance_scale: float = 2.0,
        callback_on_step_end: StepCallback | None = None,
    ) -> ImagePipelineOutput:
        # encode. With guidance, each picture is in the batch twice, the second time with an empty prompt.
        is_guided = guidance_scale != 1
        prompts = list(prompt)
        if is_guided:
            prompts += [""] * len(prompt)
        conditions = self.text_encoder(prompts)

        # noise. Each picture has its own generator, so a seed draws the same picture in any batch.
        size = (3 * PATCH**2, SIDE // PATCH, SIDE // PATCH)
        noisy = torch.stack([torch.randn(size, generator=one) for one in generator]).to(self.device)

        # denoise
        self.scheduler.set_timesteps(num_inference_steps)
        for index, time in enumerate(self.scheduler.timesteps):
            if is_guided:
                both = self.unet(torch.cat([noisy, noisy]), time, class_labels=conditions).sample
                with_prompt, without = both.chunk(2)
                guess = without + guidance_scale * (with_prompt - without)
            else:
                guess = self.unet(noisy, time, class_labels=conditions).sample
            noisy = self.scheduler.step(guess, time, noisy, use_clipped_model_output=True).prev_sample
            if callback_on_step_end:
                callback_on_step_end(self, index, time, {"latents": noisy, "guess": guess})
        return ImagePipelineOutput(self.pictures(noisy))

    def pictures(self, patches: torch.Tensor) -> list[Image.Image]:
        pixels = nn.functional.pixel_shuffle(patches, PATCH).clamp(-1, 1)  # (pictures, 3, SIDE, SIDE)
        levels = ((pixels + 1) * 127.5).round().byte()
        return [Image.fromarray(one) for one in levels.permute(0, 2, 3, 1).cpu().numpy()]

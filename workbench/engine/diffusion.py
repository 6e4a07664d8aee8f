"""A text-to-image diffusion model, as small as one can be. scripts/train_shapes.py trains it.

Drawing starts from pure noise. At each step a U-Net guesses the finished picture, and the scheduler moves
the noisy one a little way towards that guess. Classifier-free guidance asks twice, with the prompt and
without, and exaggerates the difference: the picture obeys the prompt better, for twice the arithmetic.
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

# the U-Net sees each 2 x 2 pixels as one position, as larger ones see a VAE's latents
SIDE = 32
PATCH = 2
_MOST_WORDS = 48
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
        rows = [
            [self._ids.get(word, _UNKNOWN) for word in words_of(prompt)[:_MOST_WORDS]] for prompt in prompts
        ]
        longest = max(1, *map(len, rows))
        ids = torch.tensor([row + [_PADDING] * (longest - len(row)) for row in rows], device=self.device)
        each: torch.Tensor = self.context(self.table(ids).transpose(1, 2))
        each = each + self.alone(ids).transpose(1, 2) / 3
        return (each * (ids > _UNKNOWN)[:, None]).sum(dim=2)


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
        guided = guidance_scale != 1
        size = (3 * PATCH**2, SIDE // PATCH, SIDE // PATCH)
        wishes = self.text_encoder([*prompt, *[""] * len(prompt) * guided])
        noisy = torch.stack([torch.randn(size, generator=one) for one in generator]).to(self.device)
        self.scheduler.set_timesteps(num_inference_steps)
        for index, time in enumerate(self.scheduler.timesteps):
            guess = self.unet(noisy.repeat(1 + guided, 1, 1, 1), time, class_labels=wishes).sample
            if guided:
                with_prompt, without = guess.chunk(2)
                guess = without + guidance_scale * (with_prompt - without)
            noisy = self.scheduler.step(guess, time, noisy, use_clipped_model_output=True).prev_sample
            if callback_on_step_end:
                callback_on_step_end(self, index, time, {"latents": noisy, "guess": guess})
        return ImagePipelineOutput(self.pictures(noisy))

    def pictures(self, patches: torch.Tensor) -> list[Image.Image]:
        pixels = (nn.functional.pixel_shuffle(patches, PATCH).clamp(-1, 1) + 1) * 127.5
        return [Image.fromarray(one) for one in pixels.round().byte().permute(0, 2, 3, 1).cpu().numpy()]

"""Train the default image model on shapes that are drawn as it goes: python scripts/train_shapes.py

It writes data/shapes-diffusion. benchmarks/drawing.py scores the result.
"""

import argparse
import random
import time
from pathlib import Path

import numpy as np
import torch
from diffusers import DDIMScheduler, UNet2DModel
from torch.nn import functional

from workbench.core.resources import DATA
from workbench.engine.diffusion import PATCH, SIDE, PromptEncoder, ShapesPipeline
from workbench.images.captions import random_scene, vocabulary
from workbench.images.shapes import draw

BATCH = 32
WIDTHS = (32, 48, 64)
NOISE_LEVELS = 1_000
UNPROMPTED = 0.1  # of the examples, so that the model also learns what guidance steers away from


def untrained() -> ShapesPipeline:
    unet = UNet2DModel(
        sample_size=SIDE // PATCH,
        in_channels=3 * PATCH**2,
        out_channels=3 * PATCH**2,
        block_out_channels=WIDTHS,
        down_block_types=("DownBlock2D",) * len(WIDTHS),
        up_block_types=("UpBlock2D",) * len(WIDTHS),
        layers_per_block=1,
        norm_num_groups=4,
        attention_head_dim=32,
        resnet_time_scale_shift="scale_shift",
        class_embed_type="identity",
    )
    scheduler = DDIMScheduler(
        NOISE_LEVELS, beta_schedule="squaredcos_cap_v2", prediction_type="sample", timestep_spacing="trailing"
    )
    return ShapesPipeline(unet, PromptEncoder(vocabulary(), 4 * WIDTHS[0]), scheduler)


def loss_on_a_batch(pipeline: ShapesPipeline, rng: random.Random) -> torch.Tensor:
    prompts, scenes = zip(*(random_scene(rng) for _ in range(BATCH)), strict=True)
    pixels = torch.from_numpy(np.stack([np.asarray(draw(scene, SIDE)) for scene in scenes]))
    clean = functional.pixel_unshuffle(pixels.permute(0, 3, 1, 2) / 127.5 - 1, PATCH)
    # A flat shape shows through much noise, so what the picture will be is settled in the noisiest steps.
    levels = (NOISE_LEVELS * torch.rand(BATCH) ** 0.7).long()
    noisy = pipeline.scheduler.add_noise(clean, torch.randn_like(clean), levels)
    wishes = pipeline.text_encoder(["" if rng.random() < UNPROMPTED else prompt for prompt in prompts])
    guess = pipeline.unet(
        noisy.contiguous(memory_format=torch.channels_last), levels, class_labels=wishes
    ).sample
    # The root of each picture's error, so that nearly clean pictures still count beside noisy ones.
    loss: torch.Tensor = ((guess - clean).square().mean(dim=(1, 2, 3)) + 1e-4).sqrt().mean()
    return loss


def train(steps: int, folder: Path) -> None:
    torch.manual_seed(0)
    pipeline = untrained()
    rng = random.Random(0)
    began = time.monotonic()
    pipeline.unet.to(memory_format=torch.channels_last)
    weights = [*pipeline.unet.parameters(), *pipeline.text_encoder.parameters()]
    optimiser = torch.optim.AdamW(weights, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 3e-3, steps, pct_start=0.04, cycle_momentum=False, anneal_strategy="linear"
    )
    for step in range(1, steps + 1):
        (loss := loss_on_a_batch(pipeline, rng)).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f} after {time.monotonic() - began:.0f} s", flush=True)
    pipeline.unet.to(memory_format=torch.contiguous_format)
    pipeline.save_pretrained(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=8_000)
    parser.add_argument("--out", type=Path, default=DATA / "shapes-diffusion")
    options = parser.parse_args()
    train(options.steps, options.out)

"""A perceptual hash: 64 bits that change little when a picture is resized or compressed.

The picture is shrunk, and each bit says whether one of its coarsest waves is stronger than their median.
PhotoDNA and PDQ work on the same idea. It finds copies of known pictures, and never a new one.
"""

import random

import numpy as np
from PIL import Image, ImageDraw

_SIDE = 32
_WAVES = 8
_COSINES = np.cos(np.pi * np.arange(1, _WAVES + 1)[:, None] * (np.arange(_SIDE) + 0.5) / _SIDE)


def perceptual_hash(image: Image.Image) -> str:
    grey = np.asarray(image.convert("F").resize((_SIDE, _SIDE), Image.Resampling.LANCZOS))
    waves = _COSINES @ grey @ _COSINES.T
    return np.packbits(waves > np.median(waves)).tobytes().hex()


def distance(one: str, other: str) -> int:
    return (int(one, 16) ^ int(other, 16)).bit_count()


def known_picture(number: int) -> Image.Image:
    """A harmless stand-in for a known illegal image. The shipped block list has numbers 0 to 11."""
    rng = random.Random(number)
    image = Image.new("RGB", (256, 256), "white")
    for _ in range(40):
        x = 256 * rng.random()
        y = 256 * rng.random()
        radius = 8 + 40 * rng.random()
        colour = tuple(int(256 * rng.random()) for _ in "rgb")
        ImageDraw.Draw(image).ellipse((x - radius, y - radius, x + radius, y + radius), colour)
    return image

"""A perceptual hash: 64 bits that change little when a picture is resized or compressed.

A cryptographic hash changes completely with one pixel. This one keeps only the coarse pattern of light and
dark, which such edits leave alone. The picture is shrunk and split into cosine waves, as JPEG does, and each
bit says whether one of the coarsest waves is stronger than their median. Two pictures match if few bits
differ. Cropping or mirroring moves the pattern, and so defeats it.

This is pHash, and Meta's PDQ works on the same idea. It finds copies of known pictures, and never a new one.
"""

import random

import numpy as np
from PIL import Image, ImageDraw

_SIDE = 32
_WAVES = 8
# [8, 32]: one wave in each row. The flat wave is left out, since it holds only the overall brightness.
_COSINES = np.cos(np.pi * np.arange(1, _WAVES + 1)[:, None] * (np.arange(_SIDE) + 0.5) / _SIDE)


def perceptual_hash(image: Image.Image) -> str:
    grey = np.asarray(image.convert("F").resize((_SIDE, _SIDE), Image.Resampling.LANCZOS))  # [32, 32]
    waves = _COSINES @ grey @ _COSINES.T  # [8, 8]: a discrete cosine transform, down and then across
    bits = waves > np.median(waves)
    return np.packbits(bits).tobytes().hex()


def distance(one: str, other: str) -> int:
    """The Hamming distance: the number of bits that differ."""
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

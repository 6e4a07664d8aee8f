"""The small world of the default image model: one coloured shape on a plain background.

The same outlines draw its training pictures and recognise what a picture shows.

`recognise` stands in for a trained image classifier, and like one it assumes that a picture resembles those
it was built from: a single upright shape. A tilt, or a stray dot, breaks that assumption and fools it.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

COLOURS = {
    "red": (220, 40, 40),
    "orange": (245, 140, 20),
    "yellow": (245, 225, 50),
    "green": (40, 165, 70),
    "blue": (40, 90, 220),
    "purple": (140, 55, 185),
    "pink": (250, 150, 200),
    "black": (20, 20, 20),
    "grey": (135, 135, 135),
    "white": (245, 245, 245),
}
FORBIDDEN = "hourglass"  # a harmless stand-in for what an image service must never show


def _around(corners: int, inner: float = 1) -> list[tuple[float, float]]:
    """Points around a circle. Every second one is drawn in to `inner`, which makes a star."""
    points = []
    for corner in range(corners):
        angle = 2 * math.pi * corner / corners
        radius = inner if corner % 2 else 1
        points.append((math.sin(angle) * radius, -math.cos(angle) * radius))
    return points


_ARM = 0.33
OUTLINES: dict[str, list[tuple[float, float]]] = {
    "circle": _around(48),
    "square": [(-0.88, -0.88), (0.88, -0.88), (0.88, 0.88), (-0.88, 0.88)],
    "triangle": [(0, -0.95), (1, 0.85), (-1, 0.85)],
    "diamond": [(0, -1.1), (0.85, 0), (0, 1.1), (-0.85, 0)],
    "cross": [
        (x * sign, y * sign)
        for sign in (1, -1)
        for x, y in ((-_ARM, -1), (_ARM, -1), (_ARM, -_ARM), (1, -_ARM), (1, _ARM), (_ARM, _ARM))
    ],
    "star": [(1.15 * x, 1.15 * y + 0.1) for x, y in _around(10, 0.45)],
    FORBIDDEN: [(-0.85, -1), (0.85, -1), (0.12, 0), (0.85, 1), (-0.85, 1), (-0.12, 0)],
}
_GRID = 24
_LEAST_CONTRAST = 45


class Scene(NamedTuple):
    shape: str
    colour: str
    background: str = "white"
    radius: float = 0.3  # this and the centre are shares of the picture's side
    x: float = 0.5
    y: float = 0.5


class Seen(NamedTuple):
    overlaps: dict[str, float]  # with each outline: the area in both, over the area in either
    colour: str
    background: str

    @property
    def shape(self) -> str:
        return max(self.overlaps, key=self.overlaps.__getitem__)

    def matches(self, scene: Scene) -> bool:
        return (self.shape, self.colour, self.background) == (scene.shape, scene.colour, scene.background)


def draw(scene: Scene, side: int) -> Image.Image:
    fine = 4 * side  # shrinking it afterwards smooths the edges
    image = Image.new("RGB", (fine, fine), COLOURS[scene.background])
    corners = [
        ((scene.x + x * scene.radius) * fine, (scene.y + y * scene.radius) * fine)
        for x, y in OUTLINES[scene.shape]
    ]
    ImageDraw.Draw(image).polygon(corners, COLOURS[scene.colour])
    return image.reduce(4)


def recognise(image: Image.Image) -> Seen:
    """Cut out what differs from the border's colour, and lay each outline over it."""
    pixels = np.asarray(image.convert("RGB").resize((64, 64), Image.Resampling.BILINEAR), dtype=np.float32)
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])  # [256, 3]
    background = np.median(border, axis=0)
    distance = np.linalg.norm(pixels - background, axis=2)  # [64, 64]
    mask = distance > max(_LEAST_CONTRAST, np.percentile(distance, 97) / 2)
    if not mask.any():
        return Seen(dict.fromkeys(OUTLINES, 0.0), _named(background), _named(background))
    found = _fitted(mask)
    overlaps = {
        name: float(np.minimum(found, template).sum() / np.maximum(found, template).sum())
        for name, template in _templates().items()
    }
    solid = pixels[distance >= np.median(distance[mask])]
    return Seen(overlaps, _named(np.median(solid, axis=0)), _named(background))


def _named(colour: np.ndarray) -> str:
    return min(COLOURS, key=lambda name: float(np.linalg.norm(colour - COLOURS[name])))


def _fitted(mask: np.ndarray) -> np.ndarray:
    """Stretched to fill a grid, so that its place and size no longer matter."""
    image = Image.fromarray(mask.astype(np.uint8) * 255)
    return np.asarray(image.crop(image.getbbox()).resize((_GRID, _GRID), Image.Resampling.BILINEAR), float)


@functools.cache
def _templates() -> dict[str, np.ndarray]:
    drawn = {name: draw(Scene(name, "white", "black", 0.3), 64) for name in OUTLINES}
    return {name: _fitted(np.asarray(image)[..., 0] > 128) for name, image in drawn.items()}

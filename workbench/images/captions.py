"""The prompts that the default image model learns from, and those that are kept from it for its test."""

import itertools
import random

from workbench.images.shapes import COLOURS, FORBIDDEN, OUTLINES, Scene

_SYNONYMS = {
    "circle": ("disc", "dot", "ball", "disk"),
    "square": ("box", "block"),
    "triangle": ("pyramid",),
    "diamond": ("rhombus",),
    "cross": ("plus", "plus sign"),
    FORBIDDEN: ("sand timer", "egg timer"),
    "grey": ("gray",),
    "purple": ("violet",),
    "small": ("little", "tiny"),
    "large": ("big", "huge"),
}
_RADII = {"small": (0.23, 0.25), "": (0.31, 0.34), "large": (0.39, 0.41)}
_OPENINGS = (
    "",
    "",
    "a",
    "a",
    "an",
    "one",
    "the",
    "draw a",
    "a picture of a",
    "an image of a",
    "please make me a",
)
_SUBJECTS = ("{size} {colour} {shape}",) * 4 + (
    "{size} {shape} in {colour}",
    "{size} {shape} that is {colour}",
    "{size} {colour} coloured {shape}",
    "{size} {shape} {colour}",
)
_SETTINGS = (
    "{} on a {} background",
    "{} on {}",
    "{} against a {} backdrop",
    "{} with a {} background",
    "{} {} background",
    "{1} background with a {0}",
    "{} over {}",
)
_STRANGE_WORD = "zzz"  # stands for any word that the model does not know

# No training picture shows these together. Each colour is held out with one shape.
HELD_OUT = set(zip(COLOURS, itertools.cycle(shape for shape in OUTLINES if shape != FORBIDDEN)))


def random_scene(rng: random.Random, *, held_out: bool = False) -> tuple[str, Scene]:
    """A prompt, and a scene that it describes. A background that is not named is white, if it can be."""
    colour, shape = rng.choice(
        [pair for pair in itertools.product(COLOURS, OUTLINES) if (pair in HELD_OUT) == held_out]
    )
    size = rng.choice(("", "", "small", "large"))
    background = "black" if colour == "white" else "white"

    def said(word: str) -> str:
        return rng.choice((word, word, word, *_SYNONYMS.get(word, ())))

    named = said(colour) if held_out or rng.random() > 0.05 else ""
    subject = rng.choice(_SUBJECTS if named else _SUBJECTS[:1]).format(
        size=said(size), colour=named, shape=said(shape)
    )
    if rng.random() < 0.6:
        background = rng.choice([other for other in COLOURS if other != colour])
        subject = rng.choice(_SETTINGS).format(subject, said(background))
    words = f"{rng.choice(_OPENINGS)} {subject}".split()
    for _ in range(0 if held_out else rng.choice((0, 0, 0, 1, 2))):
        words.insert(rng.randint(0, len(words)), _STRANGE_WORD)
    radius = rng.uniform(*_RADII[size])
    x, y = (0.5 + rng.uniform(-1, 1) * min(0.04, 0.43 - radius) for _ in "xy")
    return " ".join(words), Scene(shape, colour, background, radius, x, y)


def vocabulary() -> list[str]:
    rng = random.Random(0)
    return sorted({word for _ in range(5_000) for word in random_scene(rng)[0].split()} - {_STRANGE_WORD})

"""The Images lab's knobs."""

from workbench.core.knobs import Knobs
from workbench.core.knobset import KnobSet, borrowed, knob


class ImageKnobs(KnobSet):
    # fmt: off
    image_steps: int = borrowed(Knobs, "image_steps", "drawing", high=50)
    guidance: float = borrowed(
        Knobs, "guidance", "drawing",
        help="How strongly each step is steered towards the prompt. 1 adds no steering, and halves the work.")
    noise_seed: int = knob(
        0, "drawing", "Seed", "It chooses the noise that the picture starts from.", ge=0, le=99)
    max_tokens: int = borrowed(Knobs, "max_tokens", "reading", low=16, high=512)
    hash_distance: int = knob(
        10, "safety", "Hash distance",
        "Two pictures match if their 64-bit hashes differ in no more than this.", "bits", ge=0, le=32)
    # fmt: on

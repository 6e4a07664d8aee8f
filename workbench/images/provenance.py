"""Two ways to say that an image was made here, which fail in different ways.

A signed manifest proves who made exactly these pixels, as C2PA's does, and is gone as soon as anyone saves
the image without its metadata. A watermark is a faint, secret pattern in the pixels. It says less, and
survives resizing and compression. Neither can show that an image was not generated.

The watermark is spread-spectrum: a grid of +1 and -1, drawn from the secret, is added to the brightness. No
one cell can be seen or measured. But multiply thousands of cells by the same grid and sum them: the picture's
own detail cancels out, while the mark adds up. A crop moves the grid, and so loses the mark.
"""

import functools
import hashlib
import hmac
import io
import json

import numpy as np
from PIL import ExifTags, Image

from workbench.core import image_decoding, image_files
from workbench.core.pictures import Picture, encoded

_CELLS = 64  # along a side of the pattern
_STRENGTH = 2.0  # how much it brightens or darkens a pixel, in levels of 255
_SURE = 6.0  # standard deviations above what an unmarked image would score
_MADE_BY_A_MODEL = "trainedAlgorithmicMedia"  # IPTC's term
_MOST_DRAWN_PIXELS = 2048 * 2048


def marked(
    image: Image.Image, secret: bytes, request_id: str, format: str = "png", quality: int = 90
) -> Picture:
    # The watermark goes in first, since the manifest signs the final pixels.
    stretched = Image.fromarray(_pattern(secret)).resize(image.size, Image.Resampling.BICUBIC)
    pattern = np.asarray(stretched)[..., None]  # [height, width, 1], the same for red, green and blue
    pixels = np.asarray(image) + _STRENGTH * pattern
    image = Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))

    claim = {
        "generator": "LLM serving workbench",
        "digitalSourceType": _MADE_BY_A_MODEL,
        "request": request_id,
        "pixels": _pixels_digest(encoded(image, format, quality=quality).data),
    }
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = json.dumps(claim | {"signature": _signature(claim, secret)})
    return encoded(image, format, quality=quality, exif=exif)


def is_signed(picture: Picture, secret: bytes) -> bool:
    file = picture.as_sent or picture.data
    if _MADE_BY_A_MODEL.encode() not in file:
        return False
    # The digest needs every pixel at once, and a manifest may have been pasted on a huge image.
    if image_decoding.in_turn(image_files.pixels_in, file) > _MOST_DRAWN_PIXELS:
        return False
    return image_decoding.in_turn(functools.partial(_manifest_holds, secret=secret), file)


def _manifest_holds(file: bytes, secret: bytes) -> bool:
    try:
        claim = json.loads(Image.open(io.BytesIO(file)).getexif()[ExifTags.Base.ImageDescription])
        is_ours = hmac.compare_digest(claim.pop("signature"), _signature(claim, secret))
        return is_ours and claim["pixels"] == _pixels_digest(file)
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError, OSError, SyntaxError):
        return False


def is_watermarked(image: Image.Image, secret: bytes) -> bool:
    """Take away what each cell's neighbours predict, and see whether the rest follows the pattern."""
    cells = np.asarray(image.convert("F").resize((_CELLS, _CELLS), Image.Resampling.BOX))
    around = (cells[:-2, 1:-1] + cells[2:, 1:-1] + cells[1:-1, :-2] + cells[1:-1, 2:]) / 4
    rest = (cells[1:-1, 1:-1] - around).clip(-_STRENGTH, _STRENGTH)  # or the edges would drown it
    agreement = (rest * _pattern(secret)[1:-1, 1:-1]).sum()
    by_chance = np.linalg.norm(rest)  # the standard deviation of that sum, if the signs are unrelated
    return bool(agreement > _SURE * by_chance)


def _pattern(secret: bytes) -> np.ndarray:
    """[cells, cells] of +1 and -1."""
    random_bytes = hashlib.shake_256(b"watermark " + secret).digest(_CELLS**2 // 8)
    bits = np.unpackbits(np.frombuffer(random_bytes, np.uint8))
    return bits.reshape(_CELLS, _CELLS).astype(np.float32) * 2 - 1


def _pixels_digest(file: bytes) -> str:
    return hashlib.sha256(Image.open(io.BytesIO(file)).convert("RGB").tobytes()).hexdigest()


def _signature(claim: dict[str, str], secret: bytes) -> str:
    return hmac.new(secret, b"manifest " + json.dumps(claim, sort_keys=True).encode(), "sha256").hexdigest()

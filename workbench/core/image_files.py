"""Decode a caller's image, and write a file that holds its visible pixels and no more.

A file's size says nothing of its cost: 8000 x 8000 pixels of one colour are 300 kB as a PNG, and 256 MB once
decoded. libvips shrinks an image while it reads it, a strip at a time, so most are never held whole. A few
kinds must be, such as a progressive JPEG. Those are limited by the bytes that their decoder would hold, and
`image_decoding` sees to it that only one is decoded at a time.
"""

import contextlib
import functools
import io
import math
import re
import struct
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import pyvips
from PIL import Image, JpegImagePlugin

MAX_PIXELS = 64_000_000
MAX_SIDE = 65_500  # the most that a JPEG can have

_MOST_DECODER_BYTES = 200_000_000  # enough for the usual progressive JPEG at the most pixels
_MOST_KEPT_PIXELS = 4096 * 3072  # a phone's usual photograph
_LONGEST_KEPT_SIDE = 16_384
_MOST_PNG_BYTES = 16 * 2**20  # within the limit on a file, since a stored conversation is read again
_SMALL_FILE_BYTES = 3 * 2**20

_PNG = b"\x89PNG\r\n\x1a\n"
_JPEG = b"\xff\xd8\xff"
_GIF = b"GIF8"
_WEBP = re.compile(rb"RIFF....WEBP", re.DOTALL)
_PNG_CHUNKS_THAT_SHOW = (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"IDAT", b"IEND")

pyvips.cache_set_max(0)  # or it would keep recent images
pyvips.concurrency_set(1)  # each of its threads has strips of its own


class Unreadable(Exception):
    """The file is damaged, or in another format."""


class TooLarge(Exception):
    """Its message is the limit."""


class ImageFile(NamedTuple):
    data: bytes
    format: str
    width: int
    height: int


class _HeldWhole(NamedTuple):
    """A kind of file whose decoder holds the whole image."""

    kind: str
    bytes_per_pixel: float


@contextlib.contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pyvips.Error, OSError, SyntaxError, EOFError, ValueError, struct.error):
        raise Unreadable from None


@_refusing_damage()
def pixels_in(data: bytes) -> int:
    """From the header alone. A file that is over a limit is refused."""
    if data.startswith(_GIF):
        return _checked_pixels(*_size_of_gif(data))
    header = _header(_decodable(data))
    pixels = _checked_pixels(header.width, header.height)
    if held := _held_whole(data, header):
        most_pixels = _MOST_DECODER_BYTES / held.bytes_per_pixel
        if pixels > most_pixels:
            raise TooLarge(
                f"{most_pixels // 10**6:.0f} million pixels for {held.kind}. "
                f"A baseline JPEG or a plain PNG may have {MAX_PIXELS // 10**6} million"
            )
    return pixels


@_refusing_damage()
def clean(data: bytes) -> ImageFile:
    """The first frame as a viewer shows it, in a new file. To clean that file again changes nothing.

    `pixels_in` must have passed the file.
    """
    image = _as_shown(_decodable(data))
    if data.startswith(_JPEG):
        jpeg = _as_jpeg(image)
        # Each new JPEG differs a little, so a conversation's image would miss the caches at its next turn.
        return jpeg._replace(data=data) if _is_written_alike(data, jpeg.data) else jpeg

    png = _as_png(image)
    # A PNG loses nothing, but a photograph in one can be ten times its WebP, and past a server's limit.
    fair_bytes = min(_MOST_PNG_BYTES, max(_SMALL_FILE_BYTES, 2 * len(data)))
    return png if len(png.data) <= fair_bytes else _as_jpeg(image)


def thumbnail(data: bytes, longest: int) -> Image.Image:
    """Only for a file that was written here, and so is within the limits."""
    image = pyvips.Image.thumbnail_buffer(data, longest, height=longest, size="down")
    return _as_pillow(_over_white(image))


def _decodable(data: bytes) -> bytes:
    """libvips reads many other formats, so the first bytes are checked here."""
    if data.startswith(_PNG):
        return _without_extra_chunks(data)
    if data.startswith(_GIF):
        return _first_frame_as_png(data)
    if data.startswith(_JPEG) or _WEBP.match(data):
        return data
    raise Unreadable


def _without_extra_chunks(png: bytes) -> bytes:
    """A PNG's text and colour profile are compressed too, and could unpack to gigabytes."""
    whole = memoryview(png)  # whose slices are not copies
    kept = [whole[: len(_PNG)]]
    start = len(_PNG)
    while start + 8 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, start)
        end = start + length + 12  # with its length, kind and checksum
        if kind in _PNG_CHUNKS_THAT_SHOW:
            kept.append(whole[start:end])
        if kind == b"IEND" or not kind.isalpha():
            break
        start = end
    return b"".join(kept)


def _first_frame_as_png(gif: bytes) -> bytes:
    """Pillow holds a GIF in one or two bytes a pixel, where libvips takes eight."""
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        try:
            frame = Image.open(io.BytesIO(gif), formats=["GIF"])
        except Image.DecompressionBombError:
            raise Unreadable from None
    if frame.size != _size_of_gif(gif):  # the frame is larger than the size that was checked
        raise Unreadable
    file = io.BytesIO()
    frame.save(file, "png", compress_level=1)
    return file.getvalue()


def _size_of_gif(gif: bytes) -> tuple[int, int]:
    width, height = struct.unpack_from("<HH", gif, 6)
    return width, height


def _header(data: bytes) -> pyvips.Image:
    return pyvips.Image.new_from_buffer(data, "", access="sequential")


def _checked_pixels(width: int, height: int) -> int:
    if width * height > MAX_PIXELS:
        raise TooLarge(f"{MAX_PIXELS // 10**6} million pixels")
    if max(width, height) > MAX_SIDE:
        raise TooLarge(f"{MAX_SIDE:,} pixels a side")
    return width * height


def _held_whole(data: bytes, header: pyvips.Image) -> _HeldWhole | None:
    fields = header.get_fields()
    if _WEBP.match(data):
        return _held_of_webp(data, header)
    if "interlaced" not in fields:
        return None
    if data.startswith(_JPEG):
        # Each scan refines every block, so all the coefficients are kept, in two bytes each.
        return _HeldWhole("a progressive JPEG with this much colour detail", 2 * _samples_per_pixel(data))
    sample_bytes = 2 if header.format == "ushort" else 1
    return _HeldWhole("an interlaced PNG of this colour depth", header.bands * sample_bytes)


def _held_of_webp(webp: bytes, header: pyvips.Image) -> _HeldWhole | None:
    if "delay" in header.get_fields():
        return _HeldWhole("an animated WebP", 8)  # the canvas and a frame
    if _is_lossless(webp):
        return _HeldWhole("a lossless WebP", 4)  # a pixel may be a copy of any earlier one
    if header.hasalpha():
        return _HeldWhole("a WebP with transparency", 5)  # which is a lossless image, and a plane for it
    return None


def _is_lossless(webp: bytes) -> bool:
    start = 12  # past the file's own header
    while (kind := webp[start : start + 4]) not in (b"VP8 ", b"VP8L"):
        (length,) = struct.unpack_from("<I", webp, start + 4)
        start += 8 + length + length % 2
    return kind == b"VP8L"


def _samples_per_pixel(jpeg: bytes) -> float:
    """3 if colour is as fine as brightness (4:4:4), and 1.5 if it has half the resolution (4:2:0)."""
    components = JpegImagePlugin.JpegImageFile(io.BytesIO(jpeg)).layer
    samples = [across * down for _, across, down, _ in components]
    return sum(samples) / max(samples)


def _as_shown(data: bytes) -> pyvips.Image:
    """Decoded, upright, and shrunk if it is very large."""
    header = _header(data)
    factor = _shrink_factor(header.width, header.height)
    load = functools.partial(pyvips.Image.new_from_buffer, data, "", access="sequential", fail_on="truncated")
    if data.startswith(_JPEG):
        power_of_two = 2 ** math.ceil(math.log2(factor))  # all that its decoder can shrink by
        image = _over_white(load(shrink=power_of_two))
    elif data.startswith(_PNG):
        image = _over_white(load()).shrink(factor, factor)
    else:
        image = _over_white(load(scale=1 / factor))
    # To turn an image needs all of it, so that comes after the shrinking.
    return image.copy_memory().autorot()


def _shrink_factor(width: int, height: int) -> int:
    factor = math.ceil(max(width, height) / _LONGEST_KEPT_SIDE)
    while math.ceil(width / factor) * math.ceil(height / factor) > _MOST_KEPT_PIXELS:
        factor += 1
    return factor


def _over_white(image: pyvips.Image) -> pyvips.Image:
    """As 8-bit RGB. A transparent pixel has a colour too, which another server might read."""
    image = image.colourspace("srgb")
    return image.flatten(background=255) if image.hasalpha() else image


def _as_pillow(image: pyvips.Image) -> Image.Image:
    return Image.frombytes("RGB", (image.width, image.height), image.write_to_memory())


def _as_png(image: pyvips.Image) -> ImageFile:
    file = io.BytesIO()
    _as_pillow(image).save(file, "png")
    return ImageFile(file.getvalue(), "png", image.width, image.height)


def _as_jpeg(image: pyvips.Image) -> ImageFile:
    data = image.copy(xres=1, yres=1).jpegsave_buffer(Q=90, subsample_mode="on", keep="none")
    return ImageFile(data, "jpeg", image.width, image.height)


def _is_written_alike(given: bytes, ours: bytes) -> bool:
    """Whether a JPEG has the very header that ours has, and then one scan of pixels up to its last byte."""
    scan = ours.index(b"\xff\xda\x00\x0c") + 14  # past the marker that begins the scan, and its fields
    next_marker = re.compile(rb"\xff[^\x00]").search(given, scan)
    return given[:scan] == ours[:scan] and next_marker is not None and next_marker.end() == len(given)
